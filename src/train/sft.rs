//! The supervised learner: cross-entropy on given replies.

use kr1_engine::{Model, Sequence};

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

/// Adds the gradient of `scale` times the examples' mean loss to the model's, and returns that
/// scaled loss.
pub(super) fn backward(model: &mut Model, examples: &[&Example], scale: f32) -> Result<f64> {
    let sequences: Vec<_> = examples.iter().map(|example| example.sequence()).collect();
    let mut loss = 0.0;
    let ranks = model.ranks().clone();
    let ours = ranks.share(examples.len());
    model.learn(&sequences[ours.clone()], 1.0, &mut |index, log_probs| {
        let weights = match &examples[ours.start + index].weights {
            Some(weights) => weights.iter().map(|it| scale * it / examples.len() as f32).collect(),
            None => vec![scale / (log_probs.len() * examples.len()) as f32; log_probs.len()],
        };
        loss -=
            f64::from(weights.iter().zip(log_probs).map(|(weight, it)| weight * it).sum::<f32>());
        weights.into_iter().map(|weight| -weight).collect()
    })?;
    Ok(ranks.reduce(loss, |a, b| a + b)?)
}
