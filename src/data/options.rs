use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

/// How a data file becomes rows: the `[data]` table of a config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ReadOptions {
    pub context: ContextChoice,
    /// Seeds the draw of contexts and the order of mixed passages.
    pub seed: u64,
    /// Keeps each row's best passages by BM25; `None` keeps all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_passages: Option<NonZeroUsize>,
    /// Reports a row with a missing or malformed field and goes on, instead of stopping.
    pub skip_bad_rows: bool,
    /// The file's own name for each part of a row. Dots reach into nested fields, and commas
    /// join several columns of answers or passages.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<Column, String>,
}

/// Which passages to show with each question.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ContextChoice {
    /// Passages that give the true answer.
    Correct,
    /// Passages that give a false answer.
    Wrong,
    /// Correct and wrong passages together, in random order.
    Mixed,
    /// Passages that do not answer the question.
    Irrelevant,
    /// Correct or wrong at 1:1 where a row offers both; any other row as it is.
    #[default]
    Half,
}

/// A part of a row that a file may call by another name.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Column {
    Id,
    Question,
    #[value(alias = "answer")]
    Answers,
    #[value(alias = "passage")]
    Passages,
    /// The title of a row's one passage.
    Title,
    /// What the passages are worth: correct, wrong, mixed or irrelevant.
    Label,
    WrongAnswers,
    Subject,
}

impl Column {
    /// The names that need no flag, the preferred one first.
    pub(super) fn usual_names(self) -> &'static [&'static str] {
        match self {
            Self::Id => &["id", "_id", "query_id", "question_id", "qid"],
            Self::Question => &["question", "query"],
            Self::Answers => &[
                "answers",
                "golden_answers",
                "gold_answers",
                "gold_answer",
                "correct_answer",
                "answer",
                "ground_truth",
            ],
            Self::Passages => &[
                "passages",
                "passage",
                "contexts",
                "ctxs",
                "documents",
                "document",
                "paragraphs",
                "context",
                "metadata.context",
            ],
            Self::Title => &["title"],
            Self::Label => &["label"],
            Self::WrongAnswers => &["wrong_answers", "wrong_answer"],
            Self::Subject => &["subject"],
        }
    }

    /// The name in `--column NAME=...`.
    pub(crate) fn name(self) -> &'static str {
        self.usual_names()[0]
    }
}
