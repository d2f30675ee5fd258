//! A record as its file holds it: where it stands, and its fields under forgiving names.

use std::fmt;
use std::path::Path;

use serde_json::{Map, Value};

use crate::data::field::{Field, field_key};
use crate::data::wording::excerpt;
use crate::{Error, Result};

/// Where a record stands in its file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Line(usize),
    /// An array may be all on one line.
    Item {
        line: usize,
        row: usize,
    },
    Row(usize),
    SheetRow {
        sheet: usize,
        row: usize,
    },
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Item { line, row } => write!(f, "line {line} (row {row})"),
            Self::Row(row) => write!(f, "row {row}"),
            Self::SheetRow { sheet, row } => write!(f, "sheet {sheet}, row {row}"),
        }
    }
}

impl Place {
    pub(super) fn error(self, path: &Path, problem: impl fmt::Display) -> Error {
        Error::Input(format!("{}, {self}: {problem}", path.display()))
    }
}

/// One object of a JSON file, or one row of a table.
pub(crate) struct RawRecord<'a> {
    path: &'a Path,
    pub place: Place,
    /// Under their [`field_key`]s.
    fields: Map<String, Value>,
    is_from_table: bool,
}

impl<'a> RawRecord<'a> {
    pub(super) fn new(
        path: &'a Path,
        place: Place,
        named: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<Self> {
        let mut fields = Map::new();
        for (name, value) in named {
            let key = field_key(&name);
            if !key.is_empty() && fields.insert(key, value).is_some() {
                let problem = format!("two fields are named `{}`; rename one", excerpt(&name));
                return Err(place.error(path, problem));
            }
        }
        Ok(Self { path, place, fields, is_from_table: false })
    }

    pub(super) fn in_table(self) -> Self {
        Self { is_from_table: true, ..self }
    }

    /// The names of the fields, in lower case with underscores.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// The first of these fields that holds anything, as trimmed text. A list is joined by
    /// spaces, and dots in a name reach into nested fields.
    pub fn text(&self, names: &[&str]) -> Result<Option<String>> {
        let text = names.iter().find_map(|name| self.get(name).joined_text().transpose());
        text.transpose().map_err(|fault| self.error(fault))
    }

    /// Whether a field that is a switch is on.
    pub fn is_true(&self, name: &str) -> Result<bool> {
        self.get(name).is_true().map_err(|fault| self.error(fault))
    }

    /// An input error that names this record's file and place.
    pub fn error(&self, problem: impl fmt::Display) -> Error {
        self.place.error(self.path, problem)
    }

    /// The field of this name, or at this dotted path.
    pub(in crate::data) fn get(&self, name: &str) -> Field<'_> {
        let top = |name| Field::new(name, self.fields.get(&field_key(name)), self.is_from_table);
        let whole = top(name);
        match name.split_once('.') {
            Some((first, rest)) if !whole.exists() => {
                rest.split('.').fold(top(first), |field, key| field.reach(key))
            }
            _ => whole,
        }
    }
}
