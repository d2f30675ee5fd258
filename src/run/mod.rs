//! A run folder, as storage. `docs/commands.md` describes its files.

mod base;
mod checkpoints;
mod digests;
mod events;
mod logs;
mod resume;
mod writer;

pub(crate) use self::checkpoints::BestCheckpoint;
pub(crate) use self::writer::RunWriter;

use std::fs;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;
use crate::config::{PromptSettings, Settings};
use crate::data::{self, ReadOptions, Row};
use crate::grade::calibration::Calibration;
use crate::model::{Pin, exported_settings, hub_settings};
use crate::util::files;

const CONFIG_FILE: &str = "config.toml";
const ORIGIN_FILE: &str = "run.json";
const START_FILE: &str = "start.safetensors";
const METRICS_FILE: &str = "metrics.jsonl";
const SAMPLES_FILE: &str = "samples.jsonl";
/// The weights after the supervised start.
const PRIMED_FILE: &str = "primed.safetensors";
const VALIDATION_FILE: &str = "validation.jsonl";
const TRAINED_ON_FILE: &str = "trained-on.jsonl";
const CALIBRATION_FILE: &str = "calibration.json";

/// What a run began from, beyond its settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The Hugging Face name or the folder of the frozen weights.
    pub base_model: String,
    #[serde(flatten)]
    pub pin: Pin,
    /// The recorded `base_model`, where it was found in another place.
    #[serde(skip)]
    pub moved_from: Option<String>,
    pub rows_fingerprint: String,
    /// Of the validation rows, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validation_fingerprint: Option<String>,
    pub warmed_up: bool,
    /// Never run from here: see `--reward-command`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reward_command: Option<String>,
    /// The day that the run began, which a chat template is told whenever it goes on or is
    /// evaluated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date: Option<Date>,
}

pub(crate) struct Run {
    pub folder: PathBuf,
    pub settings: Settings,
    pub origin: Origin,
    /// As of the last checkpoint; `None` before the first check.
    pub best: Option<BestCheckpoint>,
}

impl Run {
    pub fn exists(folder: &Path) -> bool {
        folder.join(ORIGIN_FILE).is_file()
    }

    pub fn config_file(folder: &Path) -> PathBuf {
        folder.join(CONFIG_FILE)
    }

    pub fn origin_file(&self) -> PathBuf {
        self.folder.join(ORIGIN_FILE)
    }

    /// The run that a `--model` names, if it names one.
    pub fn named(model: &str) -> Result<Option<Self>> {
        let folder = Path::new(model);
        if model.is_empty() || !Self::exists(folder) {
            return Ok(None);
        }
        Self::open(folder).map(Some)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let mut settings = Settings::read(&Self::config_file(folder))?;
        let mut origin: Origin = files::read_json(&folder.join(ORIGIN_FILE))?;
        Self::follow_moves(folder, &mut settings);
        if let Some(found) = base::find_model(&origin.base_model, folder) {
            origin.moved_from = Some(std::mem::replace(&mut origin.base_model, found));
        }
        let run = Self { folder: folder.to_owned(), settings, origin, best: None };
        Ok(Self { best: run.read_best()?, ..run })
    }

    /// Whether a run was begun here and stopped before it had anything worth keeping.
    pub fn was_abandoned(folder: &Path) -> bool {
        let is_ours = |name: &str| {
            name == files::LOCK_FILE
                || [CONFIG_FILE, START_FILE, TRAINED_ON_FILE, VALIDATION_FILE, ORIGIN_FILE]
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

    /// The trainable weights after any warm-up, which every method of a comparison shares. Like
    /// every stored file, it is checked against its digest whenever it is asked for.
    pub fn start_file(&self) -> Result<PathBuf> {
        digests::checked(self.folder.join(START_FILE))
    }

    /// The trainable weights before the first step: the start, after any supervised start.
    pub fn reference_file(&self) -> Result<PathBuf> {
        let name = if self.has_supervised_start() { PRIMED_FILE } else { START_FILE };
        digests::checked(self.folder.join(name))
    }

    /// False after a warm-up, and for a run that goes on from another.
    pub fn starts_as_published(&self) -> bool {
        !self.origin.warmed_up && self.settings.model == self.origin.base_model
    }

    pub fn has_supervised_start(&self) -> bool {
        self.folder.join(PRIMED_FILE).exists()
    }

    /// The rows that the run was validated on, if it was.
    pub fn validation_file(&self) -> Result<Option<PathBuf>> {
        if self.origin.validation_fingerprint.is_none() {
            return Ok(None);
        }
        digests::checked(self.folder.join(VALIDATION_FILE)).map(Some)
    }

    /// The rows that the run was given to train on. An older run did not store them, and has them
    /// only while its training file is as it was.
    pub fn trained_rows(&self) -> Result<Option<Vec<Row>>> {
        let stored = self.folder.join(TRAINED_ON_FILE);
        if stored.exists() {
            return Ok(Some(data::read(&digests::checked(stored)?, &ReadOptions::default())?.rows));
        }
        let file = self.settings.train_file.as_deref();
        let rows =
            file.and_then(|file| data::read(file, &self.settings.data).ok()).map(|it| it.rows);
        Ok(rows.filter(|rows| files::fingerprint(rows) == self.origin.rows_fingerprint))
    }

    /// Only a reply of one turn has a confidence, since `ask` and `serve` give no other.
    pub fn is_to_be_calibrated(&self) -> bool {
        self.origin.validation_fingerprint.is_some() && self.settings.recipe().rollout.is_one_turn()
    }

    /// The present policy's, if it has one. It holds only for the wording that it was made with.
    pub fn calibration_for(&self, settings: &Settings) -> Result<Option<Calibration>> {
        let trained = &self.settings.prompt;
        let asked = PromptSettings { max_tokens: trained.max_tokens, ..settings.resolved().prompt };
        let path = self.folder.join(CALIBRATION_FILE);
        if asked != *trained || !path.exists() {
            return Ok(None);
        }
        let saved: Calibration = files::read_json(&path)?;
        Ok((saved.step == self.policy_step()).then_some(saved))
    }
}

impl Settings {
    /// The defaults for a model. A run folder or an export, also one on Hugging Face, brings the
    /// prompt and scoring that it was trained with.
    pub fn for_model(model: &str) -> Result<Self> {
        hub_settings(model)?.map_or_else(|| Self::for_folder(model), Ok)
    }

    /// The same without asking the hub.
    pub(crate) fn for_folder(model: &str) -> Result<Self> {
        if let Some(exported) = exported_settings(model)? {
            return Ok(exported);
        }
        let mut settings = Self { model: model.to_owned(), ..Self::default() };
        if let Some(Run { settings: trained, .. }) = Run::named(model)? {
            let trained = trained.after_training();
            settings.prompt = trained.prompt;
            settings.scoring = trained.scoring;
            settings.sampling.max_tokens = trained.sampling.max_tokens;
            settings.wrong_share = trained.wrong_share;
            settings.search = trained.search;
        }
        Ok(settings)
    }
}

const REPORT_FILE: &str = "report.html";
const EVALUATIONS: &str = "eval";
const WRONG_SHARE_FILE: &str = "eval/wrong_share.json";

impl Run {
    /// The lines of `metrics.jsonl`.
    pub fn metrics(&self) -> Result<Vec<Value>> {
        if let Err(damage) = self.check_log(METRICS_FILE) {
            crate::util::console::note(&format!("warning: {damage}"));
        }
        let mut steps = Vec::new();
        logs::read_log(&self.folder.join(METRICS_FILE), usize::MAX, |line| steps.push(line))?;
        Ok(steps)
    }

    pub fn report_file(&self) -> PathBuf {
        self.folder.join(REPORT_FILE)
    }

    /// Evaluations are kept by the step of their weights, so more training never shows stale ones.
    fn evaluations_folder(&self, step: usize) -> PathBuf {
        self.folder.join(EVALUATIONS).join(format!("step-{step}"))
    }

    /// Where a new evaluation of this name goes.
    pub fn evaluation_file(&self, name: &str) -> PathBuf {
        let name = name.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
        self.evaluations_folder(self.policy_step()).join(name + ".json")
    }

    /// Those of the present policy. Older run folders have the best checkpoint's under whichever
    /// step was then the last.
    pub fn evaluation_files(&self) -> Vec<PathBuf> {
        let steps = self.policy_step()..=self.saved_step();
        let folders = steps.filter_map(|step| fs::read_dir(self.evaluations_folder(step)).ok());
        let mut paths: Vec<PathBuf> = folders.flatten().flatten().map(|it| it.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|it| it == "json"));
        paths.sort();
        paths
    }

    /// The share of wrong passages that an evaluation was last given, or else training.
    pub fn wrong_share(&self) -> Option<f64> {
        let remembered = files::read_json(&self.folder.join(WRONG_SHARE_FILE)).ok();
        remembered.or(self.settings.wrong_share)
    }

    pub fn remember_wrong_share(&self, share: Option<f64>) -> Result<()> {
        if share.is_none() || share == self.wrong_share() {
            return Ok(());
        }
        files::write_json(&self.folder.join(WRONG_SHARE_FILE), &share)
    }

    /// The cache of its models' replies, so that asking again loads no model.
    pub fn replies_file(&self) -> PathBuf {
        self.folder.join(EVALUATIONS).join("replies.jsonl")
    }
}
