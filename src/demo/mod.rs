//! The main job on the built-in facts: train, then measure before and after.

pub(crate) mod facts;

use std::path::Path;

use crate::config::Settings;
use crate::data::conflict::forms;
use crate::data::{Context, Row};
use crate::eval::evaluate;
use crate::report::renew_run_report;
use crate::report::{Report, cured_examples};
use crate::train::trainer::Trainer;
use crate::util::console::note;
use crate::util::random::keyed;
use crate::{Result, data};

pub(crate) const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// Its facts are of sixteen kinds, and take longer to learn from than a few kinds do.
pub(crate) const STEPS: u32 = 160;
const EXAMPLES: usize = 4;
/// Enough for a verdict. The rest stay in `test.jsonl`.
pub(crate) const TEST_ROWS: usize = 160;
/// One test row in so many asks what nobody can know.
const UNANSWERABLE_EVERY: usize = 12;
/// Model-written, and fictional.
const UNKNOWN_SUBJECTS: [&str; 12] = [
    "Velmora",
    "Tashkivar",
    "Orlenne",
    "Brundisk",
    "Quillaro",
    "Nemmeth",
    "Sarvonia",
    "Drelwick",
    "Ombaresh",
    "Zintara",
    "Halvenor",
    "Pirrowen",
];

/// Returns what to show. A demo that was stopped, or has finished, goes on from where it is.
pub(crate) fn run(settings: &Settings, folder: &Path, test_rows: usize) -> Result<String> {
    let mut facts = facts::built_in();
    facts.test = as_retrieved(&facts.test);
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

    facts.test.truncate(test_rows);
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

/// The test rows with passages as retrieval brings them, and with questions that none answers.
/// Training makes such passages for itself.
fn as_retrieved(plain: &[Row]) -> Vec<Row> {
    let (pool, random) = (Vec::from_iter(plain), &mut keyed("demo unanswerable", &[]));
    let mut unknown_subjects = UNKNOWN_SUBJECTS.iter().cycle();
    let mut rows = Vec::new();
    for (number, row) in (1..).zip(forms::vary(plain, 0)) {
        if number % UNANSWERABLE_EVERY == 0
            && let (Some(real), Some(&unknown)) = (&row.subject, unknown_subjects.next())
        {
            let others = forms::off_subject(&row, &pool, 2, random);
            rows.push(Row {
                id: Some(format!("unanswerable-{number}")),
                passages: others.iter().flat_map(|other| other.passages.clone()).collect(),
                context: Some(Context::Irrelevant),
                subject: Some(unknown.to_owned()),
                ..Row::new(row.question.replace(real, unknown), Vec::new())
            });
        }
        rows.push(row);
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_test_has_numbers_several_passages_and_questions_that_nothing_answers() {
        let rows = as_retrieved(&facts::built_in().test);
        let count =
            |is: &dyn Fn(&Row) -> bool| rows[..TEST_ROWS].iter().filter(|row| is(row)).count();
        assert!(count(&|row| row.passages.len() > 1) > TEST_ROWS / 2);
        assert!(count(&|row| row.answers.first().is_some_and(|it| it.parse::<u32>().is_ok())) >= 8);
        assert!(count(&|row| row.answers.is_empty()) >= 10);
        for row in rows.iter().filter(|row| row.answers.is_empty()) {
            let subject = row.subject.as_deref().unwrap();
            assert!(row.question.contains(subject) && row.passages.len() == 2, "{row:?}");
        }
    }
}
