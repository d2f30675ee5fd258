//! What a report says of training runs, and a run folder's own report.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Report;
use crate::Result;
use crate::data::set_name;
use crate::eval::Evaluation;
use crate::run::Run;
use crate::util::console::note;

/// The course of one training run.
#[derive(Clone, Debug)]
pub(crate) struct TrainingCurve {
    /// The name of the training data.
    pub set: String,
    pub method: String,
    /// The lines of `metrics.jsonl`.
    pub steps: Vec<Value>,
    /// Its steps, its rate and the like, each with its name. Every run has the same names.
    pub facts: Vec<(&'static str, String)>,
}

/// The runs that share a key, in the order that they came.
pub(super) fn grouped<'a>(
    curves: impl IntoIterator<Item = &'a TrainingCurve>,
    key: impl Fn(&TrainingCurve) -> &str,
) -> Vec<Vec<&'a TrainingCurve>> {
    let mut groups: Vec<Vec<&TrainingCurve>> = Vec::new();
    for curve in curves {
        match groups.iter_mut().find(|group| key(group[0]) == key(curve)) {
            Some(group) => group.push(curve),
            None => groups.push(vec![curve]),
        }
    }
    groups
}

/// Writes `report.html` from the logs and the kept evaluations, and returns its path.
pub(crate) fn write_run_report(run: &Run) -> Result<PathBuf> {
    let (sets, curves) = (Evaluation::kept_in(run), [TrainingCurve::of(run)?]);
    let title = format!("{}, trained with {}", model_name(run), run.settings.system_name());
    let path = run.report_file();
    Report::new(&title, &sets, &curves, run.wrong_share(), &about(run)).write_html(&path)?;
    Ok(path)
}

/// The base model, without its owner or the folders above it.
pub(crate) fn model_name(run: &Run) -> String {
    let model = Path::new(&run.origin.base_model);
    model.file_name().unwrap_or(model.as_os_str()).to_string_lossy().into_owned()
}

impl TrainingCurve {
    pub fn of(run: &Run) -> Result<Self> {
        let settings = &run.settings;
        let weights = if settings.tuning.full {
            "all".to_owned()
        } else {
            format!("LoRA, rank {}", settings.tuning.rank)
        };
        Ok(Self {
            set: settings.train_file.as_deref().map_or("the given rows".to_owned(), set_name),
            method: settings.system_name(),
            steps: run.metrics()?,
            facts: vec![
                ("seeds", settings.seed.to_string()),
                ("steps", run.saved_step().to_string()),
                ("step measured", run.policy_step().to_string()),
                ("questions a step", settings.train.questions.to_string()),
                ("learning rate", settings.learning_rate().to_string()),
                ("weights", weights),
            ],
        })
    }
}

/// What all the methods that start from this run's starting model have in common.
pub(crate) fn about(run: &Run) -> Vec<(String, String)> {
    let instruction = Some(run.settings.prompt.instruction()).filter(|text| !text.is_empty());
    let facts = [
        ("Model", run.origin.base_model.as_str()),
        ("Instruction", instruction.unwrap_or("none")),
        ("Warm-up", if run.origin.warmed_up { "yes, before every method" } else { "none" }),
    ];
    facts.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

/// Writes the page of `model` again after an evaluation, if `model` is a run folder.
pub(crate) fn renew_run_report(model: &str) -> Result<()> {
    if let Some(run) = Run::named(model)? {
        match write_run_report(&run) {
            Ok(page) => note(&format!("Report: {}", page.display())),
            // A run on a read-only disk can still be measured.
            Err(cause) => note(&format!("warning: {cause}")),
        }
    }
    Ok(())
}
