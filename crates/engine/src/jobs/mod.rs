//! Decoding as jobs that join and leave between steps.

mod batch;
mod open;

pub(crate) use batch::Batch;
pub(crate) use open::OpenJobs;

use crate::{Error, Policy, Result, Sampling};

/// Far past any useful weight, and far short of logits that overflow and fail every open job.
const MAX_CONTRAST: f32 = 1000.0;

/// One answer to decode. Its tokens depend on it alone, never on the jobs beside it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Job {
    pub prompt: Vec<u32>,
    pub seed: u64,
    /// Its `will_learn` is ignored.
    pub sampling: Sampling,
    pub policy: Policy,
    pub contrast: Option<Contrast>,
}

impl Job {
    /// A job for the current weights, with the seed 0 and no contrast.
    pub fn new(prompt: Vec<u32>, sampling: Sampling) -> Self {
        Self { prompt, seed: 0, sampling, policy: Policy::Current, contrast: None }
    }

    pub(crate) fn prompts(&self) -> impl Iterator<Item = &[u32]> {
        let contrast = self.contrast.iter().map(|it| &it.prompt[..]);
        std::iter::once(&self.prompt[..]).chain(contrast)
    }

    /// The most rows that it takes if it shares none. Its last token needs no row.
    pub(crate) fn rows(&self) -> usize {
        let rows = |prompt: &[u32]| prompt.len().saturating_add(self.sampling.max_tokens - 1);
        self.prompts().map(rows).fold(0, usize::saturating_add)
    }

    pub(crate) fn check(&self) -> Result<()> {
        match &self.contrast {
            Some(Contrast { weight, .. }) if !(..=MAX_CONTRAST).contains(&weight.abs()) => {
                Err(Error::Argument(format!("the contrast {weight} is not within ±{MAX_CONTRAST}")))
            }
            _ => self.sampling.check(),
        }
    }
}

/// Context-aware decoding: tokens are drawn from `(1 + weight) · logits(the job's prompt) -
/// weight · logits(this prompt)`. Both prompts continue with the same tokens.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Contrast {
    pub prompt: Vec<u32>,
    /// From -1000 to 1000. A negative one moves towards this prompt.
    pub weight: f32,
}

impl Contrast {
    pub fn new(prompt: Vec<u32>, weight: f32) -> Self {
        Self { prompt, weight }
    }
}

/// Names a job. A model never gives out the same one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(crate) u64);

/// A job's next token.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Token {
    pub ticket: Ticket,
    pub id: u32,
    /// As in [`crate::Completion::log_probs`]; with a [`Contrast`], under the mixed logits.
    pub log_prob: f32,
    /// Set on a job's last token, which closes it.
    pub end: Option<End>,
}

/// Why a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The token is one of its `stop_tokens`.
    Stop,
    /// It reached `max_tokens`.
    Length,
}
