//! One step of cross-entropy on given replies: the warm-ups, and the supervised baselines.

use kr1_engine::{AdamW, Model, Sequence};

use super::metrics::StepMetrics;
use crate::Result;
use crate::model::Chat;

/// A prompt, and the tokens to teach after it.
#[derive(Clone)]
pub(crate) struct Example {
    pub prompt: Vec<u32>,
    pub reply: Vec<u32>,
    /// How much each token of the reply counts. `None` takes their mean.
    pub weights: Option<Vec<f32>>,
}

impl Example {
    /// The reply's end token is taught too.
    pub fn new(chat: &Chat, prompt: &[u32], reply: &str) -> Result<Self> {
        Ok(Self { prompt: prompt.to_vec(), reply: chat.encode_reply(reply)?, weights: None })
    }

    pub fn sequence(&self) -> Sequence<'_> {
        Sequence { prompt: &self.prompt, answer: &self.reply }
    }
}

pub(super) fn step(model: &mut Model, examples: &[Example], adamw: &AdamW) -> Result<StepMetrics> {
    let sequences: Vec<_> = examples.iter().map(Example::sequence).collect();
    let mut loss = 0.0;
    let ranks = model.ranks().clone();
    let own = ranks.share(examples.len());
    model.learn(&sequences[own.clone()], 1.0, &mut |index, log_probs| {
        let weights = match &examples[own.start + index].weights {
            Some(weights) => weights.iter().map(|weight| weight / examples.len() as f32).collect(),
            None => vec![1.0 / (log_probs.len() * examples.len()) as f32; log_probs.len()],
        };
        loss -=
            f64::from(weights.iter().zip(log_probs).map(|(weight, it)| weight * it).sum::<f32>());
        weights.into_iter().map(|weight| -weight).collect()
    })?;
    let loss = ranks.reduce(loss, |a, b| a + b)?;
    let mut metrics = StepMetrics::default();
    metrics.add_update(loss, &model.update(adamw)?, 1);
    Ok(metrics)
}
