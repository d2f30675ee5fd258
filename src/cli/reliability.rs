//! The flags of `train` and `compare` for validation and abstention.

use std::path::PathBuf;

use super::flags::{Flag, flag};
use super::rows::read_rows;
use crate::Result;
use crate::config::Settings;
use crate::data::Row;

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
