//! SQuAD and the sets in its layout, once their articles are flattened to a row for each question.

use super::own;
use crate::data::Context;
use crate::data::choice::Offer;
use crate::data::field::Parsed;
use crate::data::record::Record;

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    if record.get("is_impossible").is_true()? {
        return Ok(Offer::none("the set gives it no answer (is_impossible)"));
    }
    let mut offer = own::read(record)?;
    if !offer.row.passages.is_empty() {
        offer.row.context.get_or_insert(Context::Correct);
    }
    Ok(offer)
}
