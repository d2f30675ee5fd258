//! verl's layout: a chat prompt, and the answers under `reward_model`.

use super::answered_row;
use crate::data::Column;
use crate::data::choice::Offer;
use crate::data::field::Parsed;
use crate::data::record::Record;

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    let question = record.optional_text(Column::Question, &["question", "extra_info.question"])?;
    let question = question.map_or_else(|| question_in_prompt(record), Ok)?;
    let answer_names = ["reward_model.ground_truth.target", "reward_model.ground_truth"];
    answered_row(record, question, &answer_names, &[]).map(Offer::fixed)
}

/// The last user message, without the instructions that Search-R1 puts before `Question:`.
fn question_in_prompt(record: &Record) -> Parsed<String> {
    let prompt = record.get("prompt");
    let messages = prompt.items();
    let asked = messages.iter().rfind(|message| message.get("role").value() == "user");
    let asked = asked.ok_or_else(|| prompt.fault("has no message from the user"))?.get("content");
    match asked.required_text()?.rsplit("Question:").next().map(str::trim) {
        Some("") | None => Err(asked.fault("holds no question")),
        Some(question) => Ok(question.to_owned()),
    }
}
