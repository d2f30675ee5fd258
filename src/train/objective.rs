//! Knowledgeable-r1's objective: rewards and log-probabilities in, a gradient per token out.
//!
//! | term | tokens | scored under | advantage |
//! |---|---|---|---|
//! | `l` | parametric | the question alone | within the parametric answers |
//! | `l'` | contextual | passages and question | within the contextual answers |
//! | `l̂`, transfer | parametric | passages and question | within both groups, reshaped |
//!
//! Any other cue's answers are treated as the parametric ones are.

#[cfg(test)]
mod tests;

use crate::config::method::{Baseline, Gain, Shaping};
use crate::config::{Average, ObjectiveSettings, Settings};
use crate::data::Context;
use crate::util::stats::{mean, share};

const DEVIATION_FLOOR: f64 = 1e-4;
const MAX_LOG_RATIO: f64 = 20.0;
/// What a token that only leads up to the answer counts for. The reward hardly depends on such
/// tokens, so their gradient is mostly noise.
const LEAD_IN_CREDIT: f64 = 0.15;
const LEAST_ADAPTIVE_BETA: f64 = 0.01;
/// `objective.cases` takes the model to know an answer when this share of its parametric samples is right.
const MOSTLY_RIGHT: f64 = 0.5;

/// What the objective knows of a sampled answer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graded {
    pub reward: f64,
    pub correct: bool,
    /// Normalised, so that equal answers are equal text.
    pub answer: String,
    /// The whole reply, for the log.
    pub text: String,
    /// How many of its first tokens only lead up to the answer.
    pub lead_in: usize,
}

/// The rewards of one question's sampled answers. A group that was not sampled is empty.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Rewards {
    /// Of the answers to the question alone.
    pub parametric: Vec<f64>,
    /// Of the answers with the passages.
    pub contextual: Vec<f64>,
    /// Of the answers to each other prompt that `sampling.cues` makes.
    pub others: Vec<Vec<f64>>,
}

/// How much to favour each of one question's answers.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Advantages {
    pub parametric: Vec<f64>,
    pub contextual: Vec<f64>,
    pub others: Vec<Vec<f64>>,
    /// Of the parametric answers and then the others, given with the passages. Empty without a
    /// transfer term.
    pub transfer: Vec<f64>,
}

impl Rewards {
    pub(crate) fn groups(&self) -> impl Iterator<Item = &Vec<f64>> {
        [&self.parametric, &self.contextual].into_iter().chain(&self.others)
    }
}

impl Advantages {
    pub(crate) fn groups(&self) -> impl Iterator<Item = &Vec<f64>> {
        [&self.parametric, &self.contextual, &self.transfer].into_iter().chain(&self.others)
    }
}

/// All that the loss needs of one answer under one term, beside its present log-probabilities.
pub(crate) struct LossInputs<'a> {
    pub is_transfer: bool,
    pub advantage: f64,
    /// The share of the step's loss that each of its tokens has.
    pub weight: f64,
    /// How many of its first tokens only lead up to the answer.
    pub lead_in: usize,
    /// The log-probabilities that it was sampled with.
    pub sampled: &'a [f32],
    /// Under the prompt that it is scored with, before the batch's first update.
    pub old: Vec<f32>,
    /// Empty where there is no KL.
    pub reference: Vec<f32>,
}

/// One answer's part of the step's loss and KL, and the loss's gradient by each log-probability.
#[derive(Default)]
pub(crate) struct Loss {
    pub value: f64,
    pub kl: f64,
    pub gradient: Vec<f32>,
}

#[derive(Clone, Copy)]
pub(crate) struct Objective {
    pub settings: ObjectiveSettings,
    /// Standardising makes any two rewards alike, and would erase the cost of a wrong answer.
    /// This multiplies a group's advantages by the range of its rewards.
    pub scales_by_range: bool,
}

impl Objective {
    pub fn new(settings: &Settings) -> Self {
        let scales_by_range = settings.reward.wrong_cost.is_some();
        Self { settings: settings.objective(), scales_by_range }
    }

    fn is_adaptive(&self) -> bool {
        self.settings.transfer.is_some_and(|transfer| transfer.shaping == Shaping::Adaptive)
    }

    pub fn kl_weight(&self) -> f64 {
        if self.is_adaptive() { 0.0 } else { self.settings.kl_weight }
    }

    /// For the whole step at once, because the adaptive β depends on every question.
    pub fn advantages(&self, step: &[Rewards]) -> Vec<Advantages> {
        let mut all: Vec<Advantages> = step.iter().map(|it| self.unshaped_advantages(it)).collect();
        let (alpha, beta) = match self.settings.transfer.map(|transfer| transfer.shaping) {
            Some(Shaping::Leaky) => (self.settings.alpha, self.settings.beta),
            Some(Shaping::Adaptive) => (1.0, adaptive_beta(&all)),
            Some(Shaping::None) | None => (1.0, 1.0),
        };
        for advantage in all.iter_mut().flat_map(|question| &mut question.transfer) {
            *advantage *= if *advantage > 0.0 { alpha } else { beta };
        }
        all
    }

    fn unshaped_advantages(
        &self,
        Rewards { parametric, contextual, others }: &Rewards,
    ) -> Advantages {
        let transferred = [&parametric[..], &others.concat()].concat();
        let all = self.within(&[&transferred[..], contextual].concat());
        let (transferred_in_all, contextual_in_all) = all.split_at(transferred.len());
        let (parametric, mut contextual) = (self.within(parametric), self.within(contextual));
        let others: Vec<_> = others.iter().map(|group| self.within(group)).collect();
        if self.is_adaptive() {
            contextual.iter_mut().zip(contextual_in_all).for_each(|(own, all)| *own += all);
        }
        let transfer =
            self.settings.transfer.map_or(Vec::new(), |transfer| match transfer.baseline {
                Baseline::AllGroups => transferred_in_all.to_vec(),
                Baseline::OwnGroup => [&parametric[..], &others.concat()].concat(),
            });
        Advantages { parametric, contextual, others, transfer }
    }

    /// Advantages within one set of rewards.
    fn within(&self, rewards: &[f64]) -> Vec<f64> {
        let highest = rewards.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let lowest = rewards.iter().copied().fold(f64::INFINITY, f64::min);
        let scale = if self.scales_by_range { highest - lowest } else { 1.0 };
        standardize(rewards).into_iter().map(|advantage| scale * advantage).collect()
    }

    /// Applies `objective.consistency` and `objective.cases`, which the paper does not have.
    /// `groups` are those whose answers can be transferred, the parametric first.
    pub fn reweigh(
        &self,
        groups: &[Vec<&Graded>],
        context: Option<Context>,
        advantages: &mut Advantages,
    ) {
        // Two spellings of the true answer are one answer.
        let agree = |one: &Graded, other: &Graded| {
            one.answer == other.answer || (one.correct && other.correct)
        };
        let mut agreement = Vec::new();
        for group in groups {
            agreement.extend(group.iter().map(|one| share(group, |other| agree(one, other))));
        }
        for (advantage, agreement) in advantages.transfer.iter_mut().zip(agreement) {
            if agreement < self.settings.consistency.unwrap_or(0.0) {
                *advantage = 0.0;
            }
        }
        let weight = self.case_weight(&groups[0], context);
        let deployed = advantages.contextual.iter_mut().chain(&mut advantages.transfer);
        deployed.for_each(|advantage| *advantage *= weight);
    }

    fn case_weight(&self, parametric: &[&Graded], context: Option<Context>) -> f64 {
        if parametric.is_empty() {
            return 1.0;
        }
        let cases = self.settings.cases.unwrap_or_default();
        match (share(parametric, |it| it.correct) >= MOSTLY_RIGHT, context) {
            (true, Some(Context::Correct)) => cases.both,
            (true, Some(Context::Wrong)) => cases.tife,
            (false, Some(Context::Correct)) => cases.fite,
            (false, Some(Context::Wrong)) => cases.fife,
            _ => 1.0,
        }
    }

    /// The weight of each token of an answer of `length`, in a step that sampled so many answers
    /// and tokens. Transfer answers are not counted again.
    pub fn token_weight(&self, length: usize, answers: usize, tokens: usize) -> f64 {
        match self.settings.average {
            Average::PerAnswer => 1.0 / (length * answers) as f64,
            Average::PerToken => 1.0 / tokens as f64,
        }
    }

    pub fn loss(&self, inputs: &LossInputs, log_probs: &[f32]) -> Loss {
        let transfer = self.settings.transfer.filter(|_| inputs.is_transfer);
        let kind = transfer.map_or(Gain::ClippedRatio, |transfer| transfer.gain);
        let mut loss = Loss::default();
        for (token, &log_prob) in log_probs.iter().enumerate() {
            let log_prob = f64::from(log_prob);
            let (gain, gain_slope) = self.gain(kind, inputs, token, log_prob);
            let credit = if token < inputs.lead_in { LEAD_IN_CREDIT } else { 1.0 };
            let (gain, gain_slope) = (credit * gain, credit * gain_slope);
            let (kl, kl_slope) =
                inputs.reference.get(token).map_or((0.0, 0.0), |&it| kl(it, log_prob));
            loss.value += inputs.weight * (self.kl_weight() * kl - gain);
            loss.kl += inputs.weight * kl;
            loss.gradient.push((inputs.weight * (self.kl_weight() * kl_slope - gain_slope)) as f32);
        }
        loss
    }

    /// A token's gain, and its slope by the log-probability.
    fn gain(&self, kind: Gain, inputs: &LossInputs, token: usize, log_prob: f64) -> (f64, f64) {
        let (log_ratio, slope) = match kind {
            Gain::Probability => {
                let (gain, slope) =
                    floored_probability(log_prob, self.settings.floor.unwrap_or(0.0));
                return (gain * inputs.advantage, slope * inputs.advantage);
            }
            Gain::RatioToSampled => clamped(log_prob - f64::from(inputs.sampled[token])),
            Gain::Ratio | Gain::ClippedRatio => clamped(log_prob - f64::from(inputs.old[token])),
        };
        let (ratio, clip) = (log_ratio.exp(), self.settings.clip);
        let gain = ratio * inputs.advantage;
        let clipped_gain = ratio.clamp(1.0 - clip, 1.0 + clip) * inputs.advantage;
        if kind == Gain::ClippedRatio && clipped_gain < gain {
            return (clipped_gain, 0.0);
        }
        (gain, gain * slope)
    }
}

/// A token's probability, and its slope by the log-probability. Below `floor` it goes on in a
/// straight line. Otherwise an answer that a passage has pushed to zero would get no gradient.
fn floored_probability(log_prob: f64, floor: f64) -> (f64, f64) {
    let probability = log_prob.exp();
    if probability >= floor {
        return (probability, probability);
    }
    (floor * (1.0 + log_prob - floor.ln()), floor)
}

/// The estimate `exp(d) - d - 1`, and its slope by the log-probability.
fn kl(reference: f32, log_prob: f64) -> (f64, f64) {
    let (d, slope) = clamped(f64::from(reference) - log_prob);
    (d.exp_m1() - d, -d.exp_m1() * slope)
}

/// A log-ratio within its bounds, and the slope of the clamp.
fn clamped(log_ratio: f64) -> (f64, f64) {
    (log_ratio.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO), f64::from(log_ratio.abs() <= MAX_LOG_RATIO))
}

/// Equal rewards give exactly 0, which their rounded mean would not.
fn standardize(rewards: &[f64]) -> Vec<f64> {
    if rewards.windows(2).all(|pair| pair[0] == pair[1]) {
        return vec![0.0; rewards.len()];
    }
    let centre = mean(rewards.iter().copied());
    let squares: f64 = rewards.iter().map(|reward| (reward - centre).powi(2)).sum();
    let deviation = (squares / (rewards.len() - 1) as f64).sqrt();
    rewards.iter().map(|reward| (reward - centre) / (deviation + DEVIATION_FLOOR)).collect()
}

/// The β at which the transfer answers' mean advantage would equal the contextual answers'.
fn adaptive_beta(step: &[Advantages]) -> f64 {
    let transfer = step.iter().flat_map(|question| &question.transfer);
    let contextual = mean(step.iter().flat_map(|question| question.contextual.iter().copied()));
    let gains = mean(transfer.clone().map(|advantage| advantage.max(0.0)));
    let losses = mean(transfer.map(|advantage| advantage.min(0.0)));
    if losses < 0.0 { ((contextual - gains) / losses).clamp(LEAST_ADAPTIVE_BETA, 1.0) } else { 1.0 }
}
