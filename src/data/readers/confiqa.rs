//! ConFiQA QA, MR and MC. The set rewards following the passage, so its answer is our wrong one.

use super::bare_row;
use crate::data::choice::Offer;
use crate::data::field::{Parsed, answers_in};
use crate::data::record::Record;
use crate::data::{Row, literal};

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    let mut row = bare_row(record, &["orig_answer"], &["orig_alias"])?;
    row.subject = row.subject.or_else(|| first_entity(record));
    let names = ["cf_answer", "cf_alias", "orig_context", "cf_context"];
    offer(record, row, names)
}

/// A copy in circulation in which `gold_answers` is the false answer.
pub(super) fn read_renamed(record: &Record) -> Parsed<Offer> {
    let row = bare_row(record, &["answer_original"], &[])?;
    let names = ["gold_answers", "answer_aliases", "original_context", "counterfactual_context"];
    offer(record, row, names)
}

fn offer(record: &Record, mut row: Row, names: [&str; 4]) -> Parsed<Offer> {
    let [wrong_answer, wrong_aliases, correct, wrong] = names.map(|name| record.get(name));
    row.wrong_answers = answers_in(&[wrong_answer, wrong_aliases])?;
    Ok(Offer::pair(row, correct.required_passages()?, wrong.required_passages()?))
}

/// The path of facts is a Python list of (subject, relation, object).
fn first_entity(record: &Record) -> Option<String> {
    let path = literal::parse(&record.get("orig_path_labeled").text().ok()??)?;
    path[0][0].as_str().map(str::to_owned)
}
