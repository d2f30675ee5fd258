//! One step of reinforcement learning: sample, reward, advantage, gradient, update.
//!
//! Each rank samples and learns from its share of the answers, but is told them all. So rewards,
//! advantages and the loss's normaliser are those of the whole step.

use std::ops::Range;

use kr1_engine::{AdamW, Completion, Model, Policy, Request, Sampling, Sequence};
use rand::RngExt;

use super::metrics::StepMetrics;
use crate::method::Cue;
use crate::objective::{Advantages, Lesson, Objective, Rewards, Terms, mean};
use crate::prompt::Prompts;
use crate::{Error, Result, Settings, random};

/// Changes one question's advantages, given its rewards.
pub(crate) type AdvantageFunction = dyn Fn(&Rewards, &mut Advantages) + Send + Sync;

/// A sampled answer.
pub(crate) struct Answer {
    /// Its question's place in the batch.
    pub question: usize,
    pub cue: Cue,
    /// Its place in its group.
    sample: usize,
    pub completion: Completion,
}

pub(crate) struct Reinforce<'a> {
    settings: &'a Settings,
    objective: Objective,
    pub sampling: Sampling,
    pub advantage: Option<&'a AdvantageFunction>,
}

impl<'a> Reinforce<'a> {
    pub fn new(settings: &'a Settings, terms: Terms, stop_tokens: &[u32]) -> Self {
        let mut sampling = settings.engine_sampling();
        sampling.stop_tokens = stop_tokens.to_vec();
        let objective = Objective { terms, settings: settings.objective };
        Self { settings, objective, sampling, advantage: None }
    }

    pub fn step(
        &self,
        model: &mut Model,
        (step, batch): (usize, &[&Prompts]),
        adamw: &AdamW,
        reward: &mut dyn FnMut(&Answer) -> Result<f64>,
    ) -> Result<StepMetrics> {
        let answers = self.sample(model, step, batch)?;
        let mut rewards = vec![Rewards::default(); batch.len()];
        for answer in &answers {
            let question = &mut rewards[answer.question];
            match answer.cue {
                Cue::Parametric => question.parametric.push(reward(answer)?),
                Cue::Contextual => question.contextual.push(reward(answer)?),
            }
        }
        let advantages = self.advantages(&rewards)?;
        let ranks = model.ranks().clone();
        let own = ranks.share(answers.len());
        let (sequences, mut lessons) = self.lessons(batch, (&answers, own), &advantages);
        self.score_under_reference(model, &sequences, &mut lessons)?;

        let mut metrics = StepMetrics::of_samples(&answers, &rewards, &advantages);
        let updates = self.settings.train.updates;
        let (mut kl, mut gap) = (0.0, 0.0f32);
        for update in 0..updates {
            let mut loss = 0.0;
            model.learn(&sequences, self.sampling.temperature, &mut |index, log_probs| {
                let lesson = &mut lessons[index];
                if update == 0 && lesson.is_transfer {
                    lesson.old = log_probs.to_vec();
                } else if update == 0 {
                    gap = log_probs
                        .iter()
                        .zip(lesson.sampled)
                        .fold(gap, |gap, (a, b)| gap.max((a - b).abs()));
                }
                let part = self.objective.loss(lesson, log_probs);
                loss += part.value;
                kl += part.kl;
                part.gradient
            })?;
            let loss = ranks.reduce(loss, |a, b| a + b)?;
            metrics.add_update(loss, &model.update(adamw)?, updates);
        }
        let kl = ranks.reduce(kl, |a, b| a + b)?;
        metrics.kl = (self.objective.kl_weight() > 0.0).then_some(kl / updates as f64);
        metrics.sampler_gap = Some(ranks.reduce(f64::from(gap), f64::max)?);
        Ok(metrics)
    }

    fn sample(&self, model: &mut Model, step: usize, batch: &[&Prompts]) -> Result<Vec<Answer>> {
        let (parametric, contextual) =
            (self.settings.sampling.parametric, self.settings.sampling.contextual);
        let groups = match self.objective.terms.only {
            Some(cue) => vec![(cue, parametric + contextual)],
            None => vec![(Cue::Parametric, parametric), (Cue::Contextual, contextual)],
        };
        let (mut answers, mut requests) = (Vec::new(), Vec::new());
        for (question, prompts) in batch.iter().enumerate() {
            for (cue, sample) in
                groups.iter().flat_map(|&(cue, count)| (0..count).map(move |it| (cue, it)))
            {
                let keys =
                    [self.settings.seed, step as u64, question as u64, cue as u64, sample as u64];
                requests.push(Request {
                    prompt: prompts.of(cue),
                    seed: random::keyed("sample", &keys).random(),
                });
                answers.push(Answer { question, cue, sample, completion: Completion::default() });
            }
        }
        let own = model.sample(&requests[model.ranks().share(requests.len())], &self.sampling)?;
        let all = model.ranks().gather(own)?.into_iter().flatten();
        for (answer, completion) in answers.iter_mut().zip(all) {
            answer.completion = completion;
        }
        Ok(answers)
    }

    fn advantages(&self, rewards: &[Rewards]) -> Result<Vec<Advantages>> {
        let mut all = self.objective.advantages(rewards);
        for (rewards, advantages) in rewards.iter().zip(&mut all) {
            let lengths =
                |it: &Advantages| [it.parametric.len(), it.contextual.len(), it.transfer.len()];
            let before = lengths(advantages);
            if let Some(change) = self.advantage {
                change(rewards, advantages);
            }
            let Advantages { parametric, contextual, transfer } = &*advantages;
            let numbers =
                [&rewards.parametric, &rewards.contextual, parametric, contextual, transfer];
            if lengths(advantages) != before
                || !mean(numbers.into_iter().flatten().copied()).is_finite()
            {
                let rule = "a reward or advantage function must give one finite number an answer";
                return Err(Error::Input(rule.to_owned()));
            }
        }
        Ok(all)
    }

    /// Each own answer under each of its terms, less those with nothing to teach. Sequences with one
    /// prompt stay together, so that a micro-batch computes that prompt once.
    fn lessons<'b>(
        &self,
        batch: &[&'b Prompts],
        (answers, own): (&'b [Answer], Range<usize>),
        advantages: &[Advantages],
    ) -> (Vec<Sequence<'b>>, Vec<Lesson<'b>>) {
        let tokens = answers.iter().map(|answer| answer.completion.tokens.len()).sum();
        let mut all = Vec::new();
        for Answer { question, cue, sample, completion } in &answers[own] {
            let Advantages { parametric, contextual, transfer } = &advantages[*question];
            let terms = match cue {
                Cue::Parametric => {
                    [(Cue::Parametric, parametric), (Cue::Contextual, transfer)].to_vec()
                }
                Cue::Contextual => [(Cue::Contextual, contextual)].to_vec(),
            };
            for (scored_under, advantages) in terms {
                let is_transfer = scored_under != *cue;
                let advantage = advantages.get(*sample).copied().unwrap_or(0.0);
                if advantage == 0.0 && (is_transfer || self.objective.kl_weight() == 0.0) {
                    continue;
                }
                let sequence = Sequence {
                    prompt: batch[*question].of(scored_under),
                    answer: &completion.tokens,
                };
                let lesson = Lesson {
                    is_transfer,
                    advantage,
                    weight: self.objective.token_weight(
                        completion.tokens.len(),
                        answers.len(),
                        tokens,
                    ),
                    sampled: &completion.log_probs,
                    old: completion.log_probs.clone(),
                    reference: Vec::new(),
                };
                all.push(((*question, scored_under as usize), (sequence, lesson)));
            }
        }
        all.sort_by_key(|(prompt, _)| *prompt);
        all.into_iter().map(|(_, pair)| pair).unzip()
    }

    fn score_under_reference(
        &self,
        model: &mut Model,
        sequences: &[Sequence],
        lessons: &mut [Lesson],
    ) -> Result<()> {
        if self.objective.kl_weight() > 0.0 {
            let own = sequences.iter().zip(lessons).filter(|(_, lesson)| !lesson.is_transfer);
            let (sequences, lessons): (Vec<Sequence>, Vec<_>) = own.unzip();
            let scores = model.score(&sequences, self.sampling.temperature, Policy::Reference)?;
            lessons.into_iter().zip(scores).for_each(|(lesson, scores)| lesson.reference = scores);
        }
        Ok(())
    }
}
