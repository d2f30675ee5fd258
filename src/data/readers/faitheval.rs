//! FaithEval's counterfactual set. It rewards following a made-up passage, so its `answer` is our
//! wrong one, and it does not say which choice is true.

use super::{own, usual_row};
use crate::data::choice::Offer;
use crate::data::field::{Parsed, answers_in};
use crate::data::record::Record;
use crate::data::{Column, Context};

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    let made_up = record.get("answer");
    if !record.is_renamed(Column::Answers) {
        return Err(made_up.fault(
            "is the false answer in FaithEval, whose passages are made up to support it. The set \
             holds no true answers: add a column of them, and name it with --column answers=NAME",
        ));
    }
    let mut offer = own::with_passages(record, usual_row(record)?)?;
    let wrong_answers = answers_in(&[made_up])?;
    if wrong_answers != offer.row.answers {
        offer.row.wrong_answers = wrong_answers;
        offer.row.context = Some(Context::Wrong);
    }
    Ok(offer)
}
