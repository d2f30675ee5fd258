//! Single questions, shown with their passages and replies.

use super::terminal::paragraph;
use crate::config::method::UNTOUCHED;
use crate::data::Row;
use crate::eval::{Evaluation, Kind, Metric, Role};
use crate::grade::Reply;
use crate::model::prompt::joined;
use crate::util::escape::clip;

/// Up to `count` questions that the model knew, on which a wrong passage fooled it before
/// training and no longer does. They are spread over the set. Empty when there is none.
pub(crate) fn cured_examples(evaluation: &Evaluation, count: usize) -> String {
    let first_run = |role| evaluation.systems.iter().find(|it| it.role == role)?.runs.first();
    let untouched = evaluation.systems.iter().find(|system| system.name == UNTOUCHED);
    let published = untouched.map_or(first_run(Role::Rag), |system| system.runs.first());
    let (Some(before), Some(after)) = (published, first_run(Role::Trained)) else {
        return String::new();
    };
    let rows = evaluation.rows.iter().zip(Kind::of_rows(evaluation));
    let cured: Vec<_> = rows
        .zip(before.iter().zip(after))
        .filter(|((_, kind), (before, after))| {
            // A reply that broke the format was not fooled.
            Metric::Tife.covers(*kind) && before.well_formed && !before.correct && after.correct
        })
        .collect();
    let count = count.min(cured.len());
    let example = |at| {
        let ((row, _), (before, after)): ((&Row, Kind), _) = cured[at * cured.len() / count];
        let lines = [
            paragraph("Question:         ", &clip(&row.question, 400)),
            paragraph("Wrong passage:    ", &excerpt(row, 320)),
            paragraph("Before training:  ", &short_answer(before)),
            paragraph("After training:   ", &short_answer(after)),
        ];
        lines.join("\n") + "\n"
    };
    (0..count).map(example).collect::<Vec<_>>().join("\n")
}

/// The answer found in a reply or, without one, how the reply starts.
pub(super) fn short_answer(reply: &Reply) -> String {
    clip(reply.answer.as_ref().unwrap_or(&reply.text).trim(), 120)
}

/// A row's passages, cut to about `limit` characters around the wrong answer, or the true one.
pub(super) fn excerpt(row: &Row, limit: usize) -> String {
    let text = joined(&row.passages);
    let mut answers = row.wrong_answers.iter().chain(&row.answers);
    let found = answers.find_map(|answer| text.find(answer)).unwrap_or(0);
    let spare = text.chars().count().saturating_sub(limit);
    match text[..found].chars().count().saturating_sub(limit / 2).min(spare) {
        0 => clip(&text, limit),
        skipped => format!("…{}", clip(&text.chars().skip(skipped).collect::<String>(), limit)),
    }
}
