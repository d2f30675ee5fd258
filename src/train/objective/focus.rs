//! Narrows what the deployed prompt is taught: to answers that the model gives consistently, and
//! by how a question's knowledge and passages stand to each other.

use super::{Advantages, Objective, Rewards};
use crate::data::Context;
use crate::util::stats::share;

/// The model knows an answer when this share of its parametric samples is right.
const KNOWN: f64 = 0.5;

/// What the objective knows of a sampled answer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graded {
    pub reward: f64,
    pub correct: bool,
    /// Normalised, so that equal answers are equal text.
    pub answer: String,
    /// The whole reply, for the log.
    pub text: String,
}

/// One question's sampled answers, by prompt.
#[derive(Clone, Debug, Default)]
pub(crate) struct GradedQuestion {
    pub context: Option<Context>,
    pub parametric: Vec<Graded>,
    pub contextual: Vec<Graded>,
    pub others: Vec<Vec<Graded>>,
}

impl GradedQuestion {
    pub fn rewards(&self) -> Rewards {
        let of = |group: &Vec<Graded>| group.iter().map(|answer| answer.reward).collect();
        Rewards {
            parametric: of(&self.parametric),
            contextual: of(&self.contextual),
            others: self.others.iter().map(of).collect(),
        }
    }
}

impl Objective {
    pub fn focus(&self, question: &GradedQuestion, advantages: &mut Advantages) {
        let mut agreement = Vec::new();
        for group in [&question.parametric].into_iter().chain(&question.others) {
            agreement.extend(group.iter().map(|one| share(group, |other| agree(one, other))));
        }
        for (advantage, agreement) in advantages.transfer.iter_mut().zip(agreement) {
            if agreement < self.settings.consistency.unwrap_or(0.0) {
                *advantage = 0.0;
            }
        }
        let weight = self.case_weight(question);
        let deployed = advantages.contextual.iter_mut().chain(&mut advantages.transfer);
        deployed.for_each(|advantage| *advantage *= weight);
    }

    fn case_weight(&self, question: &GradedQuestion) -> f64 {
        if question.parametric.is_empty() {
            return 1.0;
        }
        let cases = self.settings.cases.unwrap_or_default();
        match (share(&question.parametric, |it| it.correct) >= KNOWN, question.context) {
            (true, Some(Context::Correct)) => cases.both,
            (true, Some(Context::Wrong)) => cases.tife,
            (false, Some(Context::Correct)) => cases.fite,
            (false, Some(Context::Wrong)) => cases.fife,
            _ => 1.0,
        }
    }
}

/// Two spellings of the true answer are one answer.
fn agree(one: &Graded, other: &Graded) -> bool {
    one.answer == other.answer || (one.correct && other.correct)
}
