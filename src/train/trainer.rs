//! Training, and the report on it.

use std::path::Path;

use kr1_engine::Ranks;

use super::{Options, RewardCommand, train};
use crate::Result;
use crate::config::Settings;
use crate::data::Row;
use crate::grade::Reply;
use crate::report::write_run_report;
use crate::train::objective::{Advantages, Rewards};

/// Trains a model and records the run in a folder.
pub struct Trainer {
    settings: Settings,
    options: Options,
}

impl Trainer {
    pub fn new(settings: Settings) -> Self {
        Self { settings, options: Options::default() }
    }

    /// Goes on from the folder's last checkpoint, if it holds a run with these settings and rows.
    #[must_use]
    pub fn resume(mut self, resumes: bool) -> Self {
        self.options.resumes = resumes;
        self
    }

    /// Keeps the checkpoint that does best on these rows, and calibrates its confidence on them.
    #[must_use]
    pub fn validate_on(mut self, rows: &[Row]) -> Self {
        self.options.validation = rows.to_vec();
        self
    }

    /// Rewards replies with your own function instead of the `[reward]` weights.
    #[must_use]
    pub fn reward(mut self, reward: impl Fn(&Row, &Reply) -> f64 + Send + Sync + 'static) -> Self {
        self.options.reward = Some(Box::new(reward));
        self
    }

    /// Lets your own function overwrite the advantages that the method gave a question's answers.
    #[must_use]
    pub fn advantage(
        mut self,
        advantage: impl Fn(&Rewards, &mut Advantages) + Send + Sync + 'static,
    ) -> Self {
        self.options.advantage = Some(Box::new(advantage));
        self
    }

    /// Rewards replies with another program.
    pub(crate) fn reward_command(mut self, command: Option<RewardCommand>) -> Self {
        self.options.reward_command = command;
        self
    }

    /// Trains together with other processes, which must all be given the same.
    pub(crate) fn among(mut self, ranks: &Ranks) -> Self {
        self.options.ranks = ranks.clone();
        self
    }

    /// Takes this run's starting model as its own.
    pub(crate) fn share_start(mut self, run: &Path) -> Self {
        self.options.shared_start = Some(run.to_owned());
        self
    }

    /// Warms the model up if it needs it, trains it, and writes the run into `folder`.
    pub fn run(&self, rows: &[Row], folder: &Path) -> Result<()> {
        let run = train(&self.settings, &self.options, rows, folder)?;
        if self.options.ranks.leads() && !run.report_file().exists() {
            write_run_report(&run)?;
        }
        Ok(())
    }
}
