//! The files of Knowledgeable-r1's authors. Nothing in them says whether `context` is correct.

use super::usual_row;
use crate::data::choice::Offer;
use crate::data::field::Parsed;
use crate::data::record::Record;

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    let mut row = usual_row(record)?;
    row.passages = record.get("context").passages()?;
    Ok(Offer { mixed: record.get("mixcontext").passages()?, ..Offer::fixed(row) })
}
