//! RGB: lists of correct, irrelevant and, in its counterfactual file, wrong passages.

use super::usual_row;
use crate::data::choice::Offer;
use crate::data::field::{Parsed, answers_in};
use crate::data::record::Record;

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    let mut row = usual_row(record)?;
    row.wrong_answers = answers_in(&[record.get("fakeanswer")])?;
    let correct = record.get("positive").passages()?;
    let mut offer = Offer::pair(row, correct, record.get("positive_wrong").passages()?);
    offer.irrelevant = record.get("negative").passages()?;
    if record.get("answer").items().len() > 1 {
        offer.remark = Some("the answer has several parts, and any one of them counts as right");
    }
    Ok(offer)
}
