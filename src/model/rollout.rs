//! How a local model produces a reply from an encoded prompt.

use kr1_engine::{Model, Request, Sampling};

use crate::Result;
use crate::model::episode::Episode;

pub(crate) trait Rollout {
    /// An episode for each request.
    fn roll_out(
        &self,
        model: &mut Model,
        requests: &[Request],
        sampling: &Sampling,
    ) -> Result<Vec<Episode>>;

    /// The most tokens that a prompt and its episode come to, with an answer of this length.
    fn longest(&self, prompt_tokens: usize, answer_tokens: usize) -> usize {
        prompt_tokens + answer_tokens
    }

    /// An episode that ends in `reply`, for a rollout that a model must first be taught.
    fn demonstration(&self, _question: &str, _reply: &str) -> Result<Option<Episode>> {
        Ok(None)
    }
}

pub(crate) struct OneTurn;

impl Rollout for OneTurn {
    fn roll_out(
        &self,
        model: &mut Model,
        requests: &[Request],
        sampling: &Sampling,
    ) -> Result<Vec<Episode>> {
        Ok(model.sample(requests, sampling)?.into_iter().map(Episode::from).collect())
    }
}
