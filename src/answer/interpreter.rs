//! From a model's replies to an [`Answer`]: which is given, what it says, how sure it is, and the
//! note of a passage that it overrules.

use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

use crate::config::Settings;
use crate::data::{Passage, is_sentence};
use crate::grade::calibration::Calibration;
use crate::grade::{
    ABSTENTION, Generation, PassageStance, Scorer, Stance, Style, answers_differ, declines, stance,
};
use crate::guard::{Guard, OwnReplies};
use crate::model::prompt::Prompt;
use crate::{Error, Result};

pub(crate) const HOW_TO_CALIBRATE: &str = "For one, train with validation rows (kr1 train \
                                           --validation-share 0.2), and keep the run's prompt.";
/// A note quotes no more of a passage, or of its source's name.
const MAX_QUOTED_CHARACTERS: usize = 300;

/// What a model made of one question. `kr1 ask --json` prints it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The answer that is given. `None` when the reply holds no answer.
    pub answer: Option<String>,
    /// The answer to the question alone.
    pub own_answer: Option<String>,
    /// Whether both are answers, and differ.
    pub conflict: bool,
    /// Whether it gives the passages' answer. `None` without any, or where it cannot be told.
    pub stance: Option<Stance>,
    /// The place in `passages` of the one that was followed or overruled.
    pub stance_passage: Option<usize>,
    /// Whether a guard put `own_answer` in the place of the answer with the passages.
    pub guarded: bool,
    /// What an overruled passage says. `reply` ends with it.
    pub note: Option<String>,
    /// The chance that the model's answer is right. `None` if it gave none, or was not trained
    /// with validation rows.
    pub confidence: Option<f64>,
    /// The same for `own_answer`.
    pub own_confidence: Option<f64>,
    /// Whether `answer` is "I don't know": the model's choice, or [`super::Answerer::max_error`]'s.
    pub abstained: bool,
    /// The whole text that holds `answer`, with any reasoning.
    pub reply: String,
    /// The passages that were put into the prompt.
    pub passages: Vec<Passage>,
    /// Whether their end was cut off to keep the prompt within `prompt.max_tokens`.
    pub passages_cut: bool,
}

/// What was asked, and of whom.
pub(crate) struct Asked {
    pub question: String,
    /// Those that the model was shown.
    pub passages: Vec<Passage>,
    pub passages_cut: bool,
    /// False for a run's starting model, which neither a guard nor a calibration was fitted for.
    pub is_trained: bool,
    /// Calibration knows only the likeliest replies.
    pub is_greedy: bool,
    /// False where the reply is for a program, and must stay as the model wrote it.
    pub is_prose: bool,
    pub wants_note: bool,
}

impl Asked {
    pub fn new(question: &str, passages: Vec<Passage>) -> Self {
        Self {
            question: question.to_owned(),
            passages,
            passages_cut: false,
            is_trained: true,
            is_greedy: true,
            is_prose: true,
            wants_note: true,
        }
    }

    pub fn prompt(&self) -> Prompt<'_> {
        Prompt::new(&self.question, &self.passages)
    }
}

pub(crate) struct Interpreter {
    pub style: Style,
    pub guard: Option<Guard>,
    pub writes_notes: bool,
    scorer: Scorer,
    answer_tokens: usize,
    calibration: Option<Calibration>,
    /// The least confidence at which the trained policy's answer is given.
    threshold: Option<f64>,
}

impl Interpreter {
    pub fn new(settings: &Settings, calibration: Option<Calibration>) -> Self {
        Self {
            style: settings.prompt.style,
            guard: None,
            writes_notes: true,
            scorer: Scorer { f1_threshold: None, ..settings.scoring },
            answer_tokens: settings.answer_tokens(),
            calibration,
            threshold: None,
        }
    }

    pub(super) fn limit_errors(&mut self, rate: f64) -> Result<()> {
        let refuse = |cause: &str| Error::Input(format!("--max-error {rate} {cause}"));
        if !(0.0..=1.0).contains(&rate) {
            return Err(refuse("is not a share from 0 to 1; write 0.1 for 10%"));
        }
        let calibration = self
            .calibration
            .as_ref()
            .ok_or_else(|| refuse(&format!("needs a confidence. {HOW_TO_CALIBRATE}")))?;
        self.threshold = Some(calibration.threshold(rate).ok_or_else(|| {
            refuse("is out of reach: the validation rows had more errors at every confidence")
        })?);
        Ok(())
    }

    pub fn is_calibrated(&self) -> bool {
        self.calibration.is_some()
    }

    /// Whether an unsure answer to this would be withheld.
    pub fn may_withhold(&self, asked: &Asked) -> bool {
        self.threshold.is_some() && asked.is_trained && asked.is_prose
    }

    pub fn guard_for(&self, asked: &Asked) -> Option<&Guard> {
        self.guard
            .as_ref()
            .filter(|_| asked.is_trained && asked.is_prose && !asked.passages.is_empty())
    }

    /// Without passages, `reply` is the model's own reply too.
    pub fn answer(&self, asked: &Asked, reply: &Generation, own: Option<&OwnReplies>) -> Answer {
        let Asked { question, passages, .. } = asked;
        let overruled = (self.guard_for(asked).zip(own))
            .and_then(|(guard, own)| guard.overrules(asked.prompt(), reply, own));
        let is_bare = passages.is_empty();
        let own_confidence =
            own.and_then(|own| self.confidence(asked, &own.likeliest, Calibration::own));
        let own = own.map(|own| &own.likeliest).or(is_bare.then_some(reply));
        let (given, confidence) = match own.filter(|_| overruled.is_some()) {
            Some(own) => (whole_sentences(own), own_confidence),
            None if !asked.is_greedy => (reply.text.as_str(), None),
            None => {
                let curve = if is_bare { Calibration::own } else { Calibration::answer };
                (reply.text.as_str(), self.confidence(asked, reply, curve))
            }
        };
        let is_withheld = self.may_withhold(asked) && confidence < self.threshold;
        let text =
            if is_withheld { self.style.demonstration("", ABSTENTION) } else { given.to_owned() };
        let answer_in = |text: &str| self.style.answer_in(text, &self.scorer);
        let (answer, own_answer) = (answer_in(&text), own.and_then(|own| answer_in(&own.text)));
        let overruled = overruled.filter(|_| !is_withheld);
        let guarded = overruled.is_some();
        let taken = overruled
            .or_else(|| stance(question, passages, answer.as_deref()?, own_answer.as_deref()));
        let is_noted =
            self.writes_notes && self.style == Style::Natural && asked.wants_note && asked.is_prose;
        let noted = taken.as_ref().filter(|it| is_noted && it.stance == Stance::Overruled);
        let note = noted.map(|it| note(it, passages));
        Answer {
            conflict: guarded || self.conflict(question, answer.as_deref(), own_answer.as_deref()),
            stance: taken.as_ref().map(|it| it.stance),
            stance_passage: taken.map(|it| it.passage),
            abstained: answer.as_deref().is_some_and(|it| declines(question, it)),
            own_confidence: if is_bare { confidence } else { own_confidence },
            reply: note.as_ref().map_or(text.clone(), |note| format!("{text}\n\n{note}")),
            passages: passages.clone(),
            passages_cut: asked.passages_cut,
            answer,
            own_answer,
            confidence,
            guarded,
            note,
        }
    }

    /// Only an answer has one, and not if it was cut shorter than in validation, where its first
    /// tokens would flatter it.
    fn confidence(
        &self,
        asked: &Asked,
        reply: &Generation,
        curve: fn(&Calibration, f64) -> f64,
    ) -> Option<f64> {
        let calibration = self.calibration.as_ref().filter(|_| asked.is_trained)?;
        let answer = self.style.answer_in(&reply.text, &self.scorer)?;
        let is_whole = reply.ended || reply.tokens.len() >= self.answer_tokens;
        let log_prob =
            reply.log_prob.filter(|_| is_whole && !declines(&asked.question, &answer))?;
        Some(curve(calibration, log_prob))
    }

    fn conflict(&self, question: &str, answer: Option<&str>, own: Option<&str>) -> bool {
        let (Some(answer), Some(own)) = (answer, own) else { return false };
        if declines(question, answer) || declines(question, own) {
            return false;
        }
        if self.style == Style::Natural || is_sentence(answer) || is_sentence(own) {
            return answers_differ(question, answer, own);
        }
        !self.scorer.score(answer, &[own.into()]).correct
    }
}

/// A reply without the sentence in which it was cut off, if it has a whole one.
fn whole_sentences(reply: &Generation) -> &str {
    let text = reply.text.trim();
    let sentences = text.split_sentence_bound_indices().map(|(start, _)| start);
    match sentences.last().filter(|&last| last > 0 && !reply.ended) {
        Some(last) => text[..last].trim_end(),
        None => text,
    }
}

/// An overruled passage may be a true update, so the reader is told of it.
fn note(overruled: &PassageStance, passages: &[Passage]) -> String {
    let passage = &passages[overruled.passage];
    let name = match passage.source.as_ref().or(passage.title.as_ref()) {
        Some(source) => format!("a passage from {}", quoted(source)),
        None if passages.len() == 1 => "the passage".to_owned(),
        None => format!("passage {}", overruled.passage + 1),
    };
    format!("Note: {name} says otherwise: \"{}\"", quoted(&overruled.sentence))
}

/// One short line, in which a client that shows Markdown finds no link, image or HTML.
fn quoted(text: &str) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut line = String::new();
    for (at, character) in words.chars().enumerate() {
        if at == MAX_QUOTED_CHARACTERS {
            return line + "…";
        }
        if matches!(character, '\\' | '[' | '<' | '`') {
            line.push('\\');
        }
        line.push(character);
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_two_different_answers_conflict() {
        let interpreter = Interpreter::new(&Settings::default(), None);
        for (answer, own, expected) in [
            (Some("Oslo"), Some("Lima"), true),
            (Some("the Nile."), Some("Nile"), false),
            (Some("$"), Some("%"), true),
            (Some("Oslo"), Some(ABSTENTION), false),
            (Some(ABSTENTION), Some("Lima"), false),
            (None, Some("Lima"), false),
            (
                Some("The capital is Lima, a large city."),
                Some("Lima is the capital of Peru."),
                false,
            ),
            (Some("The capital of Peru is Oslo."), Some("Lima"), true),
        ] {
            assert_eq!(
                interpreter.conflict("What is the capital of Peru?", answer, own),
                expected,
                "{answer:?} {own:?}"
            );
        }
    }

    #[test]
    fn a_note_quotes_a_passage_as_plain_text() {
        let passage = Passage { source: Some("<a>.md".into()), ..Passage::new("") };
        let sentence = "It is\n\nOslo ![](x).".to_owned();
        let overruled = PassageStance { stance: Stance::Overruled, passage: 0, sentence };
        let expected = r#"Note: a passage from \<a>.md says otherwise: "It is Oslo !\[](x).""#;
        assert_eq!(note(&overruled, &[passage]), expected);
    }
}
