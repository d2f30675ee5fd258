//! Tables: finds the header and, in text, the separator, and names each row's cells.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use serde_json::Value;

use super::cells::{Line, Rows, parser};
use super::{RawRecord, Visit};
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
