//! The main job on the built-in facts: train, then measure before and after.

pub(crate) mod facts;

use std::path::Path;

use crate::config::Settings;
use crate::eval::evaluate;
use crate::report::renew_run_report;
use crate::report::{Report, cured_examples};
use crate::train::trainer::Trainer;
use crate::util::console::note;
use crate::{Result, data};

pub(crate) const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const EXAMPLES: usize = 4;

/// Returns what to show. A demo that was stopped, or has finished, goes on from where it is.
pub(crate) fn run(settings: &Settings, folder: &Path, test_rows: Option<usize>) -> Result<String> {
    let mut facts = facts::built_in();
    note(&format!(
        "Teaching {} to doubt wrong passages, on {} built-in facts; {} others test it.",
        settings.model,
        facts.train.len(),
        facts.test.len()
    ));
    Trainer::new(settings.clone()).resume(true).run(&facts.train, folder)?;
    for (name, rows) in [("train.jsonl", &facts.train), ("test.jsonl", &facts.test)] {
        data::save_rows(&folder.join(name), rows)?;
    }

    facts.test.truncate(test_rows.unwrap_or(usize::MAX));
    let trained =
        Settings { model: folder.to_string_lossy().into_owned(), ..settings.after_training() };
    let sets = [evaluate(&trained, "built-in facts", &facts.test)?];
    renew_run_report(&trained.model)?;
    let table = Report::new("Demo", &sets, &[], settings.wrong_share, &[]).terminal();
    Ok(match cured_examples(&sets[0], EXAMPLES) {
        examples if examples.is_empty() => table,
        examples => format!("{table}\nFooled before training, and no longer:\n\n{examples}"),
    })
}
