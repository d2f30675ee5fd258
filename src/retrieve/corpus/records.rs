//! A file of records, each of which is one passage.

use std::collections::HashMap;
use std::path::Path;

use super::table::is_number;
use crate::data::{self, Passage, RawRecord, excerpt, field_key};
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

/// Those that say what a record is, and are no part of its text.
const LABEL_FIELDS: [&str; 9] =
    ["title", "id", "_id", "docid", "doc_id", "source", "url", "trusted", "metadata"];
/// How far down a table's header may stand.
pub(super) const HEADER_ROWS: usize = 30;
/// How many records or fields a note names.
const NAMED: usize = 10;

type Visit<'a> = &'a mut dyn FnMut(Passage) -> Result<()>;

fn is_text_field(name: &str) -> bool {
    TEXT_FIELDS.contains(&name) || name == CONTENTS_FIELD
}

fn expected_names() -> Vec<&'static str> {
    [&TEXT_FIELDS[..], &[CONTENTS_FIELD], &QUESTION_FIELDS, &ANSWER_FIELDS, &["title"]].concat()
}

/// The row that names the fields of passages, among the first rows of a table.
pub(super) fn header(rows: &[Vec<String>]) -> Option<&[String]> {
    let filled = |row: &[String]| row.iter().filter(|cell| !cell.trim().is_empty()).count();
    let names_passages = |row: &[String]| {
        let keys: Vec<_> = row.iter().map(|cell| field_key(cell)).collect();
        let has = |fields: &[&str]| keys.iter().any(|key| fields.contains(&key.as_str()));
        keys.iter().any(|key| is_text_field(key))
            || has(&QUESTION_FIELDS) && (has(&ANSWER_FIELDS) || has(&[CONTEXT_FIELD]))
    };
    let at = rows.iter().position(|row| names_passages(row))?;
    // In a list of car parts, "body" is a value.
    let is_inside_a_table = at > 0
        && filled(&rows[at - 1]) >= filled(&rows[at])
        && (filled(&rows[at]) > 2 || rows[at].iter().any(|cell| is_number(cell)));
    (!is_inside_a_table).then_some(&rows[at])
}

/// `None` for a file that is no table in text, or whose rows are no passages.
pub(super) fn header_of_file(path: &Path) -> Option<Vec<String>> {
    let mut rows = Vec::new();
    // Whoever reads the whole file reports a fault.
    let _ = data::for_each_table_row(path, &expected_names(), |row| {
        rows.push(row);
        rows.len() < HEADER_ROWS
    });
    header(&rows).map(<[_]>::to_vec)
}

/// Each passage has its record's own mark of trust. Returns notes on what was passed over.
pub(super) fn read_file(path: &Path, visit: Visit) -> Result<Vec<String>> {
    // A pipe can be read only once.
    let header = path.is_file().then(|| header_of_file(path)).flatten();
    let mut reader = Reader::new(path, &header.unwrap_or_default(), visit);
    let notes = data::for_each_record(path, &expected_names(), |record| reader.add(record))?;
    Ok([notes, reader.notes()].concat())
}

/// The same for one sheet of a workbook.
pub(super) fn read_rows(
    path: &Path,
    header: &[String],
    rows: Vec<Vec<String>>,
    visit: Visit,
) -> Result<Vec<String>> {
    let mut reader = Reader::new(path, header, visit);
    let notes =
        data::for_each_record_of_rows(path, rows, &expected_names(), |record| reader.add(record))?;
    Ok([notes, reader.notes()].concat())
}

struct Reader<'a> {
    file: String,
    /// A table's columns as they are written, by their keys.
    columns: HashMap<String, String>,
    visit: Visit<'a>,
    is_first: bool,
    last_context: Option<String>,
    /// The first few of each.
    left_out_fields: Vec<String>,
    empty_places: Vec<String>,
    empty_count: usize,
}

impl<'a> Reader<'a> {
    fn new(path: &Path, header: &[String], visit: Visit<'a>) -> Self {
        Self {
            file: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            columns: header.iter().map(|name| (field_key(name), name.trim().to_owned())).collect(),
            visit,
            is_first: true,
            last_context: None,
            left_out_fields: Vec::new(),
            empty_places: Vec::new(),
            empty_count: 0,
        }
    }

    fn add(&mut self, record: &RawRecord) -> Result<()> {
        let has = |fields: &[&str]| record.names().any(|name| fields.contains(&name));
        let has_text = record.names().any(is_text_field);
        // A file of our own rows has `context` for a label.
        let has_context = has(&[CONTEXT_FIELD]) && !has(&["passages"]);
        let is_row = !has_text && has(&QUESTION_FIELDS) && (has(&ANSWER_FIELDS) || has_context);
        let passage = if has_text {
            self.passage_with_text(record)?
        } else if is_row {
            // A row's other fields may hold wrong answers, so they are only named.
            let is_read = |name: &&str| {
                [&QUESTION_FIELDS[..], &ANSWER_FIELDS, &LABEL_FIELDS, &[CONTEXT_FIELD]]
                    .iter()
                    .any(|it| it.contains(name))
            };
            record.names().filter(|name| !is_read(name)).for_each(|name| self.leave_out(name));
            passage_of_row(record)?
        } else if self.is_first {
            return Err(no_text_field(record));
        } else {
            None
        };
        self.is_first = false;
        let Some(mut passage) = passage else {
            self.empty_count += 1;
            self.empty_places.extend((self.empty_count <= NAMED).then(|| record.place.to_string()));
            return Ok(());
        };
        // Neighbouring questions often share their passage.
        if is_row
            && has_context
            && self.last_context.replace(passage.text.clone()).as_ref() == Some(&passage.text)
        {
            return Ok(());
        }
        passage.source.get_or_insert_with(|| format!("{}, {}", self.file, record.place));
        passage.trusted = record.is_true("trusted")?;
        (self.visit)(passage)
    }

    /// A table's other columns follow the text, each under its name. The other fields of JSON are
    /// often vectors or a tool's own data, and are only named.
    fn passage_with_text(&mut self, record: &RawRecord) -> Result<Option<Passage>> {
        let passage = passage_in(&self.file, |names| record.text(names))?;
        let others = || {
            record
                .names()
                .filter(|name| !LABEL_FIELDS.contains(&name.split('.').next().unwrap_or(name)))
        };
        if others().count() < 2 {
            return Ok(passage);
        }
        let is_filled = |name: &&str| {
            record.names().any(|it| it == *name)
                && record.text(&[name]).is_ok_and(|it| it.is_some())
        };
        let main = TEXT_FIELDS.into_iter().chain([CONTENTS_FIELD]).find(is_filled);
        let mut lines = Vec::new();
        for name in others().filter(|&name| Some(name) != main) {
            match self.columns.get(name) {
                Some(written) => {
                    lines.extend(record.text(&[name])?.map(|text| format!("{written}: {text}")))
                }
                None => self.leave_out(name),
            }
        }
        if lines.is_empty() {
            return Ok(passage);
        }
        let mut passage = match passage {
            Some(passage) => passage,
            None => Passage { title: record.text(&["title"])?, ..Passage::new("") },
        };
        // A word or two, such as a car's body, is a value like the others.
        if let Some(written) =
            main.and_then(|it| self.columns.get(it)).filter(|_| passage.text.len() < 20)
        {
            passage.text = format!("{written}: {}", passage.text);
        }
        passage.text = format!("{}\n{}", passage.text, lines.join("\n")).trim_start().to_owned();
        Ok(Some(passage))
    }

    fn leave_out(&mut self, field: &str) {
        if self.left_out_fields.len() < NAMED && !self.left_out_fields.iter().any(|it| it == field)
        {
            self.left_out_fields.push(field.to_owned());
        }
    }

    fn notes(&self) -> Vec<String> {
        let (count, mut notes) = (self.empty_count, Vec::new());
        if count > 0 {
            let more = if count > NAMED { ", ..." } else { "" };
            notes
                .push(format!("{count} skipped: no text ({}{more})", self.empty_places.join(", ")));
        }
        if !self.left_out_fields.is_empty() {
            let names: Vec<_> = self.left_out_fields.iter().map(|name| excerpt(name)).collect();
            notes.push(format!("these fields are not indexed: {}", names.join(", ")));
        }
        notes
    }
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
    record.error(format!(
        "a passage needs a field named `text` or `contents`, or a `question` and its `answer`; \
         this one has: {}",
        names.join(", ")
    ))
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
