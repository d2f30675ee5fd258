//! From the last layer's attention to logits and back. No other node attends to what happens here,
//! so it is done only for nodes that predict an answer token, a batch of them at a time.

use std::ops::Range;

use super::kept_logits::KeptLogits;
use super::mlp::Mlp;
use super::scratch::{SaveTo, Scratch};
use super::weight::{Matrix, Norm};
use crate::backend::{Backend, Draw, In, Label, Out, Sampled, Table, View, Write};
use crate::parameters::Gradient;
use crate::types::Target;
use crate::{Config, Result, Sampling};

pub(crate) struct Head<B: Backend> {
    pub(super) mlp: Mlp<B>,
    pub(super) norm: Norm<B>,
    pub(super) weight: Matrix<B>,
    /// Multiplies the logits.
    pub(super) scale: f32,
    /// Embedding rows past the tokenizer's last id are never sampled or counted.
    pub real_tokens: usize,
}

pub(crate) struct HeadScratch<B: Backend> {
    pub layer: Scratch<B>,
    pub logits: Table<B>,
    /// For [`Table::factor`].
    d_logits: Table<B>,
}

impl<B: Backend> HeadScratch<B> {
    pub fn new(backend: &B, config: &Config, rank: usize) -> Result<Self> {
        let rows = backend.sizes().logit_rows;
        let narrow_rows = if backend.sizes().has_narrow_activations() { rows } else { 0 };
        let columns = backend.sizes().logit_columns(config.vocabulary);
        Ok(Self {
            layer: Scratch::new(backend, config, rank, rows)?,
            logits: Table::new(backend, rows, columns)?,
            d_logits: Table::of_activations(backend, narrow_rows, columns)?,
        })
    }
}

/// The node that predicts a token.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Predictor {
    pub node: usize,
    pub contrast: Option<ContrastNode>,
}

/// Where a [`crate::Contrast`]'s text ends, and its weight.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ContrastNode {
    pub node: usize,
    pub weight: f32,
}

/// One token to sample, with its random number in `[0, 1)`.
pub(crate) struct NextToken<'a> {
    pub predictor: Predictor,
    pub sampling: &'a Sampling,
    pub uniform: f64,
}

/// The loss's gradient for the log-probability of each target. Targets are sorted by node.
pub(crate) struct TargetGradients {
    pub targets: Vec<Target>,
    pub gradients: Vec<f32>,
    pub temperature: f32,
}

/// What scoring left for the nodes of a tree that gradients reach.
pub(crate) struct Scored<'a, B: Backend> {
    /// A row for each node.
    pub outputs: In<'a, B>,
    pub logits: &'a KeptLogits<B>,
    /// Each node's number in the tree that was scored.
    pub scored_nodes: &'a [u32],
}

/// A run of targets whose logits are computed together.
struct LogitBatch {
    targets: Range<usize>,
    /// The node of each row of logits.
    nodes: Vec<u32>,
    labels: Vec<Label>,
}

impl LogitBatch {
    fn split(sorted_targets: &[Target], rows: usize) -> Vec<Self> {
        let by_node: Vec<_> = sorted_targets.chunk_by(|a, b| a.node == b.node).collect();
        let mut batches: Vec<Self> = Vec::new();
        for groups in by_node.chunks(rows) {
            let mut labels = Vec::new();
            for (row, targets) in groups.iter().enumerate() {
                labels.extend(targets.iter().map(|target| Label { row, token: target.token }));
            }
            let first = batches.last().map_or(0, |batch| batch.targets.end);
            let nodes = groups.iter().map(|targets| targets[0].node as u32).collect();
            batches.push(Self { targets: first..first + labels.len(), nodes, labels });
        }
        batches
    }
}

impl<B: Backend> Head<B> {
    /// The logits of at most `logit_rows` nodes. `outputs` has a row for each node of the tree.
    pub fn logits<'a>(
        &self,
        backend: &B,
        outputs: In<B>,
        nodes: &[u32],
        scratch: &'a mut HeadScratch<B>,
    ) -> Result<In<'a, B>> {
        let normed = self.normalise(backend, outputs, nodes, &mut scratch.layer)?;
        self.project(backend, normed, scratch.logits.rows_mut(&(0..nodes.len())));
        Ok(self.real(scratch.logits.rows(&(0..nodes.len()))))
    }

    /// The logits for every row of `outputs`, with nothing sent to the device.
    pub fn logits_of_all(
        &self,
        backend: &B,
        outputs: In<B>,
        scratch: &mut Scratch<B>,
        logits: Out<B>,
    ) {
        backend.copy(outputs, scratch.hidden.rows_mut(&(0..outputs.rows)));
        self.project(backend, self.normalise_hidden(backend, outputs.rows, scratch), logits);
    }

    fn normalise<'a>(
        &self,
        backend: &B,
        outputs: In<B>,
        nodes: &[u32],
        scratch: &'a mut Scratch<B>,
    ) -> Result<In<'a, B>> {
        let hidden = scratch.hidden.rows_mut(&(0..nodes.len()));
        backend.gather(outputs, &backend.indices(nodes)?, hidden);
        Ok(self.normalise_hidden(backend, nodes.len(), scratch))
    }

    fn normalise_hidden<'a>(
        &self,
        backend: &B,
        rows: usize,
        scratch: &'a mut Scratch<B>,
    ) -> In<'a, B> {
        let (Scratch { hidden, saved, temporaries, .. }, n) = (scratch, &(0..rows));
        let save_to = SaveTo { saved, rows: n, is_for_backward: true };
        self.mlp.forward(backend, hidden.rows_mut(n), save_to, temporaries);
        self.norm.forward(backend, hidden.rows(n), temporaries.normed.rows_mut(n));
        temporaries.normed.rows(n)
    }

    fn project(&self, backend: &B, normed: In<B>, logits: Out<B>) {
        backend.linear(normed, &self.weight.value, self.scale, Write::Set, logits);
    }

    fn real<R>(&self, logits: View<R>) -> View<R> {
        logits.columns(0..self.real_tokens)
    }

    /// Logits are linear in the normed rows, so a contrast is mixed there, which costs far less.
    fn mixed_logits<'a>(
        &self,
        backend: &B,
        outputs: In<B>,
        predictors: &[Predictor],
        scratch: &'a mut HeadScratch<B>,
    ) -> Result<In<'a, B>> {
        let nodes: Vec<u32> = predictors.iter().map(|it| it.node as u32).collect();
        if predictors.iter().all(|it| it.contrast.is_none()) {
            return self.logits(backend, outputs, &nodes, scratch);
        }
        let contrast_of =
            |it: &Predictor| it.contrast.unwrap_or(ContrastNode { node: it.node, weight: 0.0 });
        let contrasts: Vec<_> = predictors.iter().map(contrast_of).collect();
        let other_nodes: Vec<u32> = contrasts.iter().map(|it| it.node as u32).collect();
        let (HeadScratch { layer, logits, .. }, n) = (scratch, &(0..nodes.len()));
        let mut mixed = backend.download(self.normalise(backend, outputs, &nodes, layer)?)?;
        let others = backend.download(self.normalise(backend, outputs, &other_nodes, layer)?)?;
        for (at, (own, other)) in mixed.iter_mut().zip(others).enumerate() {
            *own += contrasts[at / outputs.cols].weight * (*own - other);
        }
        let (mixed, normed) = (backend.upload(&mixed)?, &mut layer.temporaries.normed);
        backend.copy(View::dense(&mixed, 0, nodes.len(), outputs.cols), normed.rows_mut(n));
        self.project(backend, normed.rows(n), logits.rows_mut(n));
        Ok(self.real(logits.rows(n)))
    }

    /// A token for each request. Neighbours with the same predictor share its logits.
    pub fn sample(
        &self,
        backend: &B,
        outputs: In<B>,
        requests: &[NextToken],
        scratch: &mut HeadScratch<B>,
    ) -> Result<Vec<Sampled>> {
        let mut sampled = Vec::with_capacity(requests.len());
        let groups: Vec<_> = requests.chunk_by(|a, b| a.predictor == b.predictor).collect();
        for batch in groups.chunks(backend.sizes().logit_rows) {
            let predictors: Vec<_> = batch.iter().map(|group| group[0].predictor).collect();
            let logits = self.mixed_logits(backend, outputs, &predictors, scratch)?;
            let mut draws = Vec::new();
            for (row, group) in batch.iter().enumerate() {
                draws.extend(
                    group.iter().map(|it| (it.sampling, Draw { row, uniform: it.uniform })),
                );
            }
            for alike in draws.chunk_by(|(a, _), (b, _)| a.draws_like(b)) {
                let (sampling, _) = alike[0];
                let own: Vec<Draw> = alike.iter().map(|&(_, draw)| draw).collect();
                sampled.extend(backend.sample(logits, sampling, &own)?);
            }
        }
        Ok(sampled)
    }

    /// A log-probability for each target. Targets come sorted by node.
    pub fn log_probs(
        &self,
        backend: &B,
        outputs: In<B>,
        targets: &[Target],
        temperature: f32,
        scratch: &mut HeadScratch<B>,
        kept: &mut KeptLogits<B>,
    ) -> Result<Vec<f32>> {
        let mut log_probs = Vec::with_capacity(targets.len());
        for batch in LogitBatch::split(targets, backend.sizes().logit_rows) {
            let normed = self.normalise(backend, outputs, &batch.nodes, &mut scratch.layer)?;
            let passing = scratch.logits.rows_mut(&(0..normed.rows));
            let mut logits = kept.rows_for(&batch.nodes).unwrap_or(passing);
            self.project(backend, normed, logits.reborrow());
            let real = self.real(logits.as_input());
            log_probs.extend(backend.log_probs(real, temperature, &batch.labels)?);
        }
        Ok(log_probs)
    }

    /// Adds the targets' gradients to `d_outputs`.
    pub fn backward(
        &self,
        backend: &B,
        scored: &Scored<B>,
        loss: &TargetGradients,
        scratch: &mut HeadScratch<B>,
        mut d_outputs: Out<B>,
        gradient: &mut Gradient<B>,
    ) -> Result<()> {
        let HeadScratch { layer, logits, d_logits } = scratch;
        for batch in LogitBatch::split(&loss.targets, backend.sizes().logit_rows) {
            let n = &(0..batch.nodes.len());
            let normed = self.normalise(backend, scored.outputs, &batch.nodes, layer)?;
            let nodes = batch.nodes.iter().map(|&node| scored.scored_nodes[node as usize]);
            match scored.logits.find(nodes) {
                Some((kept, rows)) => {
                    backend.gather(kept, &backend.indices(&rows)?, logits.rows_mut(n));
                }
                None => self.project(backend, normed, logits.rows_mut(n)),
            }
            let Scratch { hidden, temporaries, d, .. } = layer;

            let (real, own) = (self.real(logits.rows_mut(n)), &loss.gradients[batch.targets]);
            backend.log_probs_backward(&batch.labels, own, loss.temperature, real);
            let spare = self.real_tokens..logits.rows(n).cols;
            backend.fill_zero(logits.rows_mut(n).columns(spare));

            let (d_logits, weight) = (d_logits.factor(backend, logits.rows(n)), &self.weight.value);
            backend.linear_backward(d_logits, weight, self.scale, Write::Set, d.normed.rows_mut(n));
            self.weight.add_gradient(
                backend,
                d_logits,
                temporaries.normed.rows(n),
                self.scale,
                gradient,
            );
            backend.fill_zero(d.hidden.rows_mut(n));
            let dx = d.hidden.rows_mut(n);
            self.norm.backward(backend, d.normed.rows(n), hidden.rows(n), dx, gradient);
            self.mlp.backward(backend, n, layer, gradient);
            let nodes = backend.indices(&batch.nodes)?;
            backend.scatter_add(layer.d.hidden.rows(n), &nodes, d_outputs.reborrow());
        }
        Ok(())
    }
}
