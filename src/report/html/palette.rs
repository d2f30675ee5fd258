//! One colour for each system, the same in every chart of a report.

use serde::Serialize;

use crate::config::method::{QUERY_ONLY, RAG, UNTOUCHED};

/// How many `--series-N` colours `charts.css` has.
const COLOURS: usize = 10;
/// Each has a colour of its own name.
const FIXED: [&str; 3] = [UNTOUCHED, QUERY_ONLY, RAG];

pub(super) struct Palette(Vec<String>);

/// A system, as the marks that belong to it carry it.
#[derive(Clone, Serialize)]
pub(super) struct Series {
    pub name: String,
    /// What follows `--series-` in the name of its colour.
    colour: String,
}

impl Palette {
    /// The earlier names get the stronger colours.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut seen: Vec<String> = Vec::new();
        for name in names {
            if !FIXED.contains(&name) && !seen.iter().any(|it| it == name) {
                seen.push(name.to_owned());
            }
        }
        Self(seen)
    }

    pub fn series(&self, name: &str) -> Series {
        let at = self.0.iter().position(|seen| seen == name);
        let colour = match at {
            None if FIXED.contains(&name) => name.to_owned(),
            _ => (at.unwrap_or(0) % COLOURS).to_string(),
        };
        Series { name: name.to_owned(), colour }
    }

    pub fn legend<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<Series> {
        names.map(|name| self.series(name)).collect()
    }
}
