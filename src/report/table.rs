//! A table of figures, whatever format it is written in.

use std::fmt;

use serde::Serialize;

use crate::eval::{Estimate, Metric, Significance, Summary};
use crate::util::stats::{in_percent, signed_points};

#[derive(Default)]
pub(super) struct ResultTable {
    pub caption: String,
    pub columns: Vec<Column>,
    pub rows: Vec<TableRow>,
    /// It adds little to the verdict, so the terminal leaves it out and the page folds it.
    pub is_minor: bool,
}

#[derive(Default, Serialize)]
pub(super) struct Column {
    /// The set, in a table of several.
    pub set: Option<String>,
    pub title: String,
    pub meaning: &'static str,
    /// How many rows its figures were taken on.
    pub size: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct TableRow {
    pub name: String,
    pub cells: Vec<Cell>,
}

#[derive(Default, Serialize)]
pub(super) struct Cell {
    pub text: String,
    /// After a difference: what its interval shows.
    pub mark: &'static str,
    pub interval: Option<Interval>,
    /// For a difference.
    pub outcome: Option<Significance>,
}

/// In percent.
#[derive(Serialize)]
pub(super) struct Interval {
    pub low: String,
    pub high: String,
}

impl Interval {
    pub fn new((low, high): (f64, f64)) -> Self {
        Self { low: in_percent(low), high: in_percent(high) }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "[{}, {}]", self.low, self.high)
    }
}

impl Cell {
    pub fn words(text: impl ToString) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }

    pub fn figure(estimate: &Estimate) -> Self {
        if estimate.is_empty() {
            return Self::default();
        }
        let interval = Some(Interval::new(estimate.interval()));
        Self { interval, ..Self::words(in_percent(estimate.value)) }
    }

    pub fn difference(gain: &Estimate) -> Self {
        if gain.is_empty() {
            return Self::default();
        }
        let outcome = gain.outcome();
        let mark = match outcome {
            Significance::Better | Significance::Worse => "*",
            Significance::TooFewRows | Significance::Unreadable => "?",
            Significance::WithinNoise => "",
        };
        Self { text: signed_points(gain.value), mark, outcome: Some(outcome), ..Self::figure(gain) }
    }

    pub fn marked(&self) -> String {
        format!("{}{}", self.text, self.mark)
    }
}

impl TableRow {
    pub fn new(name: &str, cells: impl IntoIterator<Item = Cell>) -> Self {
        Self { name: name.to_owned(), cells: cells.into_iter().collect() }
    }
}

impl Column {
    pub fn titled(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    pub fn of(summary: &Summary, metric: Metric) -> Self {
        Self {
            meaning: metric.meaning(),
            size: Some(summary.size(metric)),
            ..Self::titled(metric.key())
        }
    }

    /// With its set, for formats that have one line of headers.
    pub fn full_title(&self) -> String {
        match &self.set {
            Some(set) => format!("{set}: {}", self.title),
            None => self.title.clone(),
        }
    }
}

impl ResultTable {
    pub fn new(caption: &str, titles: &[&str], rows: impl IntoIterator<Item = TableRow>) -> Self {
        Self {
            caption: caption.to_owned(),
            columns: titles.iter().copied().map(Column::titled).collect(),
            rows: rows.into_iter().collect(),
            is_minor: false,
        }
    }

    pub fn unless_empty(self) -> Option<Self> {
        (!self.rows.is_empty()).then_some(self)
    }

    /// The caption, with the meaning of the marks that the table uses.
    pub fn heading(&self) -> String {
        let mut heading = self.caption.clone();
        let cells = || self.rows.iter().flat_map(|line| &line.cells);
        for (mark, meaning) in [("*", "beyond noise"), ("?", "too few rows for a verdict")] {
            if cells().any(|cell| cell.mark == mark) {
                heading += &format!(" ({mark} {meaning})");
            }
        }
        heading
    }

    /// Each metric's meaning, once.
    pub fn glossary(&self) -> String {
        let mut entries = Vec::new();
        for Column { title, meaning, .. } in &self.columns {
            let entry = format!("{title}: {meaning}.");
            if !meaning.is_empty() && !entries.contains(&entry) {
                entries.push(entry);
            }
        }
        entries.join(" ")
    }

    /// Each set's name, with how many neighbouring columns it spans.
    pub fn spans(&self) -> Vec<(&str, usize)> {
        let groups = self.columns.chunk_by(|a, b| a.set == b.set);
        groups.filter_map(|group| Some((group[0].set.as_deref()?, group.len()))).collect()
    }
}
