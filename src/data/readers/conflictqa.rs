//! ConflictQA. Each row has a model's belief and its opposite, with a passage for each, but does
//! not say which is true: that is worked out from the two claims and `ground_truth`.

use super::bare_row;
use crate::data::Row;
use crate::data::choice::Offer;
use crate::data::field::Parsed;
use crate::data::mentions::{Spellings, words};
use crate::data::record::Record;

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    let mut row = bare_row(record, &["ground_truth"], &[])?;
    let belief = record.get("memory_answer").required_text()?;
    let counter = record.get("counter_answer").required_text()?;
    let for_belief = record.get("parametric_memory").required_passages()?;
    let for_counter = record.get("counter_memory").required_passages()?;
    let truth = row.answers.first().and_then(|it| it.to_lowercase().parse::<bool>().ok());
    let verdicts = |truth| if truth { ["True", "yes"] } else { ["False", "no"] }.map(String::from);
    if let Some(truth) = truth {
        row.answers = verdicts(truth).into();
    }
    let sides = [&belief, &counter].map(|claim| match truth {
        Some(truth) => says_yes(&row, claim).map(|yes| yes == truth),
        None => Some(Spellings::new(&row.answers).are_in(claim)),
    });
    let (correct, wrong) = match sides {
        [Some(true), Some(false)] => (for_belief, for_counter),
        [Some(false), Some(true)] => (for_counter, for_belief),
        _ => {
            row.passages = [for_belief, for_counter].concat();
            return Ok(Offer {
                remark: Some("it is unclear which claim is true, so both passages have no label"),
                ..Offer::fixed(row)
            });
        }
    };
    row.wrong_answers.extend(truth.into_iter().flat_map(|truth| verdicts(!truth)));
    Ok(Offer::pair(row, correct, wrong))
}

/// A claim restates its question, with a negation for no. A negated question settles nothing.
fn says_yes(row: &Row, claim: &str) -> Option<bool> {
    let is_negated = |text| {
        // "t" is what remains of "n't".
        let negations = ["not", "no", "cannot", "never", "neither", "none", "t"];
        words(text).any(|word| negations.contains(&word.as_str()))
    };
    (!is_negated(&row.question)).then(|| !is_negated(claim))
}
