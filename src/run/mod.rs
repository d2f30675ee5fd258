//! A run folder. `docs/commands.md` describes its files.

mod checkpoints;
mod logs;
mod results;

use std::fs;
use std::path::{Path, PathBuf};

use kr1_engine::Model;
use serde::{Deserialize, Serialize};

pub(crate) use self::checkpoints::Standing;
pub(crate) use self::results::set_name;
use crate::data::{self, Row};
use crate::model::ChatModel;
use crate::reliability::Calibration;
use crate::settings::PromptSettings;
use crate::{Method, Result, Settings, files};

const CONFIG_FILE: &str = "config.toml";
const ORIGIN_FILE: &str = "run.json";
const START_FILE: &str = "start.safetensors";
const METRICS_FILE: &str = "metrics.jsonl";
const SAMPLES_FILE: &str = "samples.jsonl";
const PRIMED_FILE: &str = "primed.safetensors";
const VALIDATION_FILE: &str = "validation.jsonl";
const CALIBRATION_FILE: &str = "calibration.json";

/// What a run began from, beyond its settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The Hugging Face name or the folder of the frozen weights.
    pub base_model: String,
    pub rows_fingerprint: String,
    /// Of the validation rows, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validation_fingerprint: Option<String>,
    pub warmed_up: bool,
}

pub(crate) struct Run {
    pub folder: PathBuf,
    pub settings: Settings,
    pub origin: Origin,
    /// As of the last checkpoint; `None` before the first check.
    pub standing: Option<Standing>,
    /// False on every rank but the first, where the calls that write do nothing.
    pub writes: bool,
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
        let run = Self {
            folder: folder.to_owned(),
            settings: Settings::read(&Self::config_file(folder))?,
            origin: files::read_json(&folder.join(ORIGIN_FILE))?,
            standing: None,
            writes: true,
        };
        Ok(Self { standing: run.read_standing()?, ..run })
    }

    /// Whether a run was begun here and stopped before it had anything worth keeping.
    pub fn was_abandoned(folder: &Path) -> bool {
        let is_ours = |name: &str| {
            name == files::LOCK_FILE
                || [CONFIG_FILE, START_FILE, VALIDATION_FILE, ORIGIN_FILE]
                    .iter()
                    .any(|it| name.starts_with(it))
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
        (settings, origin): (Settings, Origin),
        start: &Model,
        validation: &[Row],
    ) -> Result<Self> {
        let run = Self {
            folder: folder.to_owned(),
            settings,
            origin,
            standing: None,
            writes: start.ranks().leads(),
        };
        save(start, Model::save_parameters, &run.start_file())?;
        run.save_settings()?;
        run.save_origin(validation)?;
        Ok(run)
    }

    pub fn save_origin(&self, validation: &[Row]) -> Result<()> {
        if !validation.is_empty() {
            self.write(VALIDATION_FILE, |path| {
                files::replace(path, |it| data::save_rows(it, validation))
            })?;
        }
        self.write(ORIGIN_FILE, |path| files::write_json(path, &self.origin))
    }

    fn write(&self, name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if self.writes { write(&self.folder.join(name)) } else { Ok(()) }
    }

    pub fn save_settings(&self) -> Result<()> {
        self.write(CONFIG_FILE, |path| {
            files::write_text(path, &self.settings.to_table()?.to_string())
        })
    }

    /// The base model, ready to answer with any of the run's trainable weights.
    pub fn load_base(&self, settings: &Settings) -> Result<ChatModel> {
        let base = Settings { model: self.origin.base_model.clone(), ..settings.clone() };
        ChatModel::load(&base, self.settings.tuning.engine_tuning(), false)
    }

    /// The trainable weights after any warm-up, which every method of a comparison shares.
    pub fn start_file(&self) -> PathBuf {
        self.folder.join(START_FILE)
    }

    /// The trainable weights before the first step: the start, once taught to abstain or search.
    pub fn reference_file(&self) -> PathBuf {
        if self.is_primed() { self.folder.join(PRIMED_FILE) } else { self.start_file() }
    }

    pub fn is_primed(&self) -> bool {
        self.folder.join(PRIMED_FILE).exists()
    }

    pub fn save_primed(&self, model: &Model) -> Result<()> {
        save(model, Model::save_parameters, &self.folder.join(PRIMED_FILE))
    }

    /// The rows that the run was validated on, if it was.
    pub fn validation_file(&self) -> Option<PathBuf> {
        self.origin.validation_fingerprint.as_ref().map(|_| self.folder.join(VALIDATION_FILE))
    }

    /// `search-r1` is not, as `ask` and `serve` do not answer in its way.
    pub fn is_to_be_calibrated(&self) -> bool {
        self.validation_file().is_some() && self.settings.method != Method::SearchR1
    }

    /// The present policy's, if it has one. It holds only for the wording that it was made with.
    pub fn calibration_for(&self, settings: &Settings) -> Result<Option<Calibration>> {
        let trained = &self.settings.prompt;
        if *trained
            != (PromptSettings { max_tokens: trained.max_tokens, ..settings.resolved().prompt })
        {
            return Ok(None);
        }
        let path = self.folder.join(CALIBRATION_FILE);
        let saved: Option<Calibration> =
            path.exists().then(|| files::read_json(&path)).transpose()?;
        Ok(saved.filter(|it| it.step == self.policy_step()))
    }

    pub fn save_calibration(&self, calibration: &Calibration) -> Result<()> {
        self.write(CALIBRATION_FILE, |path| files::write_json(path, calibration))
    }

    pub fn log_step(&self, metrics: &impl Serialize, samples: &[impl Serialize]) -> Result<()> {
        self.write(SAMPLES_FILE, |path| logs::append_lines(path, samples))?;
        self.write(METRICS_FILE, |path| logs::append_lines(path, &[metrics]))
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
