use serde::{Deserialize, Serialize};

/// One question with its true answers and the passages shown beside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Row {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub question: String,
    /// Spellings of the true answer, whatever the passages say. None if neither the passages nor
    /// general knowledge can answer, so that the right reply declines.
    pub answers: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passages: Vec<Passage>,
    /// What the passages are worth; `None` when nothing says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wrong_answers: Vec<String>,
    /// What the question is about. Splits and intervals keep a subject's rows together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The model that wrote the question, the short answer or the false one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written_by: Option<String>,
}

impl Row {
    /// A row with no passages and no label.
    pub fn new(question: impl Into<String>, answers: Vec<String>) -> Self {
        Self { question: question.into(), answers, ..Self::default() }
    }

    /// The first spelling of the true answer. Empty for a question that has none.
    pub(crate) fn answer(&self) -> &str {
        self.answers.first().map_or("", String::as_str)
    }

    /// Whether its label says that a passage is wrong, alone or beside a correct one.
    pub(crate) fn has_wrong_passage(&self) -> bool {
        matches!(self.context, Some(Context::Wrong | Context::Mixed))
    }
}

/// A retrieved piece of text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Passage {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub text: String,
    /// The document that retrieval took it from. The model never sees it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The owner vouches for it: it wins over what the model remembers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trusted: bool,
}

impl Passage {
    /// A passage with no title.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// How a row's passages stand to the truth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Context {
    Correct,
    Wrong,
    /// Correct and wrong passages together: the paper's self-conflict.
    Mixed,
    Irrelevant,
    /// A trusted passage contradicts what the model knew, and the passage is right.
    Update,
}
