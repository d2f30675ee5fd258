//! Tables: finds the header and, in text, the separator, and names each row's cells.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::{self, Read};
use std::path::Path;

use csv::ByteRecord;
use serde_json::Value;

use super::text::NOT_UTF8;
use super::{MAX_ROW_BYTES, Place, RawRecord, TOO_LARGE, Visit};
use crate::Result;
use crate::data::field::field_key;
use crate::data::wording::excerpt;

/// How far down the header may stand.
const HEADER_ROWS: usize = 30;

/// Where a table's header stands. A greater one is the likelier header.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HeaderRank {
    pub known_names: usize,
    has_several_names: bool,
    rows_above: Reverse<usize>,
    names: usize,
}

/// The likeliest header among a table's first rows. `expected` are the keys that fields may have.
pub(super) fn find_header(
    rows: impl Iterator<Item = Vec<String>>,
    expected: &[String],
) -> Option<HeaderRank> {
    let rank = |(index, cells): (usize, Vec<String>)| {
        let keys = keys(&cells);
        HeaderRank {
            known_names: known_names(&keys, expected),
            has_several_names: keys.len() > 1,
            rows_above: Reverse(index),
            names: keys.len(),
        }
    };
    rows.take(HEADER_ROWS).enumerate().map(rank).max()
}

/// The separator that gives the likeliest header.
pub(super) fn find_separator(head: &[u8], expected: &[String]) -> Option<(HeaderRank, u8)> {
    let header_with = |separator| {
        let records = parser(head, separator).into_byte_records().flatten();
        let cells = records.map(|record| {
            record.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()
        });
        Some((find_header(cells, expected)?, separator))
    };
    // Of equals the last wins, so the usual separator stands last.
    b"|\t;,".iter().copied().filter_map(header_with).max_by_key(|&(header, _)| header)
}

pub(super) fn read_text(
    path: &Path,
    head: &[u8],
    text: impl Read,
    expected: &[String],
    visit: Visit,
) -> Result<Vec<String>> {
    let Some((header, separator)) = find_separator(head, expected) else { return Ok(Vec::new()) };
    let mut rows = Rows::new(path, text, separator);
    let table = Table { path, expected, header, separator: separator.into() };
    table.read(std::iter::from_fn(|| rows.next().transpose()), visit)
}

pub(super) struct Table<'a> {
    pub path: &'a Path,
    pub expected: &'a [String],
    pub header: HeaderRank,
    /// For the advice on a row with too many cells.
    pub separator: char,
}

impl Table<'_> {
    /// Returns notes on what was passed over.
    pub fn read(
        &self,
        mut lines: impl Iterator<Item = Result<Line>>,
        visit: Visit,
    ) -> Result<Vec<String>> {
        let mut header = Vec::new();
        let mut notes = Vec::new();
        for line in lines.by_ref().take(self.header.rows_above.0 + 1) {
            let Line { place, cells } = line?;
            if filled_width(&header) > 0 || !notes.is_empty() {
                notes =
                    vec![format!("the header is on {place}; the text above it was passed over")];
            }
            header = cells;
        }
        let mut header_keys = keys(&header);
        let mut first_short_row = None;
        for line in lines {
            let Line { place, mut cells } = line?;
            if filled_width(&cells) == 0 || is_rule(&cells) {
                continue;
            }
            if self.is_next_header(&cells, &header_keys) {
                header_keys = keys(&cells);
                header = cells;
                continue;
            }
            self.check_width(&cells, &header).map_err(|why| place.error(self.path, why))?;
            let width = filled_width(&header);
            if cells.len() < width {
                first_short_row = first_short_row.or(Some(place));
            }
            cells.resize(width, String::new());
            let named = header.iter().cloned().zip(cells.into_iter().map(Value::String));
            visit(&RawRecord::new(self.path, place, named)?.in_table())?;
        }
        notes.extend(first_short_row.map(|place| {
            format!(
                "some rows (first {place}) are shorter than the header; their last cells count as empty"
            )
        }));
        Ok(notes)
    }

    /// Files joined end to end each bring a header: the same names in any order, or other names
    /// for as many parts of a row.
    fn is_next_header(&self, cells: &[String], header_keys: &HashSet<String>) -> bool {
        const LONGEST_NAME: usize = 256;
        if cells.iter().any(|cell| cell.len() > LONGEST_NAME) {
            return false;
        }
        let keys = keys(cells);
        let least_known = self.header.known_names.max(2);
        keys == *header_keys || known_names(&keys, self.expected) >= least_known
    }

    fn check_width(&self, cells: &[String], header: &[String]) -> std::result::Result<(), String> {
        let (filled, width) = (filled_width(cells), filled_width(header));
        match cells {
            _ if filled > width && cells.len() > header.len() => Err(format!(
                "the row has {filled} cells but the header names {width}; \
                 put a cell that holds {:?} in quotes",
                self.separator
            )),
            [only] if width > 1 => {
                let (found, next) = (excerpt(only), excerpt(header[1].trim()));
                Err(format!("field `{next}` is missing; the line holds only: {found}"))
            }
            _ => Ok(()),
        }
    }
}

fn keys(cells: &[String]) -> HashSet<String> {
    cells.iter().map(|cell| field_key(cell)).filter(|key| !key.is_empty()).collect()
}

fn known_names(keys: &HashSet<String>, expected: &[String]) -> usize {
    keys.iter().filter(|key| expected.contains(key)).count()
}

fn filled_width(cells: &[String]) -> usize {
    let last = cells.iter().rposition(|cell| !cell.trim().is_empty());
    last.map_or(0, |last| last + 1)
}

/// The line under a header in Markdown, or as a database prints it.
fn is_rule(cells: &[String]) -> bool {
    let marks = || cells.iter().flat_map(|cell| cell.chars());
    marks().all(|c| "-=+: ".contains(c)) && marks().filter(|&c| c != ' ').count() > 1
}

const STRAY_QUOTE: &str = "a cell opens with a quote (\") that does not close at its end; \
    put the whole cell in quotes and double the quotes inside it";

pub(super) struct Line {
    pub place: Place,
    pub cells: Vec<String>,
}

pub(super) fn parser<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text)
}

/// The rows of a table, each with the line that it starts on.
pub(super) struct Rows<'a, R> {
    path: &'a Path,
    parser: csv::Reader<Recorder<R>>,
    separator: u8,
    line: usize,
    after_return: bool,
}

impl<'a, R: Read> Rows<'a, R> {
    pub fn new(path: &'a Path, text: R, separator: u8) -> Self {
        let unclaimed = Vec::new();
        Self {
            path,
            parser: parser(Recorder { text, unclaimed }, separator),
            separator,
            line: 1,
            after_return: false,
        }
    }

    pub fn next(&mut self) -> Result<Option<Line>> {
        let start = self.parser.position().byte();
        let mut record = ByteRecord::new();
        let found = self.parser.read_byte_record(&mut record);
        if !found.map_err(|cause| Place::Line(self.line).error(self.path, cause))? {
            return Ok(None);
        }
        let length = (self.parser.position().byte() - start) as usize;
        let written: Vec<u8> = self.parser.get_mut().unclaimed.drain(..length).collect();
        let blank = written.iter().take_while(|byte| b"\r\n".contains(byte)).count();
        self.count_lines(&written[..blank]);
        let place = Place::Line(self.line);
        self.count_lines(&written[blank..]);
        let cells = str::from_utf8(&written[blank..])
            .map_err(|_| NOT_UTF8)
            .and_then(|written| cells(written, &record, self.separator));
        Ok(Some(Line { place, cells: cells.map_err(|why| place.error(self.path, why))? }))
    }

    fn count_lines(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.line += usize::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
            self.after_return = byte == b'\r';
        }
    }
}

/// A row's cells, checked against the row as written: the parser never fails, so a stray quote
/// would silently swallow the rows below it.
fn cells(
    written: &str,
    record: &ByteRecord,
    separator: u8,
) -> std::result::Result<Vec<String>, &'static str> {
    let written = written.trim_end_matches(['\r', '\n']);
    if separator == b'|' && written.starts_with('|') && written.trim_end().ends_with('|') {
        return Ok(markdown_cells(written));
    }
    let texts = |record: &ByteRecord| -> Vec<String> {
        let text = |cell| String::from_utf8_lossy(cell).into_owned();
        record.iter().map(text).collect()
    };
    let mut cells = texts(record);
    let mut source = written.to_owned();
    if separator != b'\t' && cells.iter().any(|cell| cell.starts_with(" \"")) {
        source = without_spaces_before_quotes(written, separator);
        let again = parser(source.as_bytes(), separator).into_byte_records().next();
        cells = texts(&again.and_then(|record| record.ok()).ok_or(STRAY_QUOTE)?);
    }
    if is_faithful(&source, &cells) {
        Ok(cells)
    } else if separator == b'\t' && !written.contains(['\r', '\n']) {
        // Plain TSV has no quoting: its quotes are text.
        Ok(written.split('\t').map(str::to_owned).collect())
    } else {
        Err(STRAY_QUOTE)
    }
}

/// In Markdown quotes are text, and a bar inside a cell has a backslash before it.
fn markdown_cells(written: &str) -> Vec<String> {
    let mut cells: Vec<String> = Vec::new();
    for piece in written.split('|') {
        match cells.last_mut().filter(|cell| cell.ends_with('\\')) {
            Some(cell) => {
                cell.pop();
                cell.extend(["|", piece]);
            }
            None => cells.push(piece.to_owned()),
        }
    }
    cells
}

/// Whether writing the cells again, quoted where they were, gives the row.
fn is_faithful(mut written: &str, cells: &[String]) -> bool {
    for cell in cells {
        let rest = if written.starts_with('"') {
            // Spaces after the closing quote end up in the cell.
            let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
            let rest = written.strip_prefix(&quoted(cell));
            rest.or_else(|| written.strip_prefix(&quoted(cell.trim_end_matches(' '))))
        } else {
            written.strip_prefix(cell.as_str())
        };
        match rest {
            Some(rest) => written = rest.trim_start_matches(' ').get(1..).unwrap_or_default(),
            None => return false,
        }
    }
    true
}

/// `a, "b"` as typed by hand. Quotes inside a cell come in pairs and keep their space.
fn without_spaces_before_quotes(written: &str, separator: u8) -> String {
    let gap = format!("{} ", char::from(separator));
    let mut closed = String::new();
    for piece in written.split_inclusive(&gap) {
        let quotes = piece.bytes().take_while(|&byte| byte == b'"').count();
        if quotes % 2 == 1 || piece.trim_end_matches(&gap) == "\"\"" {
            closed.pop();
        }
        closed.push_str(piece);
    }
    closed
}

/// Keeps the bytes that the parser has taken but not yet returned as a row.
struct Recorder<R> {
    text: R,
    unclaimed: Vec<u8>,
}

impl<R: Read> Read for Recorder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unclaimed.len() > MAX_ROW_BYTES {
            return Err(io::Error::other(format!("{TOO_LARGE}, or a quote is not closed")));
        }
        let length = self.text.read(buffer)?;
        self.unclaimed.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}
