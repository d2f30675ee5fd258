use serde::{Deserialize, Serialize};

use crate::data::Row;

/// Every reply that some systems gave to one set of questions. All metrics derive from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The set's name in tables.
    pub name: String,
    pub rows: Vec<Row>,
    /// Always holds one [`Role::QueryOnly`] and one [`Role::Rag`] system.
    pub systems: Vec<System>,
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
}

/// What a model wrote for one question, and how it scored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    pub text: String,
    /// The answer found in the text, if there was one.
    pub answer: Option<String>,
    /// Whether the reply kept the format that was asked for.
    pub well_formed: bool,
    pub correct: bool,
    pub f1: f64,
}
