//! From what a model wrote to whether it is right.

pub(crate) mod calibration;
mod contains;
mod lists;
mod reply;
mod score;
mod sentences;
mod stance;
mod style;
#[cfg(test)]
mod tests;
mod text;

use std::ops::Range;

pub(crate) use reply::Generation;
pub use reply::Reply;
pub use score::{Matching, Score, Scorer};
pub use stance::Stance;
pub(crate) use stance::{answers_differ, stance};
pub use style::Style;
pub(crate) use style::{ABSTENTION, abstains};

use self::reply::Gives;
use self::text::Text;
use crate::data::Row;

/// A shorter first sentence, such as "Let me think.", answers nothing.
const LEAST_SENTENCE_TERMS: usize = 5;

/// Finds the answer in a reply, and scores it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Grader {
    pub style: Style,
    pub scorer: Scorer,
}

impl Grader {
    pub fn grade(&self, generation: &Generation, row: &Row) -> Reply {
        let has_form = self.has_form(generation, row);
        let answer = self.style.answer_in(&generation.text, &self.scorer);
        let score = self.scorer.score_row(answer.as_deref().unwrap_or(""), row);
        let is_whole =
            generation.ended || answer.as_deref().is_some_and(|it| self.says_enough(it, row));
        let abstained = !score.correct && answer.as_deref().is_some_and(abstains);
        Reply {
            text: generation.whole_text(),
            well_formed: is_whole && has_form && answer.is_some(),
            correct: score.correct,
            f1: if abstained { 0.0 } else { score.f1 },
            abstained,
            answer,
            log_prob: generation.log_prob,
            searches: generation.searches.as_ref().map(Vec::len),
            ..Reply::default()
        }
    }

    pub fn has_form(&self, generation: &Generation, row: &Row) -> bool {
        self.style.has_form(&generation.text, &row.answers)
    }

    /// Whether a reply that was cut off can be read all the same. A natural one can, once it has
    /// given a known answer or finished a sentence.
    fn says_enough(&self, answer: &str, row: &Row) -> bool {
        let text = Text::new(answer);
        self.style == Style::Natural
            && (contains::gives(answer, row) != Gives::Neither
                || (LEAST_SENTENCE_TERMS..=text.len()).any(|at| text.starts_sentence(at)))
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

/// Where an answer first stands in a text, in bytes.
pub(crate) struct Mention {
    pub answer: Range<usize>,
    /// With its closing marks.
    pub sentence: Range<usize>,
}

pub(crate) fn first_mention(text: &str, answers: &[String]) -> Option<Mention> {
    let text = Text::new(text);
    let mentions = answers.iter().flat_map(|answer| text.find_answer(answer));
    let first = mentions.min_by_key(|span| span.start)?;
    let sentence = text.sentence_around(&first);
    let marks = text.gap_before(sentence.end).split(char::is_whitespace).next().unwrap_or("");
    let sentence = text.bytes_of(&sentence);
    Some(Mention {
        answer: text.bytes_of(&first),
        sentence: sentence.start..sentence.end + marks.len(),
    })
}
