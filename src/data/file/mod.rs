//! Streams the records of a JSON, JSON Lines, CSV, TSV, Parquet or spreadsheet file, told apart by
//! content.

mod json;
pub(crate) mod office;
mod parquet;
mod raw;
mod table;
mod text;
mod workbook;

use std::path::Path;

pub(super) use raw::Place;
pub(crate) use raw::RawRecord;
pub(crate) use text::{read_bytes, read_text};

use super::field::field_key;
use crate::{Error, Result};

const MAX_ROW_BYTES: usize = 16 << 20;
const TOO_LARGE: &str = "the row is larger than the limit of 16 MiB";

/// A spreadsheet is read whole.
const MAX_WORKBOOK_MIB: u64 = 256;

/// How much of a file's start decides its kind and, for a table, its header.
const HEAD_BYTES: u64 = 64 << 10;

type Visit<'a> = &'a mut dyn FnMut(&RawRecord) -> Result<()>;

/// Calls `visit` on each record in turn, holding one at a time, and returns notes for the user on
/// what was passed over. A table's header is the row that holds the most of `expected_names`.
pub(crate) fn for_each_record(
    path: &Path,
    expected_names: &[&str],
    mut visit: impl FnMut(&RawRecord) -> Result<()>,
) -> Result<Vec<String>> {
    let expected = expected_keys(expected_names);
    let opened = text::open(path).and_then(|text| text::peek(text, HEAD_BYTES));
    let (head, text) = opened.map_err(Error::reading(path))?;
    if head.starts_with(parquet::MAGIC) {
        parquet::read(path, &mut visit).map(|()| Vec::new())
    } else if office::is_office_file(&head) {
        let bytes = text::at_most(text, MAX_WORKBOOK_MIB).map_err(Error::reading(path))?;
        workbook::read(path, &bytes, &expected, &mut visit)
    } else if head.starts_with(b"version https://git-lfs") {
        Err(Error::reading(path)("it is a Git LFS pointer, not the data; run `git lfs pull`"))
    } else if is_json(path, &head) {
        json::read(path, text, &expected, &mut visit).map(|()| Vec::new())
    } else {
        table::read_text(path, &head, text, &expected, &mut visit)
    }
}

/// The same for rows that the caller has read from `path`.
pub(crate) fn for_each_record_of_rows(
    path: &Path,
    rows: Vec<Vec<String>>,
    expected_names: &[&str],
    mut visit: impl FnMut(&RawRecord) -> Result<()>,
) -> Result<Vec<String>> {
    let expected = &expected_keys(expected_names);
    let Some(header) = table::find_header(rows.iter().cloned(), expected) else {
        return Ok(Vec::new());
    };
    let lines = rows
        .into_iter()
        .zip(1..)
        .map(|(cells, row)| Ok(table::Line { place: Place::Row(row), cells }));
    table::Table { path, expected, header, separator: ',' }.read(lines, &mut visit)
}

/// Gives `visit` the cells of each row, the header's too, for as long as it returns true. Returns
/// whether the file is a table in text at all.
pub(crate) fn for_each_table_row(
    path: &Path,
    expected_names: &[&str],
    mut visit: impl FnMut(Vec<String>) -> bool,
) -> Result<bool> {
    let opened = text::open(path).and_then(|text| text::peek(text, HEAD_BYTES));
    let (head, text) = opened.map_err(Error::reading(path))?;
    if head.starts_with(parquet::MAGIC) || office::is_office_file(&head) || is_json(path, &head) {
        return Ok(false);
    }
    if let Some((_, separator)) = table::find_separator(&head, &expected_keys(expected_names)) {
        let mut rows = table::Rows::new(path, text, separator);
        while rows.next()?.is_some_and(|line| visit(line.cells)) {}
    }
    Ok(true)
}

fn expected_keys(names: &[&str]) -> Vec<String> {
    let outermost = |name: &&str| field_key(name.split('.').next().unwrap_or(name));
    names.iter().map(|name| field_key(name)).chain(names.iter().map(outermost)).collect()
}

fn is_json(path: &Path, head: &[u8]) -> bool {
    let mut marks = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    let name = path.to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz");
    matches!((marks.next(), marks.next()), (Some(b'{'), _) | (Some(b'['), Some(b'{' | b']')))
        || [".json", ".jsonl"].iter().any(|end| name.ends_with(end))
}
