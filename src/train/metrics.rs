//! What a step logs, and the warnings that a series of steps may call for.

use kr1_engine::Update;
use serde::Serialize;

use super::objective::{Advantages, Rewards};
use super::rl::{SampledQuestion, Totals};
use crate::util::stats::mean;

/// Steps in a row without any advantage before the user is told.
const FLAT_STEPS: usize = 5;

pub(crate) struct StepLog {
    pub metrics: StepMetrics,
    pub samples: Vec<LoggedSample>,
}

/// A line of `samples.jsonl`.
#[derive(Serialize)]
pub(crate) struct LoggedSample {
    step: usize,
    id: Option<String>,
    question: String,
    group: String,
    text: String,
    reward: f64,
}

impl StepLog {
    pub(super) fn new(
        step: usize,
        questions: &[SampledQuestion],
        advantages: &[Advantages],
    ) -> Self {
        let mut samples = Vec::new();
        for SampledQuestion { row, groups } in questions {
            for (number, group) in groups.iter().enumerate() {
                let name = match number {
                    0 => "parametric".to_owned(),
                    1 => "contextual".to_owned(),
                    _ => format!("other-{}", number - 1),
                };
                samples.extend(group.answers.iter().map(|answer| LoggedSample {
                    step,
                    id: row.id.clone(),
                    question: row.question.clone(),
                    group: name.clone(),
                    text: answer.graded.text.clone(),
                    reward: answer.graded.reward,
                }));
            }
        }
        Self {
            metrics: StepMetrics { step, ..StepMetrics::of_samples(questions, advantages) },
            samples,
        }
    }
}

/// A line of `metrics.jsonl`. Figures that a method does not have are `null`.
#[derive(Debug, Default, Serialize)]
pub(crate) struct StepMetrics {
    pub step: usize,
    pub loss: f64,
    /// The supervised examples' part of the loss, in a step that has rewards too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supervised_loss: Option<f64>,
    pub reward: Option<f64>,
    reward_parametric: Option<f64>,
    reward_contextual: Option<f64>,
    pub kl: Option<f64>,
    pub grad_norm: f64,
    pub learning_rate: f64,
    pub answer_tokens: Option<f64>,
    /// The share of questions whose answers all had an advantage of 0.
    flat_questions: Option<f64>,
    /// The most that the trainer's log-probability of a token differed from the sampler's.
    pub sampler_gap: Option<f64>,
    /// Updates dropped because their gradient was not finite.
    skipped_updates: usize,
    /// On the steps with a check: what the answers to the validation rows are worth.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<f64>,
    pub seconds: f64,
}

impl StepMetrics {
    fn of_samples(questions: &[SampledQuestion], advantages: &[Advantages]) -> Self {
        let rewards: Vec<Rewards> = questions.iter().map(SampledQuestion::rewards).collect();
        let answers = questions.iter().flat_map(SampledQuestion::answers);
        let answer_lengths = answers.map(|answer| answer.episode.sampled_tokens());
        let parametric = rewards.iter().flat_map(|question| question.parametric.iter().copied());
        let contextual = rewards.iter().flat_map(|question| question.contextual.iter().copied());
        let is_flat = |it: &Advantages| it.groups().flatten().all(|&advantage| advantage == 0.0);
        let present = |mean: f64| mean.is_finite().then_some(mean);
        Self {
            reward: present(mean(rewards.iter().flat_map(Rewards::groups).flatten().copied())),
            reward_parametric: present(mean(parametric)),
            reward_contextual: present(mean(contextual)),
            answer_tokens: present(mean(answer_lengths.map(|tokens| tokens as f64))),
            flat_questions: present(mean(advantages.iter().map(|it| f64::from(is_flat(it))))),
            ..Self::default()
        }
    }

    /// Counts one of a step's `updates` towards their means, with what each learner had to say.
    pub(super) fn add_update(
        &mut self,
        reinforced: Option<Totals>,
        supervised_loss: Option<f64>,
        update: &Update,
        updates: usize,
    ) {
        let add = |mean: &mut Option<f64>, value: Option<f64>| {
            if let Some(value) = value {
                *mean.get_or_insert(0.0) += value / updates as f64;
            }
        };
        self.loss += supervised_loss.unwrap_or(0.0) / updates as f64;
        if let Some(Totals { loss, kl, sampler_gap }) = reinforced {
            self.loss += loss / updates as f64;
            self.sampler_gap.get_or_insert(sampler_gap);
            add(&mut self.kl, kl);
            add(&mut self.supervised_loss, supervised_loss);
        }
        self.grad_norm += update.gradient_norm / updates as f64;
        self.skipped_updates += usize::from(!update.applied);
    }

    pub(super) fn status(&self) -> String {
        self.reward
            .map_or_else(|| format!("(loss {:.3})", self.loss), |it| format!("(reward {it:.2})"))
    }
}

/// Watches for training that is not going anywhere.
pub(super) struct StallWatch {
    flat_steps: usize,
    may_abstain: bool,
}

impl StallWatch {
    pub fn new(may_abstain: bool) -> Self {
        Self { flat_steps: 0, may_abstain }
    }

    pub fn warning(&mut self, metrics: &StepMetrics) -> Option<String> {
        self.flat_steps = if metrics.flat_questions == Some(1.0) { self.flat_steps + 1 } else { 0 };
        if metrics.skipped_updates > 0 {
            return Some(format!(
                "warning: step {}'s gradient was not finite and was not applied; if this repeats, \
                 lower the learning rate",
                metrics.step
            ));
        }
        let cause = match metrics.reward {
            Some(0.0) if self.may_abstain => {
                "the model always abstains: lower --wrong-cost, or train it without one first"
            }
            Some(..=0.0) => {
                "no reply earns a reward: the model may always follow wrong passages, which only \
                 the transfer term of kr1 cures; it may not keep the format (set warmup.when = \
                 \"always\"), its replies may be cut off (sampling.max_tokens), or the gold answers \
                 may be too long to match (--f1-threshold)"
            }
            _ => {
                "all replies to a question earn the same: the questions may be too easy or too hard, \
                 or the sampling too narrow (sampling.temperature, top_k, top_p)"
            }
        };
        (self.flat_steps == FLAT_STEPS).then(|| {
            format!("warning: {FLAT_STEPS} steps in a row taught nothing, because {cause}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fifth_step_without_an_advantage_names_the_likely_cause() {
        for (reward, may_abstain, cause) in [
            (0.35, false, "earn the same"),
            (0.0, false, "keep the format"),
            (0.0, true, "always abstains"),
        ] {
            let flat = StepMetrics {
                reward: Some(reward),
                flat_questions: Some(1.0),
                ..StepMetrics::default()
            };
            let mut watch = StallWatch::new(may_abstain);
            let warnings: Vec<_> =
                (1..9).filter_map(|step| Some((step, watch.warning(&flat)?))).collect();
            assert!(matches!(&warnings[..], [(5, text)] if text.contains(cause)), "{warnings:?}");
        }
    }
}
