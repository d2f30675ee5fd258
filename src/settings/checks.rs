//! Refuses settings that are out of range, before any work starts.

use std::ops::RangeInclusive;

use clap::ValueEnum;

use super::{BASELINE_NAMES, Settings};
use crate::{Error, Method, Result};

/// Far past any real job, and low enough that nothing overflows or fills the memory.
const MAX_STEPS: f64 = 1e7;
const MAX_PER_STEP: f64 = 4096.0;
const MAX_TOKENS: f64 = 1_048_576.0;
const MAX_WEIGHT: f64 = 1e6;

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        self.check_ranges()?;
        self.check_templates()?;
        self.retrieval.check()?;
        for name in self.name.iter().chain(self.variants.keys()) {
            let is_taken =
                BASELINE_NAMES.contains(&name.as_str()) || Method::from_str(name, true).is_ok();
            // It names a folder too.
            let is_plain = name.starts_with(char::is_alphanumeric)
                && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
            if is_taken || !is_plain {
                return Err(Error::Input(format!(
                    "{name:?} cannot name a variant; choose a new name of letters, digits, - and _"
                )));
            }
        }
        Ok(())
    }

    fn check_ranges(&self) -> Result<()> {
        let Self { sampling, objective, train, warmup, reward, .. } = self;
        let count = |count: usize| count as f64;
        let ranges: [(&str, f64, RangeInclusive<f64>); _] = [
            ("wrong_share", self.wrong_share.unwrap_or(0.0), 0.0..=1.0),
            ("prompt.max_tokens", count(self.prompt.max_tokens), 1.0..=MAX_TOKENS),
            ("scoring.f1_threshold", self.scoring.f1_threshold.unwrap_or(1.0), 0.01..=1.0),
            ("reward.exact_match", reward.exact_match, 0.0..=MAX_WEIGHT),
            ("reward.f1", reward.f1, 0.0..=MAX_WEIGHT),
            ("reward.format", self.format_reward(), 0.0..=MAX_WEIGHT),
            ("sampling.parametric", count(sampling.parametric), 1.0..=MAX_PER_STEP),
            ("sampling.contextual", count(sampling.contextual), 1.0..=MAX_PER_STEP),
            ("sampling.temperature", sampling.temperature, 0.01..=100.0),
            ("sampling.top_k", count(sampling.top_k.unwrap_or(1)), 1.0..=MAX_TOKENS),
            ("sampling.top_p", sampling.top_p, 0.001..=1.0),
            ("sampling.max_tokens", count(self.answer_tokens()), 1.0..=MAX_TOKENS),
            ("objective.alpha", objective.alpha, 0.0..=MAX_WEIGHT),
            ("objective.beta", objective.beta, 0.0..=MAX_WEIGHT),
            ("objective.clip", objective.clip, 0.0..=MAX_WEIGHT),
            ("objective.kl_weight", objective.kl_weight, 0.0..=MAX_WEIGHT),
            ("train.steps", count(train.steps), 0.0..=MAX_STEPS),
            ("train.questions", count(train.questions), 1.0..=MAX_PER_STEP),
            ("train.updates", count(train.updates), 1.0..=MAX_PER_STEP),
            ("train.learning_rate", self.learning_rate(), 0.0..=1.0),
            ("train.ramp_steps", count(train.ramp_steps), 0.0..=MAX_STEPS),
            ("train.betas", train.betas.0, 0.0..=0.999_999),
            ("train.betas", train.betas.1, 0.0..=0.999_999),
            ("train.weight_decay", train.weight_decay, 0.0..=1.0),
            ("train.max_grad_norm", train.max_grad_norm, 1e-6..=f64::INFINITY),
            ("train.save_every", count(train.save_every), 1.0..=MAX_STEPS),
            ("warmup.steps", count(warmup.steps), 1.0..=MAX_STEPS),
            ("warmup.rows", count(warmup.rows), 1.0..=MAX_PER_STEP),
            ("warmup.learning_rate", self.warmup_learning_rate(), 0.0..=1.0),
            ("tuning.rank", count(self.tuning.rank), 1.0..=1024.0),
            ("tuning.alpha", self.tuning.alpha, 0.001..=MAX_WEIGHT),
            (
                "machine.activation_gib",
                self.machine.activation_gib.unwrap_or(1.0),
                1e-4..=MAX_WEIGHT,
            ),
        ];
        match ranges.into_iter().find(|(_, value, range)| !range.contains(value)) {
            Some((key, value, range)) => {
                let (least, most) = range.into_inner();
                Err(Error::Input(format!("{key} is {value}; it must be from {least} to {most}")))
            }
            None => Ok(()),
        }
    }

    fn check_templates(&self) -> Result<()> {
        let messages = format!("{}\n{}", self.prompt.system, self.prompt.user);
        let both = "prompt.system or prompt.user";
        for (text, key, placeholder) in [
            (&messages, both, "{question}"),
            (&messages, both, "{context}"),
            (&self.prompt.context, "prompt.context", "{passages}"),
        ] {
            if !text.contains(placeholder) {
                return Err(Error::Input(format!("{key} must hold {placeholder}")));
            }
        }
        Ok(())
    }
}
