//! JSON objects one after another or in an array, parsed one at a time.

use std::io;
use std::io::Read;
use std::path::Path;

use serde_json::{Deserializer, Map, Value};

use super::text::NOT_UTF8;
use super::{MAX_ROW_BYTES, Place, RawRecord, TOO_LARGE, Visit};
use crate::data::field::field_key;
use crate::data::literal::{has_float, with_exact_numbers};
use crate::data::wording::excerpt;
use crate::{Error, Result};

/// How much is read at a time, unless a row needs more.
const WINDOW_BYTES: usize = 1 << 20;

/// Files joined end to end keep their byte-order marks.
const MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) fn read(path: &Path, text: impl Read, expected: &[String], visit: Visit) -> Result<()> {
    let mut window = Window { text, bytes: Vec::new(), start: 0, line: 1 };
    let mut in_array = false;
    let mut row = 0;
    window.peek().map_err(Error::reading(path))?;
    let start = window.ahead().utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let articles = squad_articles(start);
    window.advance(articles.unwrap_or(0));
    let mut in_wrapper = articles.is_some();
    while let Some(byte) = window.peek().map_err(Error::reading(path))? {
        let line = window.line;
        match byte {
            b'{' => {
                let place = |row, is_item| {
                    if is_item { Place::Item { line, row } } else { Place::Line(line) }
                };
                let object = window.object();
                let object = object.map_err(|why| place(row + 1, in_array).error(path, why))?;
                let rows = rows_in(object, expected);
                let is_item = in_array || rows.len() > 1;
                for fields in rows {
                    row += 1;
                    visit(&RawRecord::new(path, place(row, is_item), fields)?)?;
                }
                continue;
            }
            b'[' if !in_array => in_array = true,
            b']' if in_array => in_array = false,
            // What follows SQuAD's articles is the set's version.
            _ if in_wrapper && !in_array => in_wrapper = byte != b'}',
            b',' | b' ' | b'\t' | b'\r' | b'\n' => {}
            _ if MARK.contains(&byte) => {}
            _ => {
                let ahead = String::from_utf8_lossy(window.ahead());
                let found = excerpt(ahead.lines().next().unwrap_or_default());
                let problem = format!("expected a row in braces, {{...}}, but found: {found}");
                return Err(Place::Line(line).error(path, problem));
            }
        }
        window.advance(1);
    }
    if in_array {
        let problem = "the array has no closing `]`; the file may be cut short";
        return Err(Place::Line(window.line).error(path, problem));
    }
    Ok(())
}

/// The part of a stream that is in memory. Parsing a slice is much faster than parsing a stream.
struct Window<R> {
    text: R,
    bytes: Vec<u8>,
    /// The first byte that is still to be parsed, and its line.
    start: usize,
    line: usize,
}

impl<R: Read> Window<R> {
    fn ahead(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    fn advance(&mut self, length: usize) {
        self.line += self.ahead()[..length].iter().filter(|&&byte| byte == b'\n').count();
        self.start += length;
    }

    /// Says whether there was more. Doubling keeps the parsing of a long row linear.
    fn widen(&mut self) -> io::Result<bool> {
        self.bytes.drain(..self.start);
        self.start = 0;
        let held = self.bytes.len();
        let wanted = held.max(WINDOW_BYTES).min(MAX_ROW_BYTES - held);
        Ok(self.text.by_ref().take(wanted as u64).read_to_end(&mut self.bytes)? > 0)
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        if self.ahead().is_empty() {
            self.widen()?;
        }
        Ok(self.ahead().first().copied())
    }

    fn object(&mut self) -> std::result::Result<Map<String, Value>, String> {
        loop {
            let mut objects =
                Deserializer::from_slice(self.ahead()).into_iter::<Map<String, Value>>();
            match objects.next() {
                Some(Ok(mut object)) => {
                    let length = objects.byte_offset();
                    if object.values().any(has_float) {
                        let written = String::from_utf8_lossy(&self.ahead()[..length]);
                        object = serde_json::from_str(&with_exact_numbers(&written))
                            .map_err(|error| explain(&error, self.line))?;
                    }
                    self.advance(length);
                    return Ok(object);
                }
                Some(Err(error)) if !error.is_eof() => return Err(explain(&error, self.line)),
                _ if self.ahead().len() == MAX_ROW_BYTES => {
                    return Err(format!(
                        "{TOO_LARGE}; if it holds a list of rows, save that alone"
                    ));
                }
                _ if self.widen().map_err(|cause| cause.to_string())? => {}
                _ => return Err("the row is not closed; the file may be cut short".to_owned()),
            }
        }
    }
}

/// The parser counts lines from the start of the row, which is `first_line`.
fn explain(error: &serde_json::Error, first_line: usize) -> String {
    let message = error.to_string();
    let cause = match message.split(" at line ").next().unwrap_or_default() {
        "recursion limit exceeded" => return "the row nests deeper than 127 levels".to_owned(),
        "invalid unicode code point" => return NOT_UTF8.to_owned(),
        "expected value" => "text needs double quotes, and for NaN or None write null",
        "key must be a string" => "a field's name needs double quotes",
        cause => cause,
    };
    let (line, column) = (first_line + error.line().saturating_sub(1), error.column());
    format!("not valid JSON: {cause} (seen at line {line}, column {column})")
}

type Object = Map<String, Value>;

/// The rows of an object, which is usually one row itself. `expected` are the keys that a row's
/// fields may have.
fn rows_in(mut object: Object, expected: &[String]) -> Vec<Object> {
    if object.get("paragraphs").is_some_and(|paragraphs| paragraphs[0]["qas"].is_array()) {
        return questions_of_article(object);
    }
    let is_keyed_row = |value: &Value| value.as_object().is_some_and(|it| is_row(it, expected));
    if !object.is_empty() && !is_row(&object, expected) && object.values().all(is_keyed_row) {
        return rows_by_key(object);
    }
    match wrapped_list(&object, expected) {
        Some(name) => {
            let rows = objects(object.shift_remove(&name));
            rows.flat_map(|row| rows_in(row, expected)).collect()
        }
        None => vec![object],
    }
}

fn is_row(object: &Object, expected: &[String]) -> bool {
    object.keys().any(|key| expected.contains(&field_key(key)))
}

/// As in `{"q1": {...}, "q2": {...}}`. A row's key is its id, unless it has one.
fn rows_by_key(object: Object) -> Vec<Object> {
    let with_id = |(key, value): (String, Value)| {
        let Value::Object(mut row) = value else { return None };
        if !row.keys().any(|name| field_key(name) == "id") {
            row.insert("id".to_owned(), key.into());
        }
        Some(row)
    };
    object.into_iter().filter_map(with_id).collect()
}

/// The name of the one list of rows in an object that is no row, as in `{"data": [...]}`.
fn wrapped_list(object: &Object, expected: &[String]) -> Option<String> {
    let is_row = |object: &Object| is_row(object, expected);
    let holds_rows = |value: &Value| {
        value[0].as_object().is_some_and(is_row)
            && value.as_array().is_some_and(|items| items.iter().all(Value::is_object))
    };
    let mut lists = object.iter().filter(|(_, value)| holds_rows(value));
    let (name, _) = lists.next()?;
    (lists.next().is_none() && !is_row(object)).then(|| name.clone())
}

/// A row for each question, with its paragraph and title, as Hugging Face flattens SQuAD.
fn questions_of_article(mut article: Object) -> Vec<Object> {
    let mut rows = Vec::new();
    for mut paragraph in objects(article.shift_remove("paragraphs")) {
        for mut row in objects(paragraph.shift_remove("qas")) {
            for (name, value) in paragraph.iter().chain(&article) {
                row.entry(name).or_insert_with(|| value.clone());
            }
            row.entry("is_impossible").or_insert(Value::Bool(false));
            rows.push(row);
        }
    }
    rows
}

fn objects(list: Option<Value>) -> impl Iterator<Item = Object> {
    let items = match list {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    };
    items.into_iter().filter_map(|item| match item {
        Value::Object(object) => Some(object),
        _ => None,
    })
}

/// Where the list of articles opens, if a text starts as a SQuAD file does. Such a file is one
/// object, too large to hold as one row.
fn squad_articles(start: &str) -> Option<usize> {
    let (before, articles) = start.split_once('[')?;
    let name = before.trim_end().strip_suffix(':')?.trim_end();
    let (article, paragraphs) = articles.split_once("\"paragraphs\"")?;
    let is_outermost = before.matches('{').count() == 1 && article.matches('{').count() == 1;
    let is_squad = ["\"qas\"", "\"context\""].iter().any(|key| paragraphs.contains(key));
    (name.ends_with("\"data\"") && is_outermost && is_squad).then_some(before.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_may_cross_the_windows_edge_at_any_byte() {
        let row = r#"{"a": [-1.5e+30, true, null, 0], "b": "é語\\\"\ud83d\ude00"}"#;
        for held in 1..row.len() {
            let (bytes, text) = row.as_bytes().split_at(held);
            let mut window = Window { text, bytes: bytes.to_vec(), start: 0, line: 1 };
            assert_eq!(window.object(), Ok(serde_json::from_str(row).unwrap()), "{held}");
        }
    }
}
