//! One step of reinforcement learning.
//!
//! Each rank samples and learns from its share of the answers, but is told them all. So rewards,
//! advantages and the loss's normaliser are those of the whole step.

mod answers;
mod sequences;

use answers::SampledAnswer;
use kr1_engine::{AdamW, Model, Policy, Sequence};
use sequences::TrainingSequence;

use super::grade::Grade;
use super::metrics::{LoggedSample, StepLog, StepMetrics};
use super::question::Question;
use crate::config::Settings;
use crate::model::rollout::Rollout;
use crate::train::objective::{Advantages, Graded, GradedQuestion, LossInputs, Objective, Rewards};
use crate::{Error, Result};

/// A user's own change to one question's advantages, given its rewards.
pub(crate) type AdvantageFunction = dyn Fn(&Rewards, &mut Advantages) + Send + Sync;

/// A question of a step, under one context.
pub(crate) struct Task<'a> {
    /// Keys its samples. A question's two contexts share it, and so their parametric answers.
    pub slot: usize,
    pub question: &'a Question,
}

/// What one step is given.
pub(crate) struct Batch<'a> {
    pub step: usize,
    pub tasks: Vec<Task<'a>>,
    pub adamw: AdamW,
}

pub(crate) struct Reinforce<'a> {
    pub settings: &'a Settings,
    pub rollout: &'a dyn Rollout,
    pub stop_tokens: &'a [u32],
    pub advantage: Option<&'a AdvantageFunction>,
}

/// One pass over a step's sequences, summed over the ranks.
#[derive(Default)]
struct Totals {
    loss: f64,
    kl: f64,
    /// The most that the trainer's log-probability of a token differs from the sampler's.
    sampler_gap: f64,
}

impl Reinforce<'_> {
    pub fn step(
        &self,
        model: &mut Model,
        batch: &Batch,
        grader: &mut dyn Grade,
    ) -> Result<StepLog> {
        let objective = Objective::new(self.settings);

        // Roll out.
        let answers = answers::roll_out(self, model, batch)?;

        // Grade.
        let mut grades = Vec::new();
        for answer in &answers {
            grades.push(grader.grade(&batch.tasks[answer.task].question.row, &answer.episode)?);
        }
        let questions = answers::by_question(batch, &answers, &grades);
        let rewards: Vec<Rewards> = questions.iter().map(GradedQuestion::rewards).collect();

        // Advantages.
        let advantages = self.advantages(&objective, &questions, &rewards)?;
        let own = model.ranks().share(answers.len());
        let mut sequences = sequences::to_learn(&objective, batch, &answers, own, &advantages);
        if objective.kl_weight() > 0.0 {
            self.score_under_reference(model, &mut sequences)?;
        }

        // Loss and update.
        let lengths = answers.iter().map(|answer| answer.episode.sampled_tokens());
        let mut metrics = StepMetrics::of_samples(lengths, &rewards, &advantages);
        let updates = self.settings.train.updates;
        for update in 0..updates {
            let totals = self.backward(model, &objective, &mut sequences, update == 0)?;
            metrics.add_update(totals.loss, &model.update(&batch.adamw)?, updates);
            metrics.sampler_gap.get_or_insert(totals.sampler_gap);
            if objective.kl_weight() > 0.0 {
                *metrics.kl.get_or_insert(0.0) += totals.kl / updates as f64;
            }
        }

        // Log.
        let logged = |(answer, grade): (&SampledAnswer, Graded)| {
            let row = &batch.tasks[answer.task].question.row;
            LoggedSample::new(batch.step, row, answer.cue, grade)
        };
        Ok(StepLog { metrics, samples: answers.iter().zip(grades).map(logged).collect() })
    }

    fn advantages(
        &self,
        objective: &Objective,
        questions: &[GradedQuestion],
        rewards: &[Rewards],
    ) -> Result<Vec<Advantages>> {
        let mut all = objective.advantages(rewards);
        for ((question, rewards), advantages) in questions.iter().zip(rewards).zip(&mut all) {
            objective.focus(question, advantages);
            let lengths = |it: &Advantages| it.groups().map(Vec::len).collect::<Vec<_>>();
            let before = lengths(advantages);
            if let Some(change) = self.advantage {
                change(rewards, advantages);
            }
            let mut numbers = rewards.groups().chain(advantages.groups()).flatten();
            if lengths(advantages) != before || numbers.any(|number| !number.is_finite()) {
                let rule = "a reward or advantage function must give one finite number an answer";
                return Err(Error::Input(rule.to_owned()));
            }
        }
        Ok(all)
    }

    /// The transfer term has no KL, so its sequences are left out.
    fn score_under_reference(&self, model: &mut Model, all: &mut [TrainingSequence]) -> Result<()> {
        let with_kl = all.iter_mut().filter(|it| !it.inputs.is_transfer);
        let (sequences, inputs): (Vec<Sequence>, Vec<_>) =
            with_kl.map(TrainingSequence::parts).unzip();
        let scores = model.score(&sequences, self.temperature(), Policy::Reference)?;
        for (inputs, scores) in inputs.into_iter().zip(scores) {
            inputs.reference = scores;
        }
        Ok(())
    }

    /// Adds the loss's gradient to the model's.
    fn backward(
        &self,
        model: &mut Model,
        objective: &Objective,
        all: &mut [TrainingSequence],
        is_first_update: bool,
    ) -> Result<Totals> {
        let (sequences, mut inputs): (Vec<Sequence>, Vec<&mut LossInputs>) =
            all.iter_mut().map(TrainingSequence::parts).unzip();
        let mut own = Totals::default();
        model.learn(&sequences, self.temperature(), &mut |index, log_probs| {
            let inputs = &mut *inputs[index];
            if !inputs.is_transfer {
                for (now, sampled) in log_probs.iter().zip(inputs.sampled) {
                    own.sampler_gap = own.sampler_gap.max(f64::from((now - sampled).abs()));
                }
            } else if is_first_update {
                // It was sampled under another prompt, so this is its first score under this one.
                inputs.old = log_probs.to_vec();
            }
            let loss = objective.loss(inputs, log_probs);
            own.loss += loss.value;
            own.kl += loss.kl;
            loss.gradient
        })?;
        let ranks = model.ranks();
        Ok(Totals {
            loss: ranks.reduce(own.loss, |a, b| a + b)?,
            kl: ranks.reduce(own.kl, |a, b| a + b)?,
            sampler_gap: ranks.reduce(own.sampler_gap, f64::max)?,
        })
    }

    fn temperature(&self) -> f32 {
        self.settings.sampling.temperature as f32
    }
}

#[cfg(test)]
mod tests;
