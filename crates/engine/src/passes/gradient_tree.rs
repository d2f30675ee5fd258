use std::collections::BTreeMap;

use crate::decoder::TargetGradients;
use crate::types::{Target, Tree};
use crate::{Config, Sequence};

/// The tree of only the tokens that some gradient reaches, with the gradients summed by target.
pub(crate) struct GradientTree {
    pub tree: Tree,
    pub loss: TargetGradients,
}

impl GradientTree {
    /// From a gradient for each answer token of the sequences.
    pub fn new(
        config: &Config,
        sequences: &[Sequence],
        gradients: &[Vec<f32>],
        temperature: f32,
    ) -> Self {
        let mut tree = config.new_tree();
        let mut sums = BTreeMap::<Target, f32>::new();
        for (sequence, gradients) in sequences.iter().zip(gradients) {
            let Some(last) = gradients.iter().rposition(|&gradient| gradient != 0.0) else {
                continue;
            };
            let answer = &sequence.answer[..=last];
            let targets = tree.insert(Sequence { answer, ..*sequence });
            for (target, &gradient) in targets.into_iter().zip(gradients) {
                if gradient != 0.0 {
                    *sums.entry(target).or_default() += gradient;
                }
            }
        }
        let (targets, gradients) = sums.into_iter().unzip();
        Self { tree, loss: TargetGradients { targets, gradients, temperature } }
    }
}
