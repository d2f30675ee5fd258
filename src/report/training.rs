//! What a report knows of the runs behind its results.

use serde_json::Value;

use super::table::{Cell, Line, Table};

/// The course of one training run.
#[derive(Clone, Debug)]
pub(crate) struct TrainingCurve {
    /// The name of the training data.
    pub set: String,
    pub method: String,
    /// The lines of `metrics.jsonl`.
    pub steps: Vec<Value>,
    /// Its steps, its rate and the like, each with its name. Every run has the same names.
    pub facts: Vec<(&'static str, String)>,
}

/// The runs that share a key, in the order that they came.
pub(super) fn grouped<'a>(
    curves: impl IntoIterator<Item = &'a TrainingCurve>,
    key: impl Fn(&TrainingCurve) -> &str,
) -> Vec<Vec<&'a TrainingCurve>> {
    let mut groups: Vec<Vec<&TrainingCurve>> = Vec::new();
    for curve in curves {
        match groups.iter_mut().find(|group| key(group[0]) == key(curve)) {
            Some(group) => group.push(curve),
            None => groups.push(vec![curve]),
        }
    }
    groups
}

impl Table {
    /// A line for each method of one or more runs on the same data.
    pub fn training(runs: &[&TrainingCurve]) -> Self {
        let titles: Vec<&str> = runs[0].facts.iter().map(|&(name, _)| name).collect();
        let line = |seeds: Vec<&TrainingCurve>| {
            let cell = |at: usize| {
                let values: Vec<&str> = seeds.iter().map(|run| run.facts[at].1.as_str()).collect();
                let are_alike = values.iter().all(|value| *value == values[0]);
                Cell::words(if are_alike { values[0].to_owned() } else { values.join(", ") })
            };
            Line::new(&seeds[0].method, (0..titles.len()).map(cell))
        };
        let methods = grouped(runs.iter().copied(), |run| &run.method);
        Self::new(&format!("Training on {}", runs[0].set), &titles, methods.into_iter().map(line))
    }
}
