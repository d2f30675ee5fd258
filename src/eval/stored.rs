//! The evaluations that a run keeps: one for each set of rows and way of asking them.

use std::cmp::Reverse;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::evaluation::{Evaluation, Role};
use crate::Result;
use crate::config::Settings;
use crate::data::Row;
use crate::run::Run;
use crate::util::console::note;
use crate::util::files;

struct Stored {
    file: PathBuf,
    evaluation: Evaluation,
}

impl Evaluation {
    /// Those of the run's present policy, the largest first.
    pub(crate) fn kept_in(run: &Run) -> Vec<Self> {
        let mut all: Vec<Self> = stored(run).into_iter().map(|it| it.evaluation).collect();
        all.sort_by_key(|it| (Reverse(it.rows.len()), it.changed_settings.len(), it.name.clone()));
        all
    }

    /// Renews the kept evaluation of the same rows and settings, or else adds one beside the rest.
    pub(crate) fn keep_in(&self, run: &Run) -> Result<()> {
        let (stored, mut kept) = (stored(run), self.clone());
        if let Some(earlier) = stored.iter().find(|it| it.evaluation.is_same_test(self)) {
            kept.name.clone_from(&earlier.evaluation.name);
            kept.add_baselines_of(&earlier.evaluation);
            return files::write_json(&earlier.file, &kept);
        }
        let is_taken = |name: &str| {
            run.evaluation_file(name).exists() || stored.iter().any(|it| it.evaluation.name == name)
        };
        let mut number = 1;
        while is_taken(&kept.name) {
            number += 1;
            kept.name = format!("{} ({number})", self.name);
        }
        files::write_json(&run.evaluation_file(&kept.name), &kept)
    }

    fn is_same_test(&self, other: &Self) -> bool {
        self.changed_settings == other.changed_settings && are_same_rows(&self.rows, &other.rows)
    }

    /// Those that were asked for then and not now. They go before the trained system.
    fn add_baselines_of(&mut self, earlier: &Self) {
        for system in &earlier.systems {
            if self.systems.iter().all(|own| own.name != system.name) {
                let untrained = self.systems.iter().take_while(|it| it.role != Role::Trained);
                self.systems.insert(untrained.count(), system.clone());
            }
        }
    }
}

/// A reader numbers the rows of a file that has no ids, so ids are no part of a set's content.
pub(crate) fn are_same_rows(one: &[Row], other: &[Row]) -> bool {
    let without_id = |row: &Row| Row { id: None, ..row.clone() };
    one.len() == other.len() && one.iter().map(without_id).eq(other.iter().map(without_id))
}

/// The settings that decide replies and their grades, where they are not the model's own.
pub(crate) fn changed_settings(settings: &Settings) -> Result<Vec<String>> {
    let own = deciding(&Settings::for_model(&settings.model)?);
    let mut changed = Vec::new();
    for (section, values) in deciding(settings).as_object().into_iter().flatten() {
        for (key, value) in values.as_object().into_iter().flatten() {
            if own[section][key] != *value {
                changed.push(format!("{section}.{key} = {value}"));
            }
        }
    }
    Ok(changed)
}

fn deciding(settings: &Settings) -> Value {
    let settings = settings.resolved();
    json!({
        "prompt": settings.prompt,
        "scoring": settings.scoring,
        "eval": settings.eval,
        "sampling": {"max_tokens": settings.answer_tokens()},
    })
}

/// Older run folders may hold one test twice, under two names.
fn stored(run: &Run) -> Vec<Stored> {
    let mut all: Vec<Stored> = Vec::new();
    for file in run.evaluation_files() {
        match files::read_json::<Evaluation>(&file) {
            Ok(evaluation) if all.iter().any(|it| it.evaluation.is_same_test(&evaluation)) => {}
            Ok(evaluation) => all.push(Stored { file, evaluation }),
            Err(cause) => note(&format!("warning: {cause}; that evaluation is left out")),
        }
    }
    all
}
