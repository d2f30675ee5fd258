//! The records that gave no row, and what the user is told of them.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::file::Place;
use super::wording::counted_rows;
use crate::Error;

/// A record that gave no row.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// Where it is in the file, such as `line 12`.
    pub place: String,
    pub reason: String,
}

impl LeftOut {
    pub(super) fn new(place: Place, reason: impl ToString) -> Self {
        Self { place: place.to_string(), reason: reason.to_string() }
    }
}

pub(super) fn no_rows(path: &Path, left_out: &[LeftOut]) -> Error {
    let path = path.display();
    Error::Input(match summary(" left out", left_out).join("; ") {
        reasons if reasons.is_empty() => format!("{path} holds no rows"),
        reasons => format!("{path} holds no usable rows: {reasons}"),
    })
}

/// A line for each reason, with a count and the first few places.
pub(super) fn summary(fate: &str, entries: &[LeftOut]) -> Vec<String> {
    const SHOWN: usize = 5;
    const REASONS: usize = 10;
    let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
    for entry in entries {
        by_reason.entry(&entry.reason).or_default().push(&entry.place);
    }
    let mut groups = by_reason.into_iter();
    let line = |(reason, places): (&str, Vec<&str>)| {
        let first = places[..places.len().min(SHOWN)].join(", ");
        let more = if places.len() > SHOWN { ", ..." } else { "" };
        format!("{}{fate}: {reason} ({first}{more})", counted_rows(places.len()))
    };
    let mut lines: Vec<_> = groups.by_ref().take(REASONS).map(line).collect();
    let others: usize = groups.map(|(_, places)| places.len()).sum();
    if others > 0 {
        lines.push(format!("{}{fate} for other reasons", counted_rows(others)));
    }
    lines
}
