//! What a model wrote, before and after it is graded.

use serde::{Deserialize, Serialize};

/// What a model wrote for one prompt. Only its own text is here, never its prompt's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Generation {
    /// The turn that holds the answer.
    pub text: String,
    /// False when the token limit cut it off.
    pub ended: bool,
    /// Of all its turns, where the model tells.
    pub log_prob: Option<f64>,
    /// The turns before `text`, each of which ended in a search. `None` if it could not search.
    pub searches: Option<Vec<String>>,
    /// A server's content filter stopped it, and `text` is empty.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub filtered: bool,
}

impl Generation {
    pub fn new(text: impl Into<String>, ended: bool) -> Self {
        Self { text: text.into(), ended, ..Self::default() }
    }

    /// Every turn, a line each.
    pub fn whole_text(&self) -> String {
        let turns = self.searches.iter().flatten().chain([&self.text]);
        turns.map(String::as_str).collect::<Vec<_>>().join("\n")
    }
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

/// Which of a row's known answers a reply gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Gives {
    /// A true answer, and no false one.
    True,
    /// One of the row's false answers, whatever else it says.
    False,
    Neither,
}

impl Reply {
    /// False for a reply that broke the format so that nothing can be said of it.
    pub(crate) fn was_read(&self) -> bool {
        self.well_formed || self.correct || self.abstained
    }
}
