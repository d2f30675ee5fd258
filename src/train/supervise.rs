//! One step of cross-entropy on given replies: the warm-up, and the supervised baselines.

use kr1_engine::{AdamW, Sequence};

use super::metrics::StepMetrics;
use crate::Result;
use crate::model::ChatModel;

/// Each example is a prompt and the reply to teach, whose end token is taught too.
pub(super) fn step(
    model: &mut ChatModel,
    examples: &[(&[u32], String)],
    adamw: &AdamW,
) -> Result<StepMetrics> {
    let replies: Vec<_> =
        examples.iter().map(|(_, text)| model.chat.encode_reply(text)).collect::<Result<_>>()?;
    let sequences: Vec<_> = examples
        .iter()
        .zip(&replies)
        .map(|((prompt, _), answer)| Sequence { prompt, answer })
        .collect();
    let mut loss = 0.0;
    let ranks = model.engine.ranks().clone();
    model.engine.learn(&sequences[ranks.share(sequences.len())], 1.0, &mut |_, log_probs| {
        let weight = 1.0 / (log_probs.len() * examples.len()) as f32;
        loss -= f64::from(weight * log_probs.iter().sum::<f32>());
        vec![-weight; log_probs.len()]
    })?;
    let loss = ranks.reduce(loss, |a, b| a + b)?;
    let mut metrics = StepMetrics::default();
    metrics.add_update(loss, &model.engine.update(adamw)?, 1);
    Ok(metrics)
}
