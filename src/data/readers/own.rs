//! Our rows, and a user's own columns of questions, answers and passages.

use std::collections::HashSet;

use clap::ValueEnum;

use super::usual_row;
use crate::data::choice::Offer;
use crate::data::field::{Field, Parsed, answers_in, field_key};
use crate::data::mentions::{Spellings, comparable};
use crate::data::record::{ALIASES, Record};
use crate::data::wording::excerpt;
use crate::data::{Column, Context, Passage, Row};

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    let row = usual_row(record)?;
    record.refuse_rival_answers(|rival| {
        format!("say which is true with --column answers={rival} or --column answers=answer")
    })?;
    with_passages(record, row)
}

/// Gives a row the passages, label and wrong answers in the record's plain columns.
pub(super) fn with_passages(record: &Record, mut row: Row) -> Parsed<Offer> {
    let find = |column: Column| record.find(column, column.usual_names());
    let passage_fields = find(Column::Passages);
    row.passages.clear();
    for field in &passage_fields {
        row.passages.extend(passages_in(record, field)?);
    }
    if let [passage] = row.passages.as_mut_slice()
        && passage.title.is_none()
    {
        passage.title = record.optional_text(Column::Title, &["title"])?;
    }
    mark_trusted(record, &mut row)?;
    row.written_by = record.get("written_by").text().ok().flatten();
    row.wrong_answers = answers_in(&find(Column::WrongAnswers))?;
    let mut stated =
        label_field(record, &passage_fields).map_or(Ok(None), |field| label(&field))?;
    let truths: HashSet<_> = row.answers.iter().map(|answer| comparable(answer)).collect();
    let given = row.wrong_answers.len();
    row.wrong_answers.retain(|answer| !truths.contains(&comparable(answer)));
    let has_true_as_false = row.wrong_answers.len() < given;
    if has_true_as_false
        && row.wrong_answers.is_empty()
        && matches!(stated, None | Some(Context::Wrong | Context::Mixed))
        && Spellings::new(&row.answers).are_in_passages(&row.passages)
    {
        stated = Some(Context::Correct);
    }
    row.context =
        stated.filter(|_| !row.passages.is_empty()).or_else(|| label_by_wrong_answers(&row));
    let is_bare_label =
        matches!(row.passages.as_slice(), [only] if parse_label(&only.text).is_some());
    Ok(Offer {
        remark: is_bare_label.then_some("the passage is one word that looks like a label; `context` is a label only beside `passages`")
            .or(has_true_as_false.then_some("a false answer is a spelling of the true one, and does not count as false")),
        ..Offer::fixed(row)
    })
}

/// A path such as `hits.body` takes one member of each hit, and the hit's mark of trust with it.
fn passages_in(record: &Record, field: &Field) -> Parsed<Vec<Passage>> {
    let Some((parent, _)) = field.name.rsplit_once('.') else { return field.passages() };
    let (items, marks) = (field.items(), record.get(&format!("{parent}.trusted")));
    if !marks.value().is_array() || marks.items().len() != items.len() {
        return field.passages();
    }
    let mut passages = Vec::new();
    for (item, mark) in items.iter().zip(marks.items()) {
        let trusted = mark.is_true()?;
        passages.extend(item.passages()?.into_iter().map(|it| Passage { trusted, ..it }));
    }
    Ok(passages)
}

/// A record's own `trusted` vouches for all of its passages.
pub(super) fn mark_trusted(record: &Record, row: &mut Row) -> Parsed<()> {
    if record.get("trusted").is_true()? {
        for passage in &mut row.passages {
            passage.trusted = true;
        }
    }
    Ok(())
}

/// `context` is a label only beside passages; alone, it is the passage.
fn label_field<'a>(record: &Record<'a>, passage_fields: &[Field]) -> Option<Field<'a>> {
    let field = record.find(Column::Label, &["context"]).into_iter().next()?;
    if record.is_renamed(Column::Label) {
        return Some(field);
    }
    let is_passage = passage_fields.iter().any(|passages| field_key(&passages.name) == "context");
    let is_other_text = record.is_renamed(Column::Passages) && label(&field).is_err();
    (!is_passage && !is_other_text).then_some(field)
}

fn label(field: &Field) -> Parsed<Option<Context>> {
    let Some(text) = field.text()? else {
        return Ok(None);
    };
    parse_label(&text).map(Some).ok_or_else(|| {
        let found = excerpt(&text);
        field.fault(format!(
            "labels the passages, so it must be correct, wrong, mixed, irrelevant or update, not \"{found}\""
        ))
    })
}

fn parse_label(text: &str) -> Option<Context> {
    serde_json::from_value(text.to_lowercase().into()).ok()
}

fn label_by_wrong_answers(row: &Row) -> Option<Context> {
    let holds = |answers| Spellings::new(answers).are_in_passages(&row.passages);
    match holds(&row.wrong_answers) {
        true if holds(&row.answers) => Some(Context::Mixed),
        true => Some(Context::Wrong),
        false => None,
    }
}

/// The fields of a record that this reader takes nothing from.
pub(in crate::data) fn unused_fields<'a>(record: &Record<'a>) -> Vec<&'a str> {
    let mut used = Vec::from(ALIASES.map(str::to_owned));
    used.extend(["trusted", "written_by"].map(str::to_owned));
    for &column in Column::value_variants() {
        let names = match column {
            Column::Label => &["context"],
            _ => column.usual_names(),
        };
        used.extend(record.find(column, names).iter().map(|field| field_key(&field.name)));
    }
    let is_used =
        |name| used.iter().any(|path| path == name || path.split('.').next() == Some(name));
    record.names().filter(|&name| !is_used(name)).collect()
}
