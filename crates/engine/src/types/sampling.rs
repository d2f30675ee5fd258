//! What to sample, and how.

use crate::{Error, Result};

/// How tokens are chosen. Nothing is taken from the model's `generation_config.json`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sampling {
    /// 0 takes the likeliest token.
    pub temperature: f32,
    pub top_k: Option<usize>,
    pub top_p: f32,
    pub max_tokens: usize,
    /// Each of these ends an answer, and stays in it as its last token.
    pub stop_tokens: Vec<u32>,
    /// Keeps the activations, memory allowing, for a [`crate::Model::learn`] on these answers.
    pub will_learn: bool,
}

impl Sampling {
    /// Samples from the whole distribution, with no stop token.
    pub fn new(temperature: f32, max_tokens: usize) -> Self {
        Self {
            temperature,
            top_k: None,
            top_p: 1.0,
            max_tokens,
            stop_tokens: Vec::new(),
            will_learn: false,
        }
    }

    pub(crate) fn is_greedy(&self) -> bool {
        self.temperature == 0.0
    }

    pub(crate) fn truncates(&self) -> bool {
        !self.is_greedy() && (self.top_k.is_some() || self.top_p < 1.0)
    }

    /// Whether the same logits and random number give the same token under both.
    pub(crate) fn draws_like(&self, other: &Self) -> bool {
        (self.temperature, self.top_k, self.top_p) == (other.temperature, other.top_k, other.top_p)
    }

    /// The temperature of the log-probabilities that come with the tokens.
    pub(crate) fn scoring_temperature(&self) -> f32 {
        if self.is_greedy() { 1.0 } else { self.temperature }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let is_valid = self.top_k != Some(0) && self.top_p > 0.0 && self.top_p <= 1.0;
        if !is_valid || self.max_tokens == 0 {
            let rule = "top-k and the answer's length must be positive, and top-p in (0, 1]";
            return Err(Error::Argument(rule.to_owned()));
        }
        check_temperature(self.scoring_temperature())
    }
}

pub(crate) fn check_temperature(temperature: f32) -> Result<()> {
    if temperature.is_normal() && temperature > 0.0 {
        Ok(())
    } else {
        Err(Error::Argument(format!("the temperature {temperature} is not positive")))
    }
}

/// One answer to sample. It depends on its own prompt and seed alone, never on its batch.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub prompt: &'a [u32],
    pub seed: u64,
}
