//! The prompts that one question is asked under.

use serde::{Deserialize, Serialize};

/// Which of a question's prompts an answer is sampled from, or scored under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", rename_all = "kebab-case")]
pub(crate) enum Cue {
    /// The question alone.
    Parametric,
    /// The passages and the question: the prompt that will be deployed.
    Contextual,
    /// One of the question's other prompts, counted from 0.
    Other(usize),
}

impl Cue {
    /// Keys its random numbers.
    pub fn number(self) -> u64 {
        match self {
            Self::Parametric => 0,
            Self::Contextual => 1,
            Self::Other(at) => 2 + at as u64,
        }
    }
}

impl From<Cue> for String {
    fn from(cue: Cue) -> Self {
        match cue {
            Cue::Parametric => "parametric".to_owned(),
            Cue::Contextual => "contextual".to_owned(),
            Cue::Other(at) => format!("other-{}", at + 1),
        }
    }
}
