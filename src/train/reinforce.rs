//! One step of reinforcement learning: sample, reward, advantage, gradient, update.
//!
//! Each rank samples and learns from its share of the answers, but is told them all. So rewards,
//! advantages and the loss's normaliser are those of the whole step.

use std::ops::Range;

use kr1_engine::{AdamW, Model, Policy, Request, Sampling, Sequence};
use rand::RngExt;

use super::cues;
use super::metrics::StepMetrics;
use crate::data::Context;
use crate::method::Cue;
use crate::objective::{
    Advantages, Graded, GradedQuestion, Lesson, Objective, Rewards, Terms, mean,
};
use crate::prompt::Prompts;
use crate::search::{Episode, Searcher};
use crate::{Error, Result, Settings, random};

/// Changes one question's advantages, given its rewards.
pub(crate) type AdvantageFunction = dyn Fn(&Rewards, &mut Advantages) + Send + Sync;

/// A question of a step, under one context.
pub(crate) struct Task<'a> {
    /// Keys its samples. A question's two contexts share it, and so their parametric answers.
    pub slot: usize,
    pub prompts: &'a Prompts,
    pub context: Option<Context>,
}

/// A sampled answer.
pub(crate) struct Answer {
    /// Its task's place in the batch.
    pub task: usize,
    pub cue: Cue,
    /// Its place in its group.
    sample: usize,
    /// Its place among the task's answers that can be transferred.
    transfer: Option<usize>,
    pub episode: Episode,
}

/// A turn of an answer under one term: all that stands before it, its tokens, and what it teaches.
struct Taught<'a> {
    before: Vec<u32>,
    tokens: &'a [u32],
    lesson: Lesson<'a>,
}

pub(crate) struct Reinforce<'a> {
    settings: &'a Settings,
    objective: Objective,
    sampling: Sampling,
    pub advantage: Option<&'a AdvantageFunction>,
    pub searcher: Option<&'a Searcher<'a>>,
}

impl<'a> Reinforce<'a> {
    pub fn new(settings: &'a Settings, terms: Terms, stop_tokens: &[u32]) -> Self {
        let mut sampling = settings.engine_sampling();
        sampling.stop_tokens = stop_tokens.to_vec();
        let keeps_stakes = settings.reward.wrong_cost.is_some();
        let objective = Objective { terms, settings: settings.objective(), keeps_stakes };
        Self { settings, objective, sampling, advantage: None, searcher: None }
    }

    pub fn step(
        &self,
        model: &mut Model,
        (step, batch): (usize, &[Task]),
        adamw: &AdamW,
        grade: &mut dyn FnMut(&Answer) -> Result<Graded>,
    ) -> Result<StepMetrics> {
        let answers = self.sample(model, step, batch)?;
        let graded = graded(batch, &answers, grade)?;
        let rewards: Vec<Rewards> = graded.iter().map(GradedQuestion::rewards).collect();
        let advantages = self.advantages(&graded, &rewards)?;
        let ranks = model.ranks().clone();
        let taught = self.lessons(batch, (&answers, ranks.share(answers.len())), &advantages);
        let (texts, mut lessons): (Vec<_>, Vec<_>) =
            taught.into_iter().map(|it| ((it.before, it.tokens), it.lesson)).unzip();
        let sequences: Vec<_> =
            texts.iter().map(|(prompt, answer)| Sequence { prompt, answer }).collect();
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

    fn sample(&self, model: &mut Model, step: usize, batch: &[Task]) -> Result<Vec<Answer>> {
        let (mut answers, mut requests) = (Vec::new(), Vec::new());
        for (at, task) in batch.iter().enumerate() {
            let mut transfers = 0..;
            for (cue, count) in
                cues::groups(&self.settings.sampling, self.objective.terms, task.prompts)
            {
                for sample in 0..count {
                    let keys = [
                        self.settings.seed,
                        step as u64,
                        task.slot as u64,
                        cue.number(),
                        sample as u64,
                    ];
                    let seed = random::keyed("sample", &keys).random();
                    requests.push(Request { prompt: task.prompts.of(cue), seed });
                    let transfer = if cue == Cue::Contextual { None } else { transfers.next() };
                    answers.push(Answer {
                        task: at,
                        cue,
                        sample,
                        transfer,
                        episode: Episode::default(),
                    });
                }
            }
        }
        let own = &requests[model.ranks().share(requests.len())];
        let own = match self.searcher {
            Some(searcher) => searcher.answer(model, own, &self.sampling)?,
            None => model.sample(own, &self.sampling)?.into_iter().map(Episode::from).collect(),
        };
        let all = model.ranks().gather(own)?.into_iter().flatten();
        answers.iter_mut().zip(all).for_each(|(answer, episode)| answer.episode = episode);
        Ok(answers)
    }

    fn advantages(
        &self,
        graded: &[GradedQuestion],
        rewards: &[Rewards],
    ) -> Result<Vec<Advantages>> {
        let mut all = self.objective.advantages(rewards);
        for ((graded, rewards), advantages) in graded.iter().zip(rewards).zip(&mut all) {
            self.objective.focus(graded, advantages);
            let lengths = |it: &Advantages| it.groups().map(Vec::len).collect::<Vec<_>>();
            let before = lengths(advantages);
            if let Some(change) = self.advantage {
                change(rewards, advantages);
            }
            let numbers = rewards.groups().chain(advantages.groups()).flatten().copied();
            if lengths(advantages) != before || !mean(numbers.chain([0.0])).is_finite() {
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
        batch: &[Task],
        (answers, own): (&'b [Answer], Range<usize>),
        advantages: &[Advantages],
    ) -> Vec<Taught<'b>> {
        let tokens = answers.iter().map(|answer| answer.episode.sampled_tokens()).sum();
        let mut all = Vec::new();
        for answer in &answers[own] {
            let (task, advantages) = (&batch[answer.task], &advantages[answer.task]);
            let transferred = answer.transfer.and_then(|at| advantages.transfer.get(at));
            let terms = [
                (answer.cue, advantages.of(answer.cue).get(answer.sample)),
                (Cue::Contextual, transferred),
            ];
            let weight =
                self.objective.token_weight(answer.episode.sampled_tokens(), answers.len(), tokens);
            for (scored_under, advantage) in terms {
                let (is_transfer, Some(&advantage)) = (scored_under != answer.cue, advantage)
                else {
                    continue;
                };
                if advantage == 0.0 && (is_transfer || self.objective.kl_weight() == 0.0) {
                    continue;
                }
                for (before, said) in answer.episode.in_context(task.prompts.of(scored_under)) {
                    let (sampled, old) = (&said.log_probs, said.log_probs.clone());
                    let lesson = Lesson {
                        is_transfer,
                        advantage,
                        weight,
                        sampled,
                        old,
                        reference: Vec::new(),
                    };
                    all.push((
                        (answer.task, scored_under),
                        Taught { before, tokens: &said.tokens, lesson },
                    ));
                }
            }
        }
        all.sort_by_key(|(prompt, _)| *prompt);
        all.into_iter().map(|(_, taught)| taught).collect()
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

fn graded(
    batch: &[Task],
    answers: &[Answer],
    grade: &mut dyn FnMut(&Answer) -> Result<Graded>,
) -> Result<Vec<GradedQuestion>> {
    let empty = |task: &Task| GradedQuestion {
        context: task.context,
        others: vec![Vec::new(); task.prompts.others.len()],
        ..GradedQuestion::default()
    };
    let mut all: Vec<_> = batch.iter().map(empty).collect();
    for answer in answers {
        let question = &mut all[answer.task];
        let group = match answer.cue {
            Cue::Parametric => &mut question.parametric,
            Cue::Contextual => &mut question.contextual,
            Cue::Other(at) => &mut question.others[at],
        };
        group.push(grade(answer)?);
    }
    Ok(all)
}

#[cfg(test)]
mod tests;
