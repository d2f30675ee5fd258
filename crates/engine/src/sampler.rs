//! Grows answers on a prefix tree, a token a step. Finished answers leave the batch.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::backend::{Backend, Draw};
use crate::decoder::Decoder;
use crate::pass::{Pass, Workspace};
use crate::tree::Target;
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
    match temperature.is_normal() && temperature > 0.0 {
        true => Ok(()),
        false => Err(Error::Argument(format!("the temperature {temperature} is not positive"))),
    }
}

/// One answer to sample. It depends on its own prompt and seed alone, never on its batch.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub prompt: &'a [u32],
    pub seed: u64,
}

/// A sampled answer.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Completion {
    pub tokens: Vec<u32>,
    /// At the sampling temperature (1 when greedy), before top-k and top-p.
    pub log_probs: Vec<f32>,
    /// Whether a stop token ended it, rather than the limit.
    pub stopped: bool,
}

struct Branch {
    request: usize,
    row: usize,
    rng: ChaCha8Rng,
}

pub(crate) fn sample<B: Backend>(
    workspace: &mut Workspace<B>,
    decoder: &Decoder<B>,
    pass: &mut Pass<B>,
    requests: &[Request],
    sampling: &Sampling,
) -> Result<Vec<Completion>> {
    let mut completions = vec![Completion::default(); requests.len()];
    let start = |(index, request): (usize, &Request)| Branch {
        request: index,
        row: pass.tree.path(request.prompt.iter().copied())[request.prompt.len() - 1],
        rng: ChaCha8Rng::seed_from_u64(request.seed),
    };
    let mut branches: Vec<Branch> = requests.iter().enumerate().map(start).collect();
    while !branches.is_empty() {
        pass.advance(workspace, decoder)?;
        branches.sort_by_key(|branch| branch.row);
        let draw = |branch: &mut Branch| Draw { row: branch.row, uniform: branch.rng.random() };
        let draws: Vec<Draw> = branches.iter_mut().map(draw).collect();
        let (backend, scratch) = (&*workspace.backend, &mut workspace.head_scratch);
        let sampled = decoder.head.sample(backend, pass.outputs(), (&draws, sampling), scratch)?;
        for (mut branch, (token, log_prob)) in
            std::mem::take(&mut branches).into_iter().zip(sampled)
        {
            if !log_prob.is_finite() {
                let cause = "the model's logits are not finite: its weights are damaged, or \
                             training diverged and needs a lower learning rate";
                return Err(Error::Failed(cause.to_owned()));
            }
            pass.remember(
                Target { row: branch.row, token },
                sampling.scoring_temperature(),
                log_prob,
            );
            let completion = &mut completions[branch.request];
            completion.tokens.push(token);
            completion.log_probs.push(log_prob);
            completion.stopped = sampling.stop_tokens.contains(&token);
            if !completion.stopped && completion.tokens.len() < sampling.max_tokens {
                branch.row = pass.tree.child(Some(branch.row), token);
                branches.push(branch);
            }
        }
    }
    Ok(completions)
}
