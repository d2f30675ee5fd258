//! From sampled answers and their advantages to the sequences that the loss is taken on.

use std::ops::Range;

use kr1_engine::Sequence;

use super::Batch;
use super::answers::SampledAnswer;
use crate::config::method::Cue;
use crate::train::objective::{Advantages, LossInputs, Objective};

/// One turn of an answer, under one term of the objective.
pub(super) struct TrainingSequence<'a> {
    /// The prompt, and any earlier turns.
    pub before: Vec<u32>,
    pub tokens: &'a [u32],
    pub inputs: LossInputs<'a>,
}

impl<'a> TrainingSequence<'a> {
    pub fn parts(&mut self) -> (Sequence<'_>, &mut LossInputs<'a>) {
        (Sequence { prompt: &self.before, answer: self.tokens }, &mut self.inputs)
    }
}

/// Each of this rank's `own` answers under each of its terms, less those with nothing to teach.
/// Sequences with one prompt stay together, so that a micro-batch computes that prompt once.
pub(super) fn to_learn<'a>(
    objective: &Objective,
    batch: &Batch,
    answers: &'a [SampledAnswer],
    own: Range<usize>,
    advantages: &[Advantages],
) -> Vec<TrainingSequence<'a>> {
    let all_tokens = answers.iter().map(|answer| answer.episode.sampled_tokens()).sum();
    let mut by_prompt = Vec::new();
    for answer in &answers[own] {
        let prompts = &batch.tasks[answer.task].question.prompts;
        let advantages = &advantages[answer.task];
        let weight =
            objective.token_weight(answer.episode.sampled_tokens(), answers.len(), all_tokens);
        // Each term is the prompt that the answer is scored under, and its advantage there.
        let mut terms = vec![(answer.cue, advantages.of(answer.cue)[answer.sample])];
        if let Some(&advantage) = answer.transfer.and_then(|at| advantages.transfer.get(at)) {
            terms.push((Cue::Contextual, advantage));
        }
        for (scored_under, advantage) in terms {
            let is_transfer = scored_under != answer.cue;
            let has_kl = !is_transfer && objective.kl_weight() > 0.0;
            if advantage == 0.0 && !has_kl {
                continue;
            }
            for (before, said) in answer.episode.in_context(prompts.of(scored_under)) {
                let inputs = LossInputs {
                    is_transfer,
                    advantage,
                    weight,
                    sampled: &said.log_probs,
                    old: said.log_probs.clone(),
                    reference: Vec::new(),
                };
                let sequence = TrainingSequence { before, tokens: &said.tokens, inputs };
                by_prompt.push(((answer.task, scored_under), sequence));
            }
        }
    }
    by_prompt.sort_by_key(|(prompt, _)| *prompt);
    by_prompt.into_iter().map(|(_, sequence)| sequence).collect()
}
