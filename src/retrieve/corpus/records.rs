//! A file of records, each of which is one passage.

use std::path::Path;

use super::{Skipped, Visit};
use crate::data::{Passage, RawRecord, excerpt, for_each_record};
use crate::util::console::note;
use crate::{Error, Result};

const TEXT_FIELDS: [&str; 6] =
    ["text", "passage", "content", "body", "page_content", "paragraph_text"];
/// FlashRAG's field: the title in quotes, a line end, and the text.
const CONTENTS_FIELD: &str = "contents";
/// A longer first line of `contents` is text.
const MAX_TITLE_BYTES: usize = 300;
/// An FAQ's fields. Its question becomes the passage's title.
const QUESTION_FIELDS: [&str; 3] = ["question", "questions", "q"];
const ANSWER_FIELDS: [&str; 4] = ["answer", "a", "reply", "response"];
/// The passage that a question is about, in a file of rows. It comes before the answer.
const CONTEXT_FIELD: &str = "context";

pub(super) const NO_TEXT_FIELD: &str =
    "a passage needs a field named `text` or `contents`, or a `question` and its `answer`";

pub(super) fn read(path: &Path, skipped: &mut Skipped, visit: Visit) -> Result<()> {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let text_fields = [&TEXT_FIELDS[..], &[CONTENTS_FIELD]].concat();
    let expected = [&text_fields[..], &QUESTION_FIELDS, &ANSWER_FIELDS, &["title"]].concat();
    let mut is_first = true;
    let mut last_context = None;
    let notes = for_each_record(path, &expected, |record| {
        let has = |fields: &[&str]| record.names().any(|name| fields.contains(&name));
        // A file of our own rows has `context` for a label.
        let has_context = has(&[CONTEXT_FIELD]) && !has(&["passages"]);
        let is_row =
            !has(&text_fields) && has(&QUESTION_FIELDS) && (has(&ANSWER_FIELDS) || has_context);
        let passage = if has(&text_fields) {
            passage_in(&file, |names| record.text(names))?
        } else if is_row {
            passage_of_row(record)?
        } else if is_first {
            return Err(no_text_field(record));
        } else {
            None
        };
        is_first = false;
        let Some(mut passage) = passage else {
            skipped.add("no text", record.place.to_string());
            return Ok(());
        };
        // Neighbouring questions often share their passage.
        if is_row
            && has_context
            && last_context.replace(passage.text.clone()).as_ref() == Some(&passage.text)
        {
            return Ok(());
        }
        passage.source.get_or_insert_with(|| format!("{file}, {}", record.place));
        passage.trusted = record.is_true("trusted")?;
        visit(passage)
    })?;
    notes.iter().for_each(|text| note(text));
    Ok(())
}

fn passage_of_row(record: &RawRecord) -> Result<Option<Passage>> {
    if let Some(context) = record.text(&[CONTEXT_FIELD])? {
        return Ok(Some(Passage { title: record.text(&["title"])?, ..Passage::new(context) }));
    }
    let title = record.text(&QUESTION_FIELDS)?;
    Ok(record.text(&ANSWER_FIELDS)?.map(|answer| Passage { title, ..Passage::new(answer) }))
}

fn no_text_field(record: &RawRecord) -> Error {
    let names: Vec<_> = record.names().take(20).map(excerpt).collect();
    record.error(format!("{NO_TEXT_FIELD}; this one has: {}", names.join(", ")))
}

/// A record's passage, if it has any text. `field` gives the first of some fields that is not
/// blank. The source is the one that the record states, or else its id within `corpus`.
pub(in crate::retrieve) fn passage_in(
    corpus: &str,
    field: impl Fn(&[&str]) -> Result<Option<String>>,
) -> Result<Option<Passage>> {
    let title = field(&["title", "metadata.title"])?;
    let (title, text) = match (field(&TEXT_FIELDS)?, field(&[CONTENTS_FIELD])?) {
        (Some(text), _) => (title, text),
        (None, Some(contents)) => without_title(title, contents),
        (None, None) => return Ok(None),
    };
    // Other tools keep objects under these names, which are no fault of the passage.
    let label = |names: &[&str]| names.iter().find_map(|name| field(&[name]).ok().flatten());
    let id = || label(&["id", "_id", "docid", "doc_id"]).map(|id| format!("{corpus}#{id}"));
    let source = label(&["source", "url", "metadata.source"]).or_else(id);
    Ok(Some(Passage { title, source, ..Passage::new(text) }))
}

fn without_title(stated: Option<String>, contents: String) -> (Option<String>, String) {
    let Some((line, text)) = contents.split_once('\n') else {
        return (stated, contents);
    };
    let line = line.trim();
    // The Wikipedia corpus quotes its titles as CSV does.
    let quoted = line.strip_prefix('"').and_then(|line| line.strip_suffix('"'));
    let title = quoted.map_or(line.to_owned(), |title| title.replace("\"\"", "\""));
    if stated.as_ref().map_or(title.len() <= MAX_TITLE_BYTES, |stated| *stated == title) {
        (Some(title).filter(|title| !title.is_empty()), text.trim().to_owned())
    } else {
        (stated, contents)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_of_contents_is_the_title_unless_another_is_stated() {
        for (stated, contents, title, text) in [
            (
                None,
                "\"\"\"Weird Al\"\" Yankovic\"\nSings.",
                Some("\"Weird Al\" Yankovic"),
                "Sings.",
            ),
            (None, "Peru\nOne\nTwo", Some("Peru"), "One\nTwo"),
            (None, "One line", None, "One line"),
            (Some("Peru"), "\"Peru\"\nOne", Some("Peru"), "One"),
            (Some("Peru"), "One\nTwo", Some("Peru"), "One\nTwo"),
        ] {
            let found = without_title(stated.map(str::to_owned), contents.to_owned());
            assert_eq!((found.0.as_deref(), found.1.as_str()), (title, text));
        }
    }
}
