//! Finds the parts of a row among a record's fields.

use std::collections::BTreeMap;

use super::Column;
use super::field::{Fault, Field, Parsed, answers_in};
use super::file::RawRecord;
use super::wording::{excerpt, listed};

/// Fields with more spellings of the true answer.
pub(super) const ALIASES: [&str; 2] = ["answer_aliases", "aliases"];

/// Fields that may hold the truth, where `answer` is a model's reply.
const RIVAL_ANSWERS: [&str; 6] = [
    "ground_truth",
    "ground_truths",
    "reference_answer",
    "expected_answer",
    "expected_output",
    "true_answer",
];

/// A record seen through the user's column names.
pub(super) struct Record<'a> {
    raw: &'a RawRecord<'a>,
    columns: &'a BTreeMap<Column, String>,
}

impl<'a> Record<'a> {
    pub fn new(raw: &'a RawRecord<'a>, columns: &'a BTreeMap<Column, String>) -> Self {
        Self { raw, columns }
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.raw.names()
    }

    /// The field of this name, or at this dotted path.
    pub fn get(&self, name: &str) -> Field<'a> {
        self.raw.get(name)
    }

    pub fn is_renamed(&self, column: Column) -> bool {
        self.columns.contains_key(&column)
    }

    /// The fields that the user named for a column; otherwise the first of `names` that exists.
    pub fn find(&self, column: Column, names: &[&str]) -> Vec<Field<'a>> {
        let Some(name) = self.columns.get(&column) else {
            let mut fields = names.iter().map(|name| self.get(name));
            return fields.find(Field::exists).into_iter().collect();
        };
        match self.get(name) {
            whole if whole.exists() => vec![whole],
            _ => name.split(',').map(|part| self.get(part.trim())).collect(),
        }
    }

    /// As `find`, for a column of one text that a row may lack.
    pub fn optional_text(&self, column: Column, names: &[&str]) -> Parsed<Option<String>> {
        self.find(column, names).first().map_or(Ok(None), Field::text)
    }

    /// As `find`, for a column that every row needs.
    pub fn require(&self, column: Column, names: &[&str]) -> Parsed<Vec<Field<'a>>> {
        let fields = self.find(column, names);
        if fields.iter().any(Field::exists) {
            return Ok(fields);
        }
        let wanted = self.columns.get(&column).map_or(names[0], String::as_str);
        Err(self.missing(wanted, Some(column)))
    }

    /// Whether the record says in so many words that it has no answer: `"answers": []`. A blank
    /// cell, a null or an empty list under another name is an answer that went missing.
    pub fn is_unanswerable(&self) -> bool {
        let answers = self.get("answers");
        let is_empty_list = answers.value().as_array().is_some_and(Vec::is_empty);
        is_empty_list && !self.is_renamed(Column::Answers)
    }

    /// Evaluation logs keep a model's reply in `answer` and the truth in `ground_truth`; other
    /// files do the opposite. `remedy` says how to choose, given the rival's name.
    pub fn refuse_rival_answers(&self, remedy: impl Fn(&str) -> String) -> Parsed<()> {
        let taken = self.find(Column::Answers, Column::Answers.usual_names());
        if self.is_renamed(Column::Answers) || taken.iter().all(|field| field.name != "answer") {
            return Ok(());
        }
        for rival in RIVAL_ANSWERS.map(|name| self.get(name)) {
            let answers = answers_in(std::slice::from_ref(&rival))?;
            if !rival.value().is_null() && answers != answers_in(&taken)? {
                return Err(rival.fault(format!("differs from `answer`; {}", remedy(&rival.name))));
            }
        }
        Ok(())
    }

    /// A missing field, with the fields that are there and the flag that would name one of them.
    pub fn missing(&self, wanted: &str, column: Option<Column>) -> Fault {
        let mut problem = format!("is missing; the row has {}", listed(self.names()));
        let holds_rows = |name: &&str| self.get(name).value()[0].get(wanted).is_some();
        if let Some(name) = self.names().find(holds_rows) {
            problem +=
                &format!(". The rows seem to be inside `{}`: save that list alone", excerpt(name));
        } else if let Some(column) = column {
            let likeness = |name: &&str| strsim::normalized_damerau_levenshtein(wanted, name);
            let nearest = self.names().filter(|name| likeness(name) >= 0.6);
            let nearest = nearest.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            let (column, name) = (column.name(), nearest.unwrap_or("NAME"));
            problem += &format!(". If one of these is meant, add --column {column}={name}");
        }
        Fault { field: wanted.to_owned(), problem }
    }
}
