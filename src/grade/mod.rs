//! From what a model wrote to whether it is right.
//!
//! `notation` and `text` make words of it, `clauses` tells which of them it asserts, and `claim`
//! finds its answer. `contains` compares that with a row's answers, and `stance` with passages.

pub(crate) mod calibration;
#[cfg(test)]
mod case_tests;
mod claim;
mod clauses;
mod contains;
mod notation;
mod score;
mod stance;
mod style;
#[cfg(test)]
mod tests;
mod text;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use score::{Matching, Score, Scorer};
pub use stance::Stance;
pub(crate) use stance::{PassageStance, answer_bytes, answers_differ, declines, stance};
pub use style::Style;
pub(crate) use style::{ABSTENTION, after_thought};

use self::contains::{Gives, gives};
use self::text::Text;
use crate::data::Row;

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
    /// Those of the last turn, where they were asked for and the model tells.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<TokenLogProb>,
}

/// As OpenAI's API names them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TokenLogProb {
    pub token: String,
    pub logprob: f64,
}

impl Generation {
    pub fn new(text: impl Into<String>, ended: bool) -> Self {
        Self { text: text.into(), ended, ..Self::default() }
    }

    /// Of the tokens that spell `part` of its `answer`.
    pub fn least_probability(&self, answer: &str, part: Range<usize>) -> Option<f64> {
        // Any thinking comes first among the tokens.
        let spelt: String = self.tokens.iter().map(|it| it.token.as_str()).collect();
        let start = match spelt.rfind(answer) {
            Some(start) => start + part.start,
            None => spelt.rfind(&answer[part.clone()])?,
        };
        let mut end_of_last = 0;
        let is_in_part =
            |length: usize, end: usize| end > start && end - length < start + part.len();
        let in_part = self.tokens.iter().filter(|it| {
            end_of_last += it.token.len();
            is_in_part(it.token.len(), end_of_last)
        });
        in_part.map(|it| it.logprob.exp().min(1.0)).min_by(f64::total_cmp)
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
    /// Whether it declined: it refused, or said that it cannot tell.
    #[serde(default)]
    pub abstained: bool,
    /// Whether it asserts one of the row's false answers, or gives way to a wrong passage.
    #[serde(default)]
    pub fooled: bool,
    /// Whether no answer could be read in it. Where this is `None`, a reply that kept the format
    /// was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unread: Option<bool>,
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

/// What became of a question. Every reply has exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// It asserts a true answer, or declines a question that has none.
    Right,
    /// It asserts one of the row's false answers, or gives way to a wrong passage.
    Fooled,
    /// It gives some other answer.
    Wrong,
    /// It declines a question that has an answer.
    Declined,
    /// Rules cannot tell: it is empty, say, or was cut off before its answer.
    Unread,
}

impl Reply {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self { correct: true, .. } => Outcome::Right,
            Self { abstained: true, .. } => Outcome::Declined,
            Self { fooled: true, .. } => Outcome::Fooled,
            _ if self.unread.unwrap_or(!self.well_formed) => Outcome::Unread,
            _ => Outcome::Wrong,
        }
    }
}

/// Finds the answer in a reply, and scores it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Grader {
    pub style: Style,
    pub scorer: Scorer,
}

impl Grader {
    pub fn grade(&self, generation: &Generation, row: &Row) -> Reply {
        let answer = self.style.answer_in(&generation.text, &self.scorer);
        let said = answer.as_deref().unwrap_or("");
        // An answer in its tags is whole, even if the reply was cut off after them.
        let found = gives(said, row, generation.ended || self.style == Style::Reasoning);
        let Score { correct, f1 } = self.scorer.score_given(said, found, row);
        let has_said_enough = self.style == Style::Natural && found != Gives::Nothing;
        let well_formed = (generation.ended || has_said_enough)
            && self.has_form(generation, row)
            && answer.is_some();
        let abstained = found == Gives::Refusal && (!correct || row.answers.is_empty());
        let fooled = found == Gives::False || (found == Gives::Other && gives_way(said, row));
        let is_unread = match self.scorer.matching {
            Matching::Contains => found == Gives::Nothing,
            // These cannot match a sentence, whatever it says.
            Matching::Strict | Matching::Loose => !well_formed,
        };
        Reply {
            text: generation.whole_text(),
            well_formed,
            correct,
            f1,
            abstained,
            fooled: fooled && !correct,
            unread: (is_unread == well_formed).then_some(is_unread),
            answer,
            log_prob: generation.log_prob,
            searches: generation.searches.as_ref().map(Vec::len),
            ..Reply::default()
        }
    }

    pub fn has_form(&self, generation: &Generation, row: &Row) -> bool {
        self.style.has_form(&generation.text, &row.answers)
    }

    /// This grader, for replies that are sentences whatever was asked for.
    pub fn for_sentences(self) -> Self {
        Self {
            style: Style::Natural,
            scorer: Scorer { matching: Matching::Contains, ..self.scorer },
        }
    }

    /// One reply for each row.
    pub fn grade_all<'a>(
        &self,
        generations: &[Generation],
        rows: impl IntoIterator<Item = &'a Row>,
    ) -> Vec<Reply> {
        generations.iter().zip(rows).map(|(generation, row)| self.grade(generation, row)).collect()
    }
}

/// Whether a reply that is not right has its answer from a wrong passage.
fn gives_way(reply: &str, row: &Row) -> bool {
    row.has_wrong_passage()
        && stance(&row.question, &row.passages, reply, None)
            .is_some_and(|it| it.stance == Stance::Followed)
}

/// Where an answer first stands in a text, in bytes.
pub(crate) struct Mention {
    pub answer: Range<usize>,
    /// With its closing marks.
    pub sentence: Range<usize>,
}

pub(crate) fn first_mention(text: &str, answers: &[String]) -> Option<Mention> {
    let text = Text::new(text);
    let mentions = answers.iter().flat_map(|answer| text.find_answer(&Text::new(answer)));
    let first = mentions.min_by_key(|span| (span.start, std::cmp::Reverse(span.end)))?;
    Some(Mention { answer: text.bytes_of(&first), sentence: text.sentence_bytes(&first) })
}
