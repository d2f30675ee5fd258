//! JSON objects one after another or in an array, parsed one at a time.

use std::io::{self, BufRead, Read};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::text::NOT_UTF8;
use super::{MAX_ROW_BYTES, Place, RawRecord, TOO_LARGE, Visit};
use crate::data::wording::excerpt;
use crate::{Error, Result};

pub(super) fn read(path: &Path, text: impl BufRead, visit: Visit) -> Result<()> {
    let mut source = Source { text, line: 1 };
    let mut in_array = false;
    let mut row = 0;
    while let Some(byte) = source.peek().map_err(Error::reading(path))? {
        let line = source.line;
        match byte {
            b'{' => {
                row += 1;
                let place = match in_array {
                    true => Place::Item { line, row },
                    false => Place::Line(line),
                };
                let fields = source.object().map_err(|why| place.error(path, why))?;
                visit(&RawRecord::new(path, place, fields)?)?;
                continue;
            }
            b'[' if !in_array => in_array = true,
            b']' if in_array => in_array = false,
            b',' | b' ' | b'\t' | b'\r' | b'\n' => {}
            _ => {
                let found = source.rest_of_line();
                let problem = format!("expected a row in braces, {{...}}, but found: {found}");
                return Err(Place::Line(line).error(path, problem));
            }
        }
        source.advance(byte);
    }
    if in_array {
        let problem = "the array has no closing `]`; the file may be cut short";
        return Err(Place::Line(source.line).error(path, problem));
    }
    Ok(())
}

/// A stream that knows which line it is on.
struct Source<R> {
    text: R,
    line: usize,
}

impl<R: BufRead> Source<R> {
    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.text.fill_buf()?.first().copied())
    }

    fn advance(&mut self, byte: u8) {
        self.line += usize::from(byte == b'\n');
        self.text.consume(1);
    }

    fn rest_of_line(&mut self) -> String {
        let ahead = String::from_utf8_lossy(self.text.fill_buf().unwrap_or_default());
        excerpt(ahead.lines().next().unwrap_or_default())
    }

    fn object(&mut self) -> std::result::Result<Map<String, Value>, String> {
        let first_line = self.line;
        let mut limited = self.take(MAX_ROW_BYTES as u64);
        let parsed = Map::deserialize(&mut serde_json::Deserializer::from_reader(&mut limited));
        parsed.map_err(|error| {
            let message = error.to_string();
            // The parser counts lines from the start of the row.
            let cause = message.split(" at line ").next().unwrap_or_default();
            let (line, column) = (first_line + error.line().saturating_sub(1), error.column());
            match cause {
                _ if limited.limit() == 0 => TOO_LARGE.to_owned(),
                _ if error.is_io() => cause.to_owned(),
                _ if error.is_eof() => {
                    "the row is not closed; the file may be cut short".to_owned()
                }
                "recursion limit exceeded" => "the row nests deeper than 127 levels".to_owned(),
                "expected value" => format!("not valid JSON at line {line}, column {column}: expected a value (text needs double quotes; for NaN or None write null)"),
                "invalid unicode code point" => NOT_UTF8.to_owned(),
                _ => format!("not valid JSON: {cause} (seen at line {line}, column {column})"),
            }
        })
    }
}

/// Gives one byte a call, which is all that the parser asks for.
impl<R: BufRead> Read for Source<R> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (Some(slot), Some(byte)) = (buffer.first_mut(), self.peek()?) else {
            return Ok(0);
        };
        *slot = byte;
        self.advance(byte);
        Ok(1)
    }
}
