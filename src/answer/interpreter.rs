//! From a model's replies to an [`Answer`]: what they say, how sure they are, and whether to abstain.

use super::{Answer, PreparedPrompt};
use crate::config::Settings;
use crate::data::is_sentence;
use crate::grade::calibration::Calibration;
use crate::grade::{ABSTENTION, Scorer, Style, answers_differ, declines, stance};
use crate::{Error, Result};

pub(crate) const HOW_TO_CALIBRATE: &str = "For one, train with validation rows (kr1 train \
                                           --validation-share 0.2), and keep the run's prompt.";

/// A reply as the model wrote it.
pub(crate) struct Draft {
    pub text: String,
    /// One for each token, the end token included.
    pub log_probs: Vec<f32>,
    pub ending: Ending,
    /// Calibration knows only the trained policy's likeliest replies.
    pub is_trained_greedy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    EndToken,
    Length,
    StopString,
}

pub(crate) struct Interpreter {
    pub style: Style,
    scorer: Scorer,
    answer_tokens: usize,
    calibration: Option<Calibration>,
    /// The least confidence at which the trained policy's answer is given.
    threshold: Option<f64>,
}

impl Interpreter {
    pub(super) fn new(settings: &Settings, calibration: Option<Calibration>) -> Self {
        Self {
            style: settings.prompt.style,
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

    pub fn threshold(&self) -> Option<f64> {
        self.threshold
    }

    /// `own` is the reply to the question alone. Without passages, `draft` is that reply too.
    pub fn answer(&self, prepared: &PreparedPrompt, draft: &Draft, own: Option<&Draft>) -> Answer {
        let is_bare = prepared.passages.is_empty();
        let own = own.or(is_bare.then_some(draft));
        let confidence =
            self.confidence(draft, if is_bare { Calibration::own } else { Calibration::answer });
        let is_withheld = draft.is_trained_greedy
            && self.threshold.is_some_and(|least| confidence.is_none_or(|it| it < least));
        let reply =
            if is_withheld { self.style.demonstration("", ABSTENTION) } else { draft.text.clone() };
        let answer = self.style.answer_in(&reply, &self.scorer);
        let own_answer = own.and_then(|own| self.style.answer_in(&own.text, &self.scorer));
        Answer {
            conflict: self.conflict(&prepared.question, answer.as_deref(), own_answer.as_deref()),
            stance: answer
                .as_deref()
                .and_then(|it| {
                    stance(&prepared.question, &prepared.passages, it, own_answer.as_deref())
                })
                .map(|it| it.stance),
            abstained: answer.as_deref().is_some_and(|it| declines(&prepared.question, it)),
            own_confidence: own.and_then(|own| self.confidence(own, Calibration::own)),
            passages: prepared.passages.clone(),
            passages_cut: prepared.passages_cut,
            answer,
            own_answer,
            confidence,
            reply,
        }
    }

    /// Only an answer has one, and not if it was cut shorter than in validation, where its first
    /// tokens would flatter it.
    fn confidence(&self, draft: &Draft, of: fn(&Calibration, &[f32]) -> f64) -> Option<f64> {
        self.style.answer_in(&draft.text, &self.scorer).filter(|answer| !declines("", answer))?;
        let is_whole =
            draft.ending == Ending::EndToken || draft.log_probs.len() >= self.answer_tokens;
        let calibration = self.calibration.as_ref().filter(|_| draft.is_trained_greedy && is_whole);
        calibration.map(|calibration| of(calibration, &draft.log_probs))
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
}
