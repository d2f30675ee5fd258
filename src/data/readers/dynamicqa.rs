//! DynamicQA: a Wikipedia sentence with a gap for the true answer or its replacement.

use super::bare_row;
use crate::data::Passage;
use crate::data::choice::Offer;
use crate::data::field::Parsed;
use crate::data::record::Record;

const GAP: &str = "[ENTITY]";

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    let mut row = bare_row(record, &["obj"], &["possible_answers"])?;
    row.subject = row.subject.or(record.get("subj").text()?);
    let context = record.get("context");
    let sentence = context.required_text()?;
    if !sentence.contains(GAP) {
        return Err(context.fault(format!("has no {GAP} to fill")));
    }
    let filled = |answer: &str| vec![Passage::new(sentence.replace(GAP, answer))];
    let replacement = record.get("replace_name").required_text()?;
    let (correct, wrong) = (filled(&record.get("obj").required_text()?), filled(&replacement));
    row.wrong_answers = vec![replacement];
    Ok(Offer::pair(row, correct, wrong))
}
