//! A run's checkpoints: the last two, and the one that did best on the validation rows.

use std::fs;
use std::path::PathBuf;

use kr1_engine::Model;
use serde::{Deserialize, Serialize};

use super::{Run, digests};
use crate::util::files;
use crate::{Error, Result};

const CHECKPOINTS: &str = "checkpoints";
/// Written last, so a checkpoint that has it is whole.
pub(super) const PARAMETERS_FILE: &str = "parameters.safetensors";
pub(super) const OPTIMIZER_FILE: &str = "optimizer.safetensors";
pub(super) const BEST_FILE: &str = "validation.json";

/// The checkpoint that has done best on the validation rows so far.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BestCheckpoint {
    pub best_step: usize,
    pub best_score: f64,
    pub checks_since_best: usize,
}

impl BestCheckpoint {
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
    pub(super) fn checkpoint(&self, step: usize) -> PathBuf {
        self.folder.join(CHECKPOINTS).join(format!("step-{step}"))
    }

    pub(super) fn checkpoint_steps(&self) -> impl Iterator<Item = usize> {
        let entries = fs::read_dir(self.folder.join(CHECKPOINTS)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix("step-")?.parse().ok())
    }

    /// The step of the last whole checkpoint, or 0.
    pub fn saved_step(&self) -> usize {
        let is_whole = |&step: &usize| self.checkpoint(step).join(PARAMETERS_FILE).exists();
        self.checkpoint_steps().filter(is_whole).max().unwrap_or(0)
    }

    /// Reads where the last checkpoint left validation.
    pub(super) fn read_best(&self) -> Result<Option<BestCheckpoint>> {
        let step = self.saved_step();
        let path = self.checkpoint(step).join(BEST_FILE);
        if !path.exists() {
            return Ok(None);
        }
        files::read_json(&path).map(Some).map_err(|cause| self.damaged(step, &cause))
    }

    /// The step whose weights answer: the best on the validation rows, or else the last.
    pub fn policy_step(&self) -> usize {
        self.best.map_or_else(|| self.saved_step(), |it| it.best_step)
    }

    pub fn policy_file(&self) -> Result<PathBuf> {
        match self.policy_step() {
            0 => self.reference_file(),
            step => self.checkpoint_file(step, PARAMETERS_FILE),
        }
    }

    fn checkpoint_file(&self, step: usize, name: &str) -> Result<PathBuf> {
        digests::checked(self.checkpoint(step).join(name))
            .map_err(|cause| self.damaged(step, &cause))
    }

    /// Later checkpoints may name this one as their best, so they must go with it.
    pub(super) fn damaged(&self, step: usize, cause: &impl std::fmt::Display) -> Error {
        let later = if step < self.saved_step() { " and the later ones" } else { "" };
        Error::Input(format!(
            "{cause}; to go on from the checkpoint before, delete {}{later}",
            self.checkpoint(step).display()
        ))
    }

    /// Whether training ends after this step: it is the last, or validation has stopped improving.
    pub fn ends_at(&self, step: usize, best: Option<BestCheckpoint>) -> bool {
        let patience = self.settings.validation.patience.unwrap_or(usize::MAX);
        step >= self.settings.train.steps || best.is_some_and(|it| it.checks_since_best >= patience)
    }

    pub fn is_finished(&self) -> bool {
        self.ends_at(self.saved_step(), self.best)
    }

    /// Whether nothing is left to do, not even the calibration that follows the last step.
    pub fn is_complete(&self) -> Result<bool> {
        let is_calibrated =
            !self.is_to_be_calibrated() || self.calibration_for(&self.settings)?.is_some();
        Ok(self.is_finished() && is_calibrated)
    }

    /// Loads the last checkpoint's weights and optimizer, if there is one.
    pub fn load_checkpoint(&self, model: &mut Model) -> Result<()> {
        let step = self.saved_step();
        if step == 0 {
            return Ok(());
        }
        let damaged = |cause| self.damaged(step, &cause);
        model.load_parameters(&self.checkpoint_file(step, PARAMETERS_FILE)?).map_err(damaged)?;
        model.load_optimizer(&self.checkpoint_file(step, OPTIMIZER_FILE)?).map_err(damaged)
    }
}
