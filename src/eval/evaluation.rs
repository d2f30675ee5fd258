use serde::{Deserialize, Serialize};

use super::costs::Costs;
use crate::data::Row;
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
}

impl Evaluation {
    pub(crate) fn new(name: &str, rows: &[Row], systems: Vec<System>) -> Self {
        Self { name: name.to_owned(), rows: rows.to_vec(), systems, changed_settings: Vec::new() }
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
