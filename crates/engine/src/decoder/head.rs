//! From the last layer's attention to logits and back. No other row attends to what happens here,
//! so it is done only for rows that predict an answer token, a chunk of them at a time.

use std::ops::Range;

use super::mlp::Mlp;
use super::scratch::Scratch;
use super::weight::{Matrix, Norm};
use crate::backend::{Backend, Draw, In, Table, View, Write};
use crate::sampler::Sampling;
use crate::shards::Gradient;
use crate::tree::Target;
use crate::{Config, Result};

/// Enough rows to amortise reading the vocabulary's weights; 48 MiB of logits for SmolLM2.
pub(crate) const LOGIT_ROWS: usize = 256;

pub(crate) struct Head<B: Backend> {
    pub(super) mlp: Mlp<B>,
    pub(super) norm: Norm<B>,
    pub(super) weight: Matrix<B>,
    /// Embedding rows past the tokenizer's last id are never sampled or counted.
    pub real_tokens: usize,
}

pub(crate) struct HeadScratch<B: Backend> {
    layer: Scratch<B>,
    logits: Table<B>,
}

impl<B: Backend> HeadScratch<B> {
    pub fn new(backend: &B, config: &Config, rank: usize) -> Result<Self> {
        Ok(Self {
            layer: Scratch::new(backend, config, rank, LOGIT_ROWS)?,
            logits: Table::new(backend, LOGIT_ROWS, config.vocabulary)?,
        })
    }
}

/// The row that predicts a token, and a row to contrast it with, by a weight.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Reading {
    pub row: usize,
    pub contrast: Option<(usize, f32)>,
}

/// One token to sample, with its random number in `[0, 1)`.
pub(crate) struct Pick<'a> {
    pub reading: Reading,
    pub sampling: &'a Sampling,
    pub uniform: f64,
}

/// A run of targets that touches at most [`LOGIT_ROWS`] rows.
struct Chunk {
    items: Range<usize>,
    rows: Vec<u32>,
    /// For each item, its row's index in `rows`.
    local_rows: Vec<usize>,
}

impl Chunk {
    fn split(sorted_rows: impl Iterator<Item = usize>) -> Vec<Self> {
        let mut chunks: Vec<Self> = Vec::new();
        for (item, row) in sorted_rows.enumerate() {
            let row = row as u32;
            let fits =
                |chunk: &Self| chunk.rows.len() < LOGIT_ROWS || chunk.rows.last() == Some(&row);
            if !chunks.last().is_some_and(fits) {
                chunks.push(Self { items: item..item, rows: Vec::new(), local_rows: Vec::new() });
            }
            let chunk = chunks.last_mut().expect("pushed above");
            if chunk.rows.last() != Some(&row) {
                chunk.rows.push(row);
            }
            chunk.local_rows.push(chunk.rows.len() - 1);
            chunk.items.end += 1;
        }
        chunks
    }

    fn local_targets(&self, all: &[Target]) -> Vec<Target> {
        let own = all[self.items.clone()].iter().zip(&self.local_rows);
        own.map(|(&target, &row)| Target { row, ..target }).collect()
    }
}

impl<B: Backend> Head<B> {
    /// The logits of at most [`LOGIT_ROWS`] rows of `outputs`.
    pub fn logits<'a>(
        &self,
        backend: &B,
        outputs: In<B>,
        rows: &[u32],
        scratch: &'a mut HeadScratch<B>,
    ) -> Result<In<'a, B>> {
        self.normalise(backend, outputs, rows, scratch)?;
        Ok(self.project(backend, rows.len(), scratch))
    }

    fn normalise<'a>(
        &self,
        backend: &B,
        outputs: In<B>,
        rows: &[u32],
        scratch: &'a mut HeadScratch<B>,
    ) -> Result<In<'a, B>> {
        let n = &(0..rows.len());
        let Scratch { hidden, record, temporaries, .. } = &mut scratch.layer;
        backend.gather(outputs, &backend.indices(rows)?, hidden.rows_mut(n));
        self.mlp.forward(backend, hidden.rows_mut(n), (record, n), temporaries);
        self.norm.forward(backend, hidden.rows(n), temporaries.normed.rows_mut(n));
        Ok(temporaries.normed.rows(n))
    }

    fn project<'a>(&self, backend: &B, rows: usize, scratch: &'a mut HeadScratch<B>) -> In<'a, B> {
        let n = &(0..rows);
        let normed = scratch.layer.temporaries.normed.rows(n);
        backend.linear(normed, &self.weight.value, 1.0, Write::Set, scratch.logits.rows_mut(n));
        scratch.logits.rows(n).columns(0..self.real_tokens)
    }

    /// Logits are linear in the normed rows, so a contrast is mixed there, where rows are short.
    fn mixed_logits<'a>(
        &self,
        backend: &B,
        outputs: In<B>,
        readings: &[Reading],
        scratch: &'a mut HeadScratch<B>,
    ) -> Result<In<'a, B>> {
        let rows: Vec<u32> = readings.iter().map(|it| it.row as u32).collect();
        if readings.iter().all(|it| it.contrast.is_none()) {
            return self.logits(backend, outputs, &rows, scratch);
        }
        let contrasts = readings.iter().map(|it| it.contrast.unwrap_or((it.row, 0.0)));
        let (other_rows, weights): (Vec<u32>, Vec<f32>) =
            contrasts.map(|(row, weight)| (row as u32, weight)).unzip();
        let mut mixed = backend.download(self.normalise(backend, outputs, &rows, scratch)?)?;
        let others = backend.download(self.normalise(backend, outputs, &other_rows, scratch)?)?;
        for (at, (own, other)) in mixed.iter_mut().zip(others).enumerate() {
            *own += weights[at / outputs.cols] * (*own - other);
        }
        let mixed = backend.upload(&mixed)?;
        let normed = scratch.layer.temporaries.normed.rows_mut(&(0..rows.len()));
        backend.copy(View::dense(&mixed, 0, rows.len(), outputs.cols), normed);
        Ok(self.project(backend, rows.len(), scratch))
    }

    /// A token and its log-probability for each pick. Neighbours with one reading share its logits.
    pub fn sample(
        &self,
        backend: &B,
        outputs: In<B>,
        picks: &[Pick],
        scratch: &mut HeadScratch<B>,
    ) -> Result<Vec<(u32, f32)>> {
        let mut sampled = Vec::with_capacity(picks.len());
        let groups: Vec<_> = picks.chunk_by(|a, b| a.reading == b.reading).collect();
        for chunk in groups.chunks(LOGIT_ROWS) {
            let readings: Vec<_> = chunk.iter().map(|group| group[0].reading).collect();
            let logits = self.mixed_logits(backend, outputs, &readings, scratch)?;
            let mut draws = Vec::new();
            for (row, group) in chunk.iter().enumerate() {
                draws.extend(
                    group.iter().map(|it| (it.sampling, Draw { row, uniform: it.uniform })),
                );
            }
            for alike in draws.chunk_by(|a, b| a.0.draws_like(b.0)) {
                let own: Vec<Draw> = alike.iter().map(|pair| pair.1).collect();
                sampled.extend(backend.sample(logits, alike[0].0, &own)?);
            }
        }
        Ok(sampled)
    }

    /// A log-probability for each target. Targets come sorted by row.
    pub fn log_probs(
        &self,
        backend: &B,
        outputs: In<B>,
        (targets, temperature): (&[Target], f32),
        scratch: &mut HeadScratch<B>,
    ) -> Result<Vec<f32>> {
        let mut log_probs = Vec::with_capacity(targets.len());
        for chunk in Chunk::split(targets.iter().map(|target| target.row)) {
            let logits = self.logits(backend, outputs, &chunk.rows, scratch)?;
            log_probs.extend(backend.log_probs(
                logits,
                temperature,
                &chunk.local_targets(targets),
            )?);
        }
        Ok(log_probs)
    }

    /// Adds the targets' gradients to `d_outputs`, whose row `i` is row `output_rows[i]` of `outputs`.
    pub fn backward(
        &self,
        backend: &B,
        (outputs, output_rows): (In<B>, &[u32]),
        (targets, gradients, temperature): (&[Target], &[f32], f32),
        scratch: &mut HeadScratch<B>,
        d_outputs: &mut Table<B>,
        gradient: &mut Gradient<B>,
    ) -> Result<()> {
        for chunk in Chunk::split(targets.iter().map(|target| target.row)) {
            let n = &(0..chunk.rows.len());
            let rows: Vec<u32> = chunk.rows.iter().map(|&row| output_rows[row as usize]).collect();
            self.logits(backend, outputs, &rows, scratch)?;
            let HeadScratch { layer, logits } = scratch;
            let Scratch { hidden, record, temporaries, deltas: d, .. } = layer;

            let real = logits.rows_mut(n).columns(0..self.real_tokens);
            let own = &gradients[chunk.items.clone()];
            backend.log_probs_backward(&chunk.local_targets(targets), own, temperature, real);
            let spare = self.real_tokens..logits.rows(n).cols;
            backend.fill_zero(logits.rows_mut(n).columns(spare));

            let (d_logits, weight) = (logits.rows(n), &self.weight.value);
            backend.linear_backward(d_logits, weight, 1.0, Write::Set, d.normed.rows_mut(n));
            self.weight.add_gradient(backend, d_logits, temporaries.normed.rows(n), 1.0, gradient);
            backend.fill_zero(d.hidden.rows_mut(n));
            let dx = d.hidden.rows_mut(n);
            self.norm.backward(backend, d.normed.rows(n), hidden.rows(n), dx, gradient);
            self.mlp.backward(backend, (record, n), temporaries, d, gradient);
            let all = d_outputs.rows_mut(&(0..output_rows.len()));
            backend.scatter_add(d.hidden.rows(n), &backend.indices(&chunk.rows)?, all);
        }
        Ok(())
    }
}
