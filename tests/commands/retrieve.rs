//! Indexing, searching, and rows that get their passages by retrieval.

mod corpora;
mod dense;
mod facts;
mod faithful;
mod folders;
mod formats;
mod rows;
mod server;
mod trust;
mod writers;

use std::fs;
use std::path::Path;

use kr1::retrieve::Retriever;
use kr1::settings::RetrievalSettings;
use serde_json::{Value, json};

use crate::support::{Outcome, Project};

const PASSAGES: [(&str, &str); 3] = [
    ("Peru", "Its capital is Lima."),
    ("Bees", "Workers gather nectar, and make honey."),
    ("Tides", "The Moon pulls the oceans."),
];

fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

/// A project with `PASSAGES` in `corpus.jsonl`.
fn with_corpus() -> Project {
    let project = Project::new();
    let records = PASSAGES.map(|(title, text)| json!({"id": title, "title": title, "text": text}));
    project.write("corpus.jsonl", &lines(records));
    project
}

/// The passages of `corpus`, and the notes on what was skipped.
fn indexed(project: &Project, corpus: &str) -> (Vec<Value>, String) {
    let _ = fs::remove_dir_all(project.path("index"));
    let notes = project.ok(&format!("index {corpus} --out index")).notes;
    (project.lines("index/build-1/passages.jsonl"), notes)
}

fn text(passage: &Value) -> &str {
    passage["text"].as_str().unwrap()
}

fn retriever(index: impl AsRef<Path>) -> Retriever {
    let mut settings = RetrievalSettings::default();
    settings.index = Some(index.as_ref().display().to_string());
    Retriever::open(&settings).unwrap().unwrap()
}

/// One key of each object in an array.
fn each<'a>(array: &'a Value, key: &str) -> Vec<&'a str> {
    array.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}
