//! From final hidden states to logits and back. Logits exist only for rows that predict an answer
//! token, and only a chunk of rows at a time.

use std::ops::Range;

use super::weight::{Matrix, Norm};
use crate::backend::{Backend, Draw, In, Table, Write};
use crate::sampler::Sampling;
use crate::shards::Gradient;
use crate::tree::Target;
use crate::{Config, Result};

/// Enough rows to amortise reading the vocabulary's weights; 48 MiB of logits for SmolLM2.
pub(crate) const LOGIT_ROWS: usize = 256;

pub(crate) struct Head<B: Backend> {
    pub(super) norm: Norm<B>,
    pub(super) weight: Matrix<B>,
    /// Embedding rows past the tokenizer's last id are never sampled or counted.
    pub real_tokens: usize,
}

pub(crate) struct HeadScratch<B: Backend> {
    hidden: Table<B>,
    normed: Table<B>,
    logits: Table<B>,
    d_normed: Table<B>,
    d_hidden: Table<B>,
}

impl<B: Backend> HeadScratch<B> {
    pub fn new(backend: &B, config: &Config) -> Result<Self> {
        let table = |cols| Table::new(backend, LOGIT_ROWS, cols);
        Ok(Self {
            hidden: table(config.hidden)?,
            normed: table(config.hidden)?,
            logits: table(config.vocabulary)?,
            d_normed: table(config.hidden)?,
            d_hidden: table(config.hidden)?,
        })
    }
}

/// A run of targets or draws that touches at most [`LOGIT_ROWS`] rows.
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
        let n = &(0..rows.len());
        backend.gather(outputs, &backend.indices(rows)?, scratch.hidden.rows_mut(n));
        self.norm.forward(backend, scratch.hidden.rows(n), scratch.normed.rows_mut(n));
        let logits = scratch.logits.rows_mut(n);
        backend.linear(scratch.normed.rows(n), &self.weight.value, 1.0, Write::Set, logits);
        Ok(scratch.logits.rows(n).columns(0..self.real_tokens))
    }

    /// A token and its log-probability for each draw. Draws come sorted by row.
    pub fn sample(
        &self,
        backend: &B,
        outputs: In<B>,
        (draws, sampling): (&[Draw], &Sampling),
        scratch: &mut HeadScratch<B>,
    ) -> Result<Vec<(u32, f32)>> {
        let mut sampled = Vec::with_capacity(draws.len());
        for chunk in Chunk::split(draws.iter().map(|draw| draw.row)) {
            let own = draws[chunk.items].iter().zip(chunk.local_rows);
            let own: Vec<Draw> = own.map(|(&draw, row)| Draw { row, ..draw }).collect();
            let logits = self.logits(backend, outputs, &chunk.rows, scratch)?;
            sampled.extend(backend.sample(logits, sampling, &own)?);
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
            let HeadScratch { hidden, normed, logits, d_normed, d_hidden } = scratch;

            let real = logits.rows_mut(n).columns(0..self.real_tokens);
            let own = &gradients[chunk.items.clone()];
            backend.log_probs_backward(&chunk.local_targets(targets), own, temperature, real);
            let spare = self.real_tokens..logits.rows(n).cols;
            backend.fill_zero(logits.rows_mut(n).columns(spare));

            let (d_logits, weight) = (logits.rows(n), &self.weight.value);
            backend.linear_backward(d_logits, weight, 1.0, Write::Set, d_normed.rows_mut(n));
            self.weight.add_gradient(backend, d_logits, normed.rows(n), 1.0, gradient);
            backend.fill_zero(d_hidden.rows_mut(n));
            let dx = d_hidden.rows_mut(n);
            self.norm.backward(backend, d_normed.rows(n), hidden.rows(n), dx, gradient);
            let all = d_outputs.rows_mut(&(0..output_rows.len()));
            backend.scatter_add(d_hidden.rows(n), &backend.indices(&chunk.rows)?, all);
        }
        Ok(())
    }
}
