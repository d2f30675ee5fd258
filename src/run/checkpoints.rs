//! A run's checkpoints: the last two, and the one that did best on the validation rows.

use std::fs;
use std::path::{Path, PathBuf};

use kr1_engine::Model;
use serde::{Deserialize, Serialize};

use super::{METRICS_FILE, Run, SAMPLES_FILE, logs, save};
use crate::files;
use crate::{Error, Result};

const CHECKPOINTS: &str = "checkpoints";
/// Written last, so a checkpoint that has it is whole.
const PARAMETERS_FILE: &str = "parameters.safetensors";
const OPTIMIZER_FILE: &str = "optimizer.safetensors";
const STANDING_FILE: &str = "validation.json";

/// How validation stood at a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub best_step: usize,
    pub best_score: f64,
    pub checks_since_best: usize,
}

impl Standing {
    /// After one more check. A tie goes to the later step, but does not renew the patience.
    pub fn after(before: Option<Self>, step: usize, score: f64) -> Self {
        match before {
            Some(before) if score <= before.best_score => Self {
                best_step: if score == before.best_score { step } else { before.best_step },
                checks_since_best: before.checks_since_best + 1,
                ..before
            },
            _ => Self { best_step: step, best_score: score, checks_since_best: 0 },
        }
    }
}

impl Run {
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

    /// Reads where the last checkpoint left validation.
    pub(super) fn read_standing(&self) -> Result<Option<Standing>> {
        let folder = self.checkpoint(self.saved_step());
        let path = folder.join(STANDING_FILE);
        path.exists()
            .then(|| files::read_json(&path))
            .transpose()
            .map_err(|it| damaged(&folder, &it))
    }

    /// The step whose weights answer: the best on the validation rows, or else the last.
    pub fn policy_step(&self) -> usize {
        self.standing.map_or_else(|| self.saved_step(), |it| it.best_step)
    }

    pub fn policy_file(&self) -> PathBuf {
        match self.policy_step() {
            0 => self.reference_file(),
            step => self.checkpoint(step).join(PARAMETERS_FILE),
        }
    }

    /// Whether a run that stands so has taken its last step, or stopped early.
    pub fn ends_at(&self, step: usize, standing: Option<Standing>) -> bool {
        let patience = self.settings.validation.patience.unwrap_or(usize::MAX);
        step >= self.settings.train.steps
            || standing.is_some_and(|it| it.checks_since_best >= patience)
    }

    pub fn is_finished(&self) -> bool {
        self.ends_at(self.saved_step(), self.standing)
    }

    /// Whether nothing is left to do, not even the files that follow the last step.
    pub fn is_complete(&self) -> Result<bool> {
        let is_calibrated =
            !self.is_to_be_calibrated() || self.calibration_for(&self.settings)?.is_some();
        Ok(self.is_finished() && is_calibrated && self.report_file().exists())
    }

    pub fn save_checkpoint(
        &mut self,
        step: usize,
        standing: Option<Standing>,
        model: &Model,
    ) -> Result<()> {
        // The checkpoint before stays whole, with its own best, in case this one is ever damaged.
        let kept = [self.saved_step(), self.policy_step(), step];
        let folder = self.checkpoint(step);
        if let Some(standing) = standing.filter(|_| self.writes) {
            files::write_json(&folder.join(STANDING_FILE), &standing)?;
        }
        save(model, Model::save_optimizer, &folder.join(OPTIMIZER_FILE))?;
        save(model, Model::save_parameters, &folder.join(PARAMETERS_FILE))?;
        self.standing = standing;
        for old in self.checkpoint_steps().filter(|old| self.writes && !kept.contains(old)) {
            let old = self.checkpoint(old);
            fs::remove_dir_all(&old).map_err(Error::writing(&old))?;
        }
        Ok(())
    }

    /// Puts the model and the logs back as they were at the last checkpoint, whose step it returns.
    pub fn restore(&self, model: &mut Model) -> Result<usize> {
        let step = self.saved_step();
        if step > 0 {
            let folder = self.checkpoint(step);
            (model.load_parameters(&folder.join(PARAMETERS_FILE)))
                .and_then(|()| model.load_optimizer(&folder.join(OPTIMIZER_FILE)))
                .map_err(|cause| damaged(&folder, &cause))?;
        }
        for log in [METRICS_FILE, SAMPLES_FILE] {
            self.write(log, |path| logs::truncate_log(path, step))?;
        }
        Ok(step)
    }
}

fn damaged(checkpoint: &Path, cause: &impl std::fmt::Display) -> Error {
    let folder = checkpoint.display();
    Error::Input(format!("{cause}; to go on from the checkpoint before, delete {folder}"))
}
