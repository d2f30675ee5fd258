//! The record of an evaluation: rows, systems and graded replies.

use serde::{Deserialize, Serialize};

use super::costs::Costs;
use super::knowledge::known_answers;
use super::metrics::RowClass;
use crate::data::Row;
use crate::data::split::shares_fact;
use crate::grade::Reply;

/// Every reply that some systems gave to one set of questions. All metrics derive from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The set's name in tables.
    pub name: String,
    pub rows: Vec<Row>,
    /// Always holds one [`Role::QueryOnly`] and one [`Role::Rag`] system.
    pub systems: Vec<System>,
    /// For a run: the settings that were not its own, each as `key = value`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) changed_settings: Vec<String>,
    #[serde(default)]
    pub(crate) trained_on: TrainedOn,
}

/// The rows of a test file that share a fact with a run's training rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrainedOn {
    /// How many were left out.
    pub left_out: usize,
    /// The file had no others. Its rows were measured all the same, and give no verdict.
    pub all: bool,
}

impl TrainedOn {
    /// The test rows to measure, and what became of the others.
    pub(crate) fn leave_out(test: &[Row], trained: &[Row]) -> (Vec<Row>, Self) {
        let rows = test.iter().zip(shares_fact(trained, test));
        let new: Vec<Row> =
            rows.filter(|(_, is_seen)| !is_seen).map(|(row, _)| row.clone()).collect();
        if new.is_empty() {
            return (test.to_vec(), Self { left_out: 0, all: true });
        }
        let left_out = test.len() - new.len();
        (new, Self { left_out, all: false })
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self { left_out: self.left_out + other.left_out, all: self.all || other.all }
    }
}

impl Evaluation {
    pub(crate) fn new(name: &str, rows: &[Row], systems: Vec<System>) -> Self {
        Self {
            name: name.to_owned(),
            rows: rows.to_vec(),
            systems,
            changed_settings: Vec::new(),
            trained_on: TrainedOn::default(),
        }
    }

    /// The first seed's replies of the first system with this role.
    pub(crate) fn replies_of(&self, role: Role) -> &[Reply] {
        let system = self.systems.iter().find(|system| system.role == role);
        system.and_then(|system| system.runs.first()).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn row_classes(&self) -> Vec<RowClass> {
        let known = known_answers(&self.rows, self.replies_of(Role::QueryOnly));
        let with_passages = self.replies_of(Role::Rag);
        let class = |(at, row): (usize, &Row)| RowClass {
            knew: known.get(at) == Some(&true),
            rag_right: with_passages.get(at).is_some_and(|reply| reply.correct),
            context: row.context,
            answerable: !row.answers.is_empty(),
        };
        self.rows.iter().enumerate().map(class).collect()
    }
}

/// One way of answering: a model with a kind of prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct System {
    /// `query-only`, `rag`, or a method's name.
    pub name: String,
    pub role: Role,
    /// One run per seed, each with a reply per row. An untrained system has one run.
    pub runs: Vec<Vec<Reply>>,
    /// What tuning on validation rows chose, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuned: Option<String>,
    /// Whether it replied in sentences where it was not asked to, and was graded by `contains`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_as_sentences: bool,
    /// For a trained system: what training changed outside these questions, with its first seed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) costs: Option<Costs>,
    /// The questions on which a server's content filter stopped it. Those replies are unread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) filtered: Vec<String>,
}

impl System {
    pub(crate) fn new(name: &str, role: Role, replies: Vec<Reply>) -> Self {
        Self {
            name: name.to_owned(),
            role,
            runs: vec![replies],
            tuned: None,
            read_as_sentences: false,
            costs: None,
            filtered: Vec::new(),
        }
    }
}

/// The part that a system plays in the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Role {
    /// The starting model without passages. What it gets right is what the model "knew".
    QueryOnly,
    /// The starting model with passages: the figure to beat.
    Rag,
    /// Another untrained baseline: chain of thought, or the model before its warm-up.
    Baseline,
    Trained,
    /// A way to resist wrong passages without training, tuned on validation rows.
    Rival,
}
