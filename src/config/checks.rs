//! Before any work starts, refuses settings that are out of range, and names those that do nothing.

use std::ops::RangeInclusive;

use clap::ValueEnum;

use super::{DistillSettings, ObjectiveSettings, SamplingSettings, Settings, Shaping, Shown};
use crate::config::method::{Gain, Learning, Method, is_untrained_system};
use crate::grade::Style;
use crate::{Error, Result};

/// Far past any real job, and low enough that nothing overflows or fills the memory.
const MAX_STEPS: f64 = 1e7;
const MAX_PER_STEP: f64 = 4096.0;
const MAX_TOKENS: f64 = 1_048_576.0;
const MAX_WEIGHT: f64 = 1e6;
const MAX_CUES: f64 = 64.0;
const MAX_SEARCHES: f64 = 100.0;

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        self.check_ranges()?;
        self.check_templates()?;
        self.check_method()?;
        self.retrieval.check()?;
        super::sections::check_address(&self.search.index)?;
        for name in self.name.iter().chain(self.variants.keys()) {
            let is_taken = is_untrained_system(name) || Method::from_str(name, true).is_ok();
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
        let Self { sampling, objective, train, warmup, reward, distill, .. } = self;
        let (validation, search) = (&self.validation, &self.search);
        let cases = objective.cases.unwrap_or_default();
        let count = |count: usize| count as f64;
        let ranges: [(&str, f64, RangeInclusive<f64>); _] = [
            ("wrong_share", self.wrong_share.unwrap_or(0.0), 0.0..=1.0),
            ("prompt.max_tokens", count(self.prompt.max_tokens), 1.0..=MAX_TOKENS),
            ("scoring.f1_threshold", self.scoring.f1_threshold.unwrap_or(1.0), 0.01..=1.0),
            ("reward.exact_match", reward.exact_match, 0.0..=MAX_WEIGHT),
            ("reward.f1", reward.f1, 0.0..=MAX_WEIGHT),
            ("reward.format", self.format_reward(), 0.0..=MAX_WEIGHT),
            ("reward.wrong_cost", reward.wrong_cost.unwrap_or(1.0), 0.001..=MAX_WEIGHT),
            ("the number of sampling.cues", count(sampling.cues.len()), 0.0..=MAX_CUES),
            ("sampling.parametric", count(sampling.parametric), 1.0..=MAX_PER_STEP),
            ("sampling.contextual", count(sampling.contextual), 1.0..=MAX_PER_STEP),
            ("sampling.temperature", sampling.temperature, 0.01..=100.0),
            ("sampling.top_k", count(sampling.top_k.unwrap_or(1)), 1.0..=MAX_TOKENS),
            ("sampling.top_p", sampling.top_p, 0.001..=1.0),
            ("sampling.max_tokens", count(self.answer_tokens()), 1.0..=MAX_TOKENS),
            ("objective.alpha", objective.alpha, 0.0..=MAX_WEIGHT),
            ("objective.beta", objective.beta, 0.0..=MAX_WEIGHT),
            ("objective.floor", objective.floor.unwrap_or(0.0), 0.0..=1.0),
            ("objective.clip", objective.clip, 0.0..=MAX_WEIGHT),
            ("objective.kl_weight", objective.kl_weight, 0.0..=MAX_WEIGHT),
            ("objective.consistency", objective.consistency.unwrap_or(0.0), 0.0..=1.0),
            ("objective.cases.both", cases.both, 0.0..=MAX_WEIGHT),
            ("objective.cases.tife", cases.tife, 0.0..=MAX_WEIGHT),
            ("objective.cases.fite", cases.fite, 0.0..=MAX_WEIGHT),
            ("objective.cases.fife", cases.fife, 0.0..=MAX_WEIGHT),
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
            ("distill.known", distill.known, 0.0..=1.0),
            ("distill.updates", distill.updates, 0.0..=1.0),
            ("distill.invented", distill.invented, 0.0..=1.0),
            ("distill.unknown", distill.unknown, 0.0..=1.0),
            ("distill.declining", distill.declining, 0.0..=1.0),
            ("distill.varied_passages", distill.varied_passages, 0.0..=1.0),
            ("distill.weight", distill.weight, 0.0..=MAX_WEIGHT),
            ("distill.listings", distill.listings, 0.0..=1.0),
            ("distill.reading", distill.reading, 0.0..=1.0),
            ("distill.rehearsal", distill.rehearsal, 0.0..=1.0),
            ("distill.varied_prompts", distill.varied_prompts, 0.0..=1.0),
            ("validation.share", validation.share, 0.0..=0.9),
            ("validation.max_rows", count(validation.max_rows), 1.0..=MAX_STEPS),
            ("validation.every", count(validation.every), 1.0..=MAX_STEPS),
            ("validation.patience", count(validation.patience.unwrap_or(1)), 1.0..=MAX_STEPS),
            ("search.top", count(search.top), 1.0..=MAX_SEARCHES),
            ("search.max_searches", count(search.max_searches.unwrap_or(1)), 1.0..=MAX_SEARCHES),
            ("search.query_tokens", count(search.query_tokens), 1.0..=MAX_TOKENS),
            ("search.result_tokens", count(search.result_tokens), 1.0..=MAX_TOKENS),
            ("search.digest_tokens", count(search.digest_tokens), 1.0..=MAX_TOKENS),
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

    fn check_method(&self) -> Result<()> {
        let cues = &self.sampling.cues;
        for (at, cue) in cues.iter().enumerate() {
            if !(1.0..=MAX_PER_STEP).contains(&(cue.samples.unwrap_or(1) as f64)) {
                let rule = format!("a cue's samples must be from 1 to {MAX_PER_STEP}");
                return Err(Error::Input(rule));
            }
            if cues[..at]
                .iter()
                .any(|it| (it.passages, &it.instruction) == (cue.passages, &cue.instruction))
            {
                return Err(Error::Input("sampling.cues lists one prompt twice".to_owned()));
            }
        }
        let samples_deployed =
            cues.iter().any(|it| it.passages == Shown::All && it.instruction.is_none());
        if !cues.is_empty() && !samples_deployed {
            let rule = "sampling.cues must list the deployed prompt, { passages = \"all\" }";
            return Err(Error::Input(rule.to_owned()));
        }
        let recipe = self.recipe();
        if recipe.learning == Learning::OwnReplies && self.prompt.style != Style::Natural {
            let rule = "teaches the model's own words, so it needs --style natural; see --preset assistant";
            return Err(Error::Input(format!("{} {rule}", self.method.name())));
        }
        let lack = if recipe.learning != Learning::Reinforcement {
            "has no rewards"
        } else if !recipe.rollout.is_one_turn() {
            "has a warm-up of its own"
        } else {
            return Ok(());
        };
        if self.reward.wrong_cost.is_none() {
            return Ok(());
        }
        let method = self.method.name();
        Err(Error::Input(format!(
            "{method} {lack}, so reward.wrong_cost cannot teach it to abstain"
        )))
    }

    fn check_templates(&self) -> Result<()> {
        let messages = format!("{}\n{}", self.prompt.system, self.prompt.user);
        let passage = self.prompt.passage.clone().unwrap_or_else(|| "{text}".to_owned());
        let both = "prompt.system or prompt.user";
        for (text, key, placeholder) in [
            (&messages, both, "{question}"),
            (&messages, both, "{context}"),
            (&self.prompt.context, "prompt.context", "{passages}"),
            (&passage, "prompt.passage", "{text}"),
        ] {
            if !text.contains(placeholder) {
                return Err(Error::Input(format!("{key} must hold {placeholder}")));
            }
        }
        Ok(())
    }
}

impl Settings {
    /// A warning that names them, if there are any.
    pub(crate) fn ignored_warning(&self) -> Option<String> {
        let (given, usual) = (self.objective, ObjectiveSettings::default());
        let recipe = self.recipe();
        let shaping = self.objective().transfer.map(|transfer| transfer.shaping);
        let gain = self.objective().transfer.map(|transfer| transfer.gain);
        let is_leaky = shaping == Some(Shaping::Leaky);
        let samples = recipe.learning == Learning::Reinforcement;
        let has_kl = samples && shaping != Some(Shaping::Adaptive);
        let has_both_prompts = samples && recipe.only.is_none();
        let temperature = SamplingSettings::default().temperature;
        // Each key, whether it was changed, and whether the method uses it.
        let keys = [
            ("objective.alpha", given.alpha != usual.alpha, is_leaky),
            ("objective.beta", given.beta != usual.beta, is_leaky),
            ("objective.floor", given.floor.is_some(), gain == Some(Gain::Probability)),
            ("objective.kl_weight", given.kl_weight != usual.kl_weight, has_kl),
            ("objective.clip", given.clip != usual.clip, samples),
            ("objective.transfer", given.transfer.is_some(), shaping.is_some()),
            ("objective.consistency", given.consistency.is_some(), shaping.is_some()),
            ("objective.cases", given.cases.is_some(), has_both_prompts),
            ("sampling.cues", !self.sampling.cues.is_empty(), has_both_prompts),
            ("sampling.temperature", self.sampling.temperature != temperature, samples),
            ("distill", self.distill != DistillSettings::default(), self.balances_rows()),
            ("train.updates", self.train.updates != 1, samples),
        ];
        let ignored = keys.into_iter().filter(|&(_, is_changed, is_used)| is_changed && !is_used);
        let ignored: Vec<&str> = ignored.map(|(key, ..)| key).collect();
        if ignored.is_empty() {
            return None;
        }
        Some(format!("warning: {} takes no notice of {}", self.method.name(), ignored.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_changed_setting_that_the_method_ignores_is_named() {
        let mut settings = Settings::default();
        assert_eq!(settings.with_method("sft-rag").unwrap().ignored_warning(), None);
        settings.objective.kl_weight = 0.04;
        settings.objective.alpha = 3.0;
        let warning = |method| settings.with_method(method).unwrap().ignored_warning();
        assert_eq!(warning("kr1"), None);
        assert!(warning("grpo-rag").unwrap().ends_with("of objective.alpha"));
        assert!(warning("kr1-balanced").unwrap().ends_with("objective.alpha, objective.kl_weight"));
    }
}
