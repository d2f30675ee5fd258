//! Cuts a table's text into rows of cells, and refuses rows that quotes would garble.

use std::io::{self, Read};
use std::path::Path;

use csv::ByteRecord;

use super::text::NOT_UTF8;
use super::{MAX_ROW_BYTES, Place, TOO_LARGE};
use crate::Result;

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
