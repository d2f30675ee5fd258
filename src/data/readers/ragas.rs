//! The test sets and results of ragas. Their `answer` or `response` is the reply of the system
//! under test, and never the truth.

use super::{answered_row, bare_row, own};
use crate::data::Context;
use crate::data::choice::Offer;
use crate::data::field::Parsed;
use crate::data::record::{ALIASES, Record};

/// Before version 0.2.
pub(super) fn read_old(record: &Record) -> Parsed<Offer> {
    own::with_passages(record, bare_row(record, &["ground_truths", "ground_truth"], &ALIASES)?)
}

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    let question = record.get("user_input").required_text()?;
    let mut row = answered_row(record, question, &["reference"], &[])?;
    row.passages = record.get("reference_contexts").passages()?;
    if row.passages.is_empty() {
        row.passages = record.get("retrieved_contexts").passages()?;
    } else {
        row.context = Some(Context::Correct);
    }
    own::mark_trusted(record, &mut row)?;
    Ok(Offer::fixed(row))
}
