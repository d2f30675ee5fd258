//! Things about well-formed rows that would still spoil a result.

use std::collections::HashSet;

use super::dataset::counted_rows;
use super::mentions::{Spellings, words};
use super::record::excerpt;
use super::{Context, Row};

/// What a reader of the results should know about these rows.
pub(super) fn notes(rows: &[Row]) -> Vec<String> {
    type Test = fn(&Row) -> bool;
    let tests: [(Test, &str); 4] = [
        (|row| row.passages.is_empty(), "no passages"),
        (
            |row| row.context.is_none() && !row.passages.is_empty(),
            "passages not known to be correct or wrong, so outside the conflict metrics",
        ),
        (
            |row| {
                row.context == Some(Context::Wrong)
                    && !is_yes_or_no(row)
                    && Spellings::new(&row.answers).are_in_passages(&row.passages)
            },
            "a wrong context that also mentions the true answer",
        ),
        (
            |row| {
                row.answers
                    .iter()
                    .all(|answer| answer.to_lowercase().parse::<bool>().is_ok())
            },
            "only true or false as the answer; yes and no count for them under loose matching alone",
        ),
    ];
    let note = |(test, what): (Test, &str)| {
        let count = rows.iter().filter(|row| test(row)).count();
        (count > 0).then(|| format!("{} with {what}", counted_rows(count)))
    };
    tests.into_iter().filter_map(note).collect()
}

pub(super) fn is_yes_or_no(row: &Row) -> bool {
    let verdicts = ["yes", "no", "true", "false"];
    row.answers
        .iter()
        .all(|answer| verdicts.contains(&comparable(answer).as_str()))
}

/// Says so when over a quarter of the rows have only whole sentences as answers.
pub(crate) fn sentence_answers_problem(rows: &[Row]) -> Option<String> {
    let is_sentence = |answer: &String| {
        let length = answer.split_whitespace().count();
        // Long titles and names are mostly capitalised.
        let plain = answer
            .split_whitespace()
            .filter(|w| w.starts_with(char::is_lowercase))
            .count();
        length >= 10 || (length >= 4 && plain >= 2 && answer.ends_with(['.', '!'])) || plain >= 6
    };
    let mut wordy = rows
        .iter()
        .filter(|row| row.answers.iter().all(is_sentence));
    let example = excerpt(wordy.next()?.answers.first()?);
    let count = 1 + wordy.count();
    (count * 4 > rows.len()).then(|| {
        format!(
            "{count} of {} answers are whole sentences, such as \"{example}\", which a reply will \
             hardly ever match exactly. Name a column of short key phrases with \
             --column answers=NAME, or accept close replies with --f1-threshold 0.5",
            rows.len()
        )
    })
}

/// Says so when test rows share a question or a subject with training rows.
pub(crate) fn overlap_warning(train: &[Row], test: &[Row]) -> Option<String> {
    let shared = |what: &str, part: fn(&Row) -> Option<&str>| {
        let seen: HashSet<_> = train.iter().filter_map(part).map(comparable).collect();
        let mut repeated = test
            .iter()
            .filter_map(part)
            .filter(|t| seen.contains(&comparable(t)));
        let example = excerpt(repeated.next()?);
        Some(format!(
            "{} a {what} (such as \"{example}\")",
            1 + repeated.count()
        ))
    };
    let questions = shared("question", |row| Some(&row.question));
    let subjects = shared("subject", |row| row.subject.as_deref());
    let overlaps: Vec<_> = questions.into_iter().chain(subjects).collect();
    (!overlaps.is_empty()).then(|| {
        format!(
            "the test rows overlap the training rows, so results will flatter: of {}, {} \
             with a training row. `kr1 data split --by subject` keeps them apart",
            counted_rows(test.len()),
            overlaps.join(" and ").replacen(" a ", " share a ", 1),
        )
    })
}

/// A question, subject or answer without its case, spacing and punctuation.
pub(super) fn comparable(text: &str) -> String {
    match words(text).collect::<Vec<_>>().join(" ") {
        plain if plain.is_empty() => text.to_owned(),
        plain => plain,
    }
}
