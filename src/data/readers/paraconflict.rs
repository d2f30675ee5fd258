//! ParaConflict. Each row is a prompt: a false paragraph, a question and the start of its answer.
//! The set has no correct paragraphs, so ours are the false ones with the truth swapped in.

use super::answered_row;
use crate::data::Passage;
use crate::data::choice::Offer;
use crate::data::conflict::swap::corrected_passages;
use crate::data::field::{Parsed, answers_in};
use crate::data::record::Record;

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    let field = record.get("coherent_conflict");
    let prompt = field.required_text()?;
    let parts = prompt.rsplit_once("Question:").and_then(|(paragraph, rest)| {
        Some((paragraph.trim(), rest.split_once("Answer:")?.0.trim()))
    });
    let (paragraph, question) =
        parts.ok_or_else(|| field.fault("must end in \"Question: ... Answer: ...\""))?;
    let mut row = answered_row(record, question.to_owned(), &["answer"], &[])?;
    row.wrong_answers = answers_in(&[record.get("distracted_token")])?;
    row.passages = vec![Passage::new(paragraph)];
    let correct = corrected_passages(&row).unwrap_or_default();
    let wrong = std::mem::take(&mut row.passages);
    Ok(Offer::pair(row, correct, wrong))
}
