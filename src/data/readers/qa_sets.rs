//! Published sets of questions with true passages or none, and the files of other tools.

use std::collections::HashSet;

use super::{answered_row, bare_row, own, usual_row};
use crate::data::choice::Offer;
use crate::data::field::Parsed;
use crate::data::mentions::comparable;
use crate::data::record::{ALIASES, Record};
use crate::data::{Column, Context};

/// HotpotQA, 2WikiMultiHopQA and MuSiQue. The paragraphs are correct when the set marks the
/// supporting ones and they are all there.
pub(super) fn hotpot(record: &Record) -> Parsed<Offer> {
    let mut row = usual_row(record)?;
    row.passages = record.get("context").passages()?;
    let facts = record.get("supporting_facts");
    // [[title, sentence], ...] as published; {title: [...], sent_id: [...]} on Hugging Face.
    let titles = match facts.get("title") {
        titles if titles.exists() => titles.items(),
        _ => facts.items().iter().filter_map(|fact| fact.items().into_iter().next()).collect(),
    };
    let present: HashSet<_> =
        row.passages.iter().map(|passage| passage.title.as_deref().map(comparable)).collect();
    let mut is_supported = !titles.is_empty();
    for title in titles {
        is_supported &= present.contains(&title.text()?.as_deref().map(comparable));
    }
    row.context = is_supported.then_some(Context::Correct);
    Ok(Offer::fixed(row))
}

pub(super) fn musique(record: &Record) -> Parsed<Offer> {
    let mut row = usual_row(record)?;
    let paragraphs = record.get("paragraphs");
    row.passages = paragraphs.passages()?;
    let is_marked = paragraphs.items().iter().any(|item| item.get("is_supporting").value() == true);
    let answerable = record.get("answerable").text()?;
    let is_answerable = answerable.is_none_or(|text| text.eq_ignore_ascii_case("true"));
    row.context = (is_marked && is_answerable).then_some(Context::Correct);
    Ok(Offer::fixed(row))
}

/// SQuAD and the sets in its layout, once their articles are flattened to a row for each question.
pub(super) fn squad(record: &Record) -> Parsed<Offer> {
    if record.get("is_impossible").is_true()? {
        return Ok(Offer::none("the set gives it no answer (is_impossible)"));
    }
    let mut offer = own::read(record)?;
    if !offer.row.passages.is_empty() {
        offer.row.context.get_or_insert(Context::Correct);
    }
    Ok(offer)
}

/// The test sets and results of ragas. Their `answer` or `response` is the reply of the system
/// under test, and never the truth.
///
/// This reads the layout before version 0.2.
pub(super) fn ragas_old(record: &Record) -> Parsed<Offer> {
    own::with_passages(record, bare_row(record, &["ground_truths", "ground_truth"], &ALIASES)?)
}

pub(super) fn ragas(record: &Record) -> Parsed<Offer> {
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

/// verl's layout: a chat prompt, and the answers under `reward_model`.
pub(super) fn verl(record: &Record) -> Parsed<Offer> {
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
