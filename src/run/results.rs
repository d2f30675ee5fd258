//! What a run has to show: its curves, its evaluations and its report.

use std::fs;
use std::path::{Path, PathBuf};

use super::{METRICS_FILE, Run, logs};
use crate::eval::Evaluation;
use crate::files;
use crate::report::{Curve, Report, write_events};
use crate::{Error, Result};

const REPORT_FILE: &str = "report.html";
const EVALUATIONS: &str = "eval";

impl Run {
    pub fn curve(&self) -> Result<Curve> {
        let mut steps = Vec::new();
        logs::read_log(&self.folder.join(METRICS_FILE), usize::MAX, |line| steps.push(line))?;
        let set = self.settings.train_file.as_deref().map_or("training rows".to_owned(), set_name);
        Ok(Curve { set, method: self.settings.system_name(), seed: self.settings.seed, steps })
    }

    pub fn write_events(&self) -> Result<()> {
        self.write("tensorboard", |folder| write_events(folder, &self.curve()?.steps))
    }

    /// Evaluations are kept by step, so that more training never shows stale results.
    fn evaluations_folder(&self) -> PathBuf {
        self.folder.join(EVALUATIONS).join(format!("step-{}", self.saved_step()))
    }

    pub fn save_evaluation(&self, evaluation: &Evaluation) -> Result<()> {
        let name =
            evaluation.name.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
        files::write_json(&self.evaluations_folder().join(name + ".json"), evaluation)
    }

    pub fn report_file(&self) -> PathBuf {
        self.folder.join(REPORT_FILE)
    }

    /// Before more steps, so that a run that is stopped never passes for complete.
    pub fn discard_report(&self) -> Result<()> {
        self.write(REPORT_FILE, |path| match path.exists() {
            true => fs::remove_file(path).map_err(Error::writing(path)),
            false => Ok(()),
        })
    }

    pub fn evaluations(&self) -> Result<Vec<Evaluation>> {
        let entries = fs::read_dir(self.evaluations_folder()).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|it| it == "json"));
        paths.sort();
        paths.iter().map(|it| files::read_json(it)).collect()
    }

    /// Writes `report.html` from the logs and the saved evaluations, and returns its path.
    pub fn write_report(&self, wrong_share: Option<f64>) -> Result<PathBuf> {
        let sets = self.evaluations()?;
        let (title, curves) = (self.settings.system_name(), [self.curve()?]);
        let path = self.report_file();
        Report::new(&title, &sets, &curves, wrong_share, &self.about()).write_html(&path)?;
        Ok(path)
    }

    pub fn about(&self) -> Vec<(String, String)> {
        let (settings, train) = (&self.settings, &self.settings.train);
        let weights = match settings.tuning.full {
            true => "all".to_owned(),
            false => format!("LoRA of rank {}", settings.tuning.rank),
        };
        let mut steps = format!("{} of {} questions", self.saved_step(), train.questions);
        if let Some(standing) = self.standing {
            steps += &format!("; step {} did best on the validation rows", standing.best_step);
        }
        let warmup = match self.origin.warmed_up {
            true => "yes, before every method",
            false => "none",
        };
        let facts = [
            ("Model", self.origin.base_model.clone()),
            ("Trained weights", weights),
            ("Steps", steps),
            ("Learning rate", settings.learning_rate().to_string()),
            ("Instruction", settings.prompt.instruction().to_owned()),
            ("Warm-up", warmup.to_owned()),
        ];
        facts.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

/// What tables call a data file.
pub(crate) fn set_name(path: &Path) -> String {
    let name = Path::new(path.file_name().unwrap_or_default());
    let unzipped = if name.extension().is_some_and(|it| it == "gz") {
        name.with_extension("")
    } else {
        name.into()
    };
    unzipped.with_extension("").to_string_lossy().into_owned()
}
