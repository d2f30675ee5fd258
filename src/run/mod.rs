//! A run folder. `docs/commands.md` describes its files.

pub(crate) mod files;
mod results;

use std::fs;
use std::path::{Path, PathBuf};

use kr1_engine::Model;
use serde::{Deserialize, Serialize};

pub(crate) use self::results::set_name;
use crate::{Error, Result, Settings};

const CONFIG_FILE: &str = "config.toml";
const ORIGIN_FILE: &str = "run.json";
const START_FILE: &str = "start.safetensors";
const METRICS_FILE: &str = "metrics.jsonl";
const SAMPLES_FILE: &str = "samples.jsonl";
const CHECKPOINTS: &str = "checkpoints";
/// Written last, so a checkpoint that has it is whole.
const PARAMETERS_FILE: &str = "parameters.safetensors";
const OPTIMIZER_FILE: &str = "optimizer.safetensors";

/// What a run began from, beyond its settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The Hugging Face name or the folder of the frozen weights.
    pub base_model: String,
    pub rows_fingerprint: String,
    pub warmed_up: bool,
}

pub(crate) struct Run {
    pub folder: PathBuf,
    pub settings: Settings,
    pub origin: Origin,
}

impl Run {
    pub fn exists(folder: &Path) -> bool {
        folder.join(ORIGIN_FILE).is_file()
    }

    pub fn config_file(folder: &Path) -> PathBuf {
        folder.join(CONFIG_FILE)
    }

    /// The run that a `--model` names, if it names one.
    pub fn named(model: &str) -> Result<Option<Self>> {
        let folder = Path::new(model);
        (!model.is_empty() && Self::exists(folder)).then(|| Self::open(folder)).transpose()
    }

    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            settings: Settings::read(&Self::config_file(folder))?,
            origin: files::read_json(&folder.join(ORIGIN_FILE))?,
        })
    }

    /// Whether a run was begun here and stopped before it had anything worth keeping.
    pub fn was_abandoned(folder: &Path) -> bool {
        let is_ours = |name: &str| {
            name == files::LOCK_FILE
                || [CONFIG_FILE, START_FILE, ORIGIN_FILE].iter().any(|it| name.starts_with(it))
        };
        let all_ours = |entries: fs::ReadDir| {
            entries.flatten().all(|it| is_ours(&it.file_name().to_string_lossy()))
        };
        !Self::exists(folder)
            && folder.join(files::LOCK_FILE).exists()
            && fs::read_dir(folder).is_ok_and(all_ours)
    }

    /// Records the starting model. The folder is a run once its last file is written.
    pub fn create(
        folder: &Path,
        settings: Settings,
        origin: Origin,
        start: &Model,
    ) -> Result<Self> {
        let run = Self { folder: folder.to_owned(), settings, origin };
        save(start, Model::save_parameters, &run.start_file())?;
        if start.ranks().leads() {
            run.save_settings()?;
            files::write_json(&folder.join(ORIGIN_FILE), &run.origin)?;
        }
        Ok(run)
    }

    pub fn save_settings(&self) -> Result<()> {
        files::write_text(&Self::config_file(&self.folder), &self.settings.to_table()?.to_string())
    }

    /// The trainable weights after any warm-up and before the first step.
    pub fn start_file(&self) -> PathBuf {
        self.folder.join(START_FILE)
    }

    /// The trainable weights of the last checkpoint.
    pub fn latest_file(&self) -> PathBuf {
        match self.saved_step() {
            0 => self.start_file(),
            step => self.checkpoint(step).join(PARAMETERS_FILE),
        }
    }

    fn checkpoint(&self, step: usize) -> PathBuf {
        self.folder.join(CHECKPOINTS).join(format!("step-{step}"))
    }

    fn checkpoint_steps(&self) -> impl Iterator<Item = usize> {
        let entries = fs::read_dir(self.folder.join(CHECKPOINTS)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix("step-")?.parse().ok())
    }

    /// The step of the last whole checkpoint, or 0.
    pub fn saved_step(&self) -> usize {
        let is_whole = |&step: &usize| self.checkpoint(step).join(PARAMETERS_FILE).exists();
        self.checkpoint_steps().filter(is_whole).max().unwrap_or(0)
    }

    /// Keeps this checkpoint and the one before it.
    pub fn save_checkpoint(&self, step: usize, model: &Model) -> Result<()> {
        let (previous, folder) = (self.saved_step(), self.checkpoint(step));
        save(model, Model::save_optimizer, &folder.join(OPTIMIZER_FILE))?;
        save(model, Model::save_parameters, &folder.join(PARAMETERS_FILE))?;
        if !model.ranks().leads() {
            return Ok(());
        }
        for old in self.checkpoint_steps().filter(|old| ![previous, step].contains(old)) {
            let old = self.checkpoint(old);
            fs::remove_dir_all(&old).map_err(Error::writing(&old))?;
        }
        Ok(())
    }

    /// Puts the model and the logs back as they were at the last checkpoint, whose step it returns.
    pub fn restore(&self, model: &mut Model) -> Result<usize> {
        let step = self.saved_step();
        if step > 0 {
            model.load_parameters(&self.latest_file())?;
            model.load_optimizer(&self.checkpoint(step).join(OPTIMIZER_FILE))?;
        }
        for log in [METRICS_FILE, SAMPLES_FILE].into_iter().filter(|_| model.ranks().leads()) {
            files::truncate_log(&self.folder.join(log), step)?;
        }
        Ok(step)
    }

    pub fn log_step(&self, metrics: &impl Serialize, samples: &[impl Serialize]) -> Result<()> {
        files::append_lines(&self.folder.join(SAMPLES_FILE), samples)?;
        files::append_lines(&self.folder.join(METRICS_FILE), &[metrics])
    }
}

/// Every rank takes part in saving, and only the first touches the disk.
fn save(
    model: &Model,
    write: fn(&Model, &Path) -> kr1_engine::Result<()>,
    path: &Path,
) -> Result<()> {
    let write = |path: &Path| Ok(write(model, path)?);
    if model.ranks().leads() { files::replace(path, write) } else { write(path) }
}
