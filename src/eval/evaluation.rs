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
    /// What a rival's tuning chose, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuned: Option<String>,
}

impl System {
    pub(crate) fn new(name: &str, role: Role, replies: Vec<Reply>) -> Self {
        Self { name: name.to_owned(), role, runs: vec![replies], tuned: None }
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

/// What a model wrote for one question, and how it scored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    pub text: String,
    /// The answer found in the text, if there was one.
    pub answer: Option<String>,
    /// Whether the reply kept the format that was asked for.
    pub well_formed: bool,
    pub correct: bool,
    pub f1: f64,
    /// Whether it said that it does not know.
    #[serde(default)]
    pub abstained: bool,
    /// Of the whole reply, where the model tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_prob: Option<f64>,
    /// The chance that it is right, from a calibrated run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    /// A calibrated run's reply to the question alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own: Option<Box<Reply>>,
    /// How often it searched, if it could.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub searches: Option<usize>,
}
