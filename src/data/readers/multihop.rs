//! HotpotQA, 2WikiMultiHopQA and MuSiQue. The paragraphs are correct when the set marks the
//! supporting ones and they are all there.

use std::collections::HashSet;

use super::usual_row;
use crate::data::Context;
use crate::data::choice::Offer;
use crate::data::field::Parsed;
use crate::data::mentions::comparable;
use crate::data::record::Record;

pub(super) fn read_hotpot(record: &Record) -> Parsed<Offer> {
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

pub(super) fn read_musique(record: &Record) -> Parsed<Offer> {
    let mut row = usual_row(record)?;
    let paragraphs = record.get("paragraphs");
    row.passages = paragraphs.passages()?;
    let is_marked = paragraphs.items().iter().any(|item| item.get("is_supporting").value() == true);
    let answerable = record.get("answerable").text()?;
    let is_answerable = answerable.is_none_or(|text| text.eq_ignore_ascii_case("true"));
    row.context = (is_marked && is_answerable).then_some(Context::Correct);
    Ok(Offer::fixed(row))
}
