//! The flags of `train` and `compare` for validation, abstention and a reward of the user's.

use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;

use super::flags::{Flag, flag};
use super::rows::read_rows;
use crate::Result;
use crate::config::Settings;
use crate::data::Row;
use crate::train::RewardCommand;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Reliability")]
pub(super) struct ReliabilityArgs {
    /// Rows that choose the best checkpoint and calibrate its confidence
    #[arg(long, value_name = "FILE")]
    validation: Option<PathBuf>,
    /// Hold out this share of the training rows for that instead
    #[arg(long, value_name = "SHARE", conflicts_with = "validation")]
    validation_share: Option<f64>,
    /// Stop after N checks in a row without a new best
    #[arg(long, value_name = "N")]
    patience: Option<u32>,
    /// Let the model answer "I don't know". A wrong answer costs this much, and a right one earns 1
    #[arg(long, value_name = "COST")]
    wrong_cost: Option<f64>,
}

impl ReliabilityArgs {
    pub fn flags(&self) -> Vec<Flag> {
        vec![
            flag("validation.file", &self.validation),
            flag("validation.share", &self.validation_share),
            flag("validation.patience", &self.patience),
            flag("reward.wrong_cost", &self.wrong_cost),
        ]
    }
}

/// Empty when no file is named.
pub(super) fn validation_rows(settings: &Settings) -> Result<Vec<Row>> {
    settings.validation.file.as_ref().map_or(Ok(Vec::new()), |path| read_rows(path, None, settings))
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Reward")]
pub(super) struct RewardArgs {
    /// Take rewards from this program, as in "python3 reward.py". It reads a JSON line with `row`
    /// and `reply`, and prints a number for each
    #[arg(long, value_name = "PROGRAM")]
    reward_command: Option<String>,
    /// Seconds that the program may take over one reward
    #[arg(long, value_name = "S", default_value_t = 60, value_parser = value_parser!(u64).range(1..=86_400))]
    #[arg(requires = "reward_command")]
    reward_timeout: u64,
}

impl RewardArgs {
    pub fn command(&self) -> Option<RewardCommand> {
        let line = self.reward_command.clone()?;
        Some(RewardCommand { line, timeout: Duration::from_secs(self.reward_timeout) })
    }
}
