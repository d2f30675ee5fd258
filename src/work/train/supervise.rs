//! One step of cross-entropy on given replies: the warm-ups, and the supervised baselines.

use kr1_engine::{AdamW, Model, Sequence};

use super::metrics::StepMetrics;
use crate::Result;
use crate::resources::model::Chat;
use crate::rules::grading::Generation;

/// A prompt, and the tokens to teach after it.
pub(super) struct Example {
    pub prompt: Vec<u32>,
    pub reply: Vec<u32>,
}

impl Example {
    /// The reply's end token is taught too.
    pub fn new(chat: &Chat, prompt: &[u32], reply: &str) -> Result<Self> {
        Ok(Self { prompt: prompt.to_vec(), reply: chat.encode_reply(reply)? })
    }

    /// A reply that was cut off is taught without an end, so that replies keep their length.
    pub fn of_generation(chat: &Chat, prompt: &[u32], reply: &Generation) -> Result<Self> {
        if reply.ended {
            return Self::new(chat, prompt, &reply.text);
        }
        Ok(Self { prompt: prompt.to_vec(), reply: chat.encode_opening(&reply.text)? })
    }

    pub fn sequence(&self) -> Sequence<'_> {
        Sequence { prompt: &self.prompt, answer: &self.reply }
    }
}

pub(super) fn step(model: &mut Model, examples: &[Example], adamw: &AdamW) -> Result<StepMetrics> {
    let sequences: Vec<_> = examples.iter().map(Example::sequence).collect();
    let mut loss = 0.0;
    let ranks = model.ranks().clone();
    model.learn(&sequences[ranks.share(sequences.len())], 1.0, &mut |_, log_probs| {
        let weight = 1.0 / (log_probs.len() * examples.len()) as f32;
        loss -= f64::from(weight * log_probs.iter().sum::<f32>());
        vec![-weight; log_probs.len()]
    })?;
    let loss = ranks.reduce(loss, |a, b| a + b)?;
    let mut metrics = StepMetrics::default();
    metrics.add_update(loss, &model.update(adamw)?, 1);
    Ok(metrics)
}
