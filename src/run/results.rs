//! What a run has to show: its metrics, its evaluations and the replies behind them.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::{METRICS_FILE, Run, logs};
use crate::Result;
use crate::util::files;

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
