//! The buffers that a layer works in, with a row per node.

use std::ops::Range;

use crate::backend::{Backend, Sizes, Table};
use crate::types::MAX_MERGED;
use crate::{Config, Result};

const F32: usize = size_of::<f32>();

/// What a layer's backward needs from its forward, besides the layer's input.
/// Whatever is cheap to compute again is left out.
pub(crate) struct Activations<B: Backend> {
    /// `[query | key | value]`, before head norms and RoPE.
    pub qkv: Table<B>,
    pub attended: Table<B>,
    pub log_totals: Table<B>,
    /// The results of attention and of the MLP. They have no columns unless a norm follows them.
    pub attention_output: Table<B>,
    pub mlp_output: Table<B>,
    /// The residual stream between attention and the MLP.
    pub middle: Table<B>,
    pub gate_up: Table<B>,
}

impl<B: Backend> Activations<B> {
    pub fn new(backend: &B, config: &Config, rank: usize, rows: usize) -> Result<Self> {
        let table = |cols| Table::of_activations(backend, rows, cols);
        Ok(Self {
            qkv: table(config.qkv_width())?,
            attended: Table::of_inputs(backend, rows, config.heads.query_width(), rank)?,
            log_totals: Table::new(backend, rows, log_totals_width(config, backend.sizes()))?,
            attention_output: table(attention_output_width(config))?,
            mlp_output: table(mlp_output_width(config))?,
            middle: Table::new(backend, rows, config.hidden)?,
            gate_up: table(2 * config.intermediate)?,
        })
    }

    pub fn tables(&self) -> [&Table<B>; 7] {
        [
            &self.qkv,
            &self.attended,
            &self.log_totals,
            &self.attention_output,
            &self.mlp_output,
            &self.middle,
            &self.gate_up,
        ]
    }

    pub fn tables_mut(&mut self) -> [&mut Table<B>; 7] {
        [
            &mut self.qkv,
            &mut self.attended,
            &mut self.log_totals,
            &mut self.attention_output,
            &mut self.mlp_output,
            &mut self.middle,
            &mut self.gate_up,
        ]
    }
}

/// The bytes in one row of [`Activations`].
pub(crate) fn activations_bytes(config: &Config, rank: usize, sizes: Sizes) -> usize {
    let outputs = attention_output_width(config) + mlp_output_width(config);
    let attended = config.heads.query_width() + sizes.spare_columns(rank);
    let activations = config.qkv_width() + attended + 2 * config.intermediate + outputs;
    sizes.activation_bytes * activations + F32 * (config.hidden + log_totals_width(config, sizes))
}

fn log_totals_width(config: &Config, sizes: Sizes) -> usize {
    if sizes.keeps_log_totals { config.heads.query } else { 0 }
}

fn attention_output_width(config: &Config) -> usize {
    config.family.modules.attention_output_norm.map_or(0, |_| config.hidden)
}

fn mlp_output_width(config: &Config) -> usize {
    config.family.modules.mlp_output_norm.map_or(0, |_| config.hidden)
}

fn addend_width(config: &Config, sizes: Sizes) -> usize {
    if config.multipliers.residual == 1.0 && !sizes.has_narrow_activations() {
        attention_output_width(config).max(mlp_output_width(config))
    } else {
        config.hidden
    }
}

/// Where a forward saves its activations.
pub(crate) struct SaveTo<'a, B: Backend> {
    pub saved: &'a mut Activations<B>,
    pub rows: &'a Range<usize>,
    /// Otherwise the forward leaves out what only a backward would read.
    pub is_for_backward: bool,
}

/// An adapter's `A x`, and its gradient.
pub(crate) struct LowRank<B: Backend> {
    pub values: Table<B>,
    pub gradient: Table<B>,
}

/// What the projections work in.
pub(crate) struct Branch<B: Backend> {
    /// What is about to be added to the residual stream, or its gradient. It has no columns where
    /// projections read and write that stream themselves.
    pub addend: Table<B>,
    pub low_rank: LowRank<B>,
}

/// Values that live only within a layer.
pub(crate) struct Temporaries<B: Backend> {
    pub normed: Table<B>,
    pub queries: Table<B>,
    pub activated: Table<B>,
    pub branch: Branch<B>,
}

/// The loss's gradient for the values of the same names.
pub(crate) struct ActivationGradients<B: Backend> {
    /// Of the residual stream: carried from layer to layer.
    pub hidden: Table<B>,
    pub normed: Table<B>,
    pub qkv: Table<B>,
    pub queries: Table<B>,
    pub keys_values: Table<B>,
    pub attended: Table<B>,
    pub gate_up: Table<B>,
    pub activated: Table<B>,
}

pub(crate) struct Scratch<B: Backend> {
    pub rows: usize,
    /// The residual stream.
    pub hidden: Table<B>,
    /// The residual stream as it entered the layer.
    pub input: Table<B>,
    pub keys_values: Table<B>,
    pub saved: Activations<B>,
    pub temporaries: Temporaries<B>,
    pub d: ActivationGradients<B>,
}

impl<B: Backend> Scratch<B> {
    pub fn new(backend: &B, config: &Config, rank: usize, rows: usize) -> Result<Self> {
        let stream = || Table::new(backend, rows, config.hidden);
        let table = |cols| Table::of_activations(backend, rows, cols);
        let inputs = |cols| Table::of_inputs(backend, rows, cols, rank);
        let (queries, keys_values) = (config.heads.query_width(), 2 * config.heads.key_width());
        Ok(Self {
            rows,
            hidden: stream()?,
            input: stream()?,
            keys_values: table(keys_values)?,
            saved: Activations::new(backend, config, rank, rows)?,
            temporaries: Temporaries {
                normed: inputs(config.hidden)?,
                queries: table(queries)?,
                activated: inputs(config.intermediate)?,
                branch: Branch {
                    addend: table(addend_width(config, backend.sizes()))?,
                    low_rank: LowRank {
                        values: table(MAX_MERGED * rank)?,
                        gradient: table(MAX_MERGED * rank)?,
                    },
                },
            },
            d: ActivationGradients {
                hidden: stream()?,
                normed: table(config.hidden)?,
                qkv: table(config.qkv_width())?,
                queries: table(queries)?,
                keys_values: table(keys_values)?,
                attended: table(queries)?,
                gate_up: table(2 * config.intermediate)?,
                activated: table(config.intermediate)?,
            },
        })
    }
}

/// The bytes in one row of a [`Scratch`], or a little more.
pub(crate) fn scratch_bytes(config: &Config, rank: usize, sizes: Sizes) -> usize {
    let with_gradient = config.qkv_width() + config.intermediate + MAX_MERGED * rank;
    let others = addend_width(config, sizes) + sizes.spare_columns(rank);
    2 * activations_bytes(config, rank, sizes)
        + sizes.activation_bytes * (2 * with_gradient + others)
        + F32 * 4 * config.hidden
}
