//! The arguments of the coarse operations, and each operation put together from simple kernels.
//! A back end for which a launch costs much replaces these with kernels of its own.

use std::ops::Range;

use super::{Backend, In, Out, Write};
use crate::types::Heads;

/// `x Wᵀ + bias`, and what an adapter adds to that.
pub(crate) struct Projection<'a, B: Backend> {
    pub weight: &'a B::Matrix,
    pub bias: Option<In<'a, B>>,
    pub adapter: Option<AdapterWeights<'a, B>>,
}

/// Adds `scale · B A x` to the columns of each of the projections that a matrix merges.
pub(crate) struct AdapterWeights<'a, B: Backend> {
    /// The projections' `A` matrices, stacked.
    pub down: &'a B::Matrix,
    pub ups: Vec<UpWeight<'a, B>>,
    pub scale: f32,
}

/// One projection's `B`, with the columns that it reads and writes.
pub(crate) struct UpWeight<'a, B: Backend> {
    pub weight: &'a B::Matrix,
    pub ranks: Range<usize>,
    pub outputs: Range<usize>,
}

impl<B: Backend> AdapterWeights<'_, B> {
    /// The rows of `down`.
    pub fn ranks(&self) -> usize {
        self.ups.last().map_or(0, |up| up.ranks.end)
    }
}

/// Normalises each run of `weight.cols` numbers: a whole row, or each head of it.
pub(crate) struct RmsNorm<'a, B: Backend> {
    pub weight: In<'a, B>,
    pub epsilon: f32,
}

/// What happens to queries and keys between their projection and attention.
pub(crate) struct HeadSteps<'a, B: Backend> {
    pub heads: Heads,
    /// Of the queries, and of the keys: each for one head at a time, or for all together.
    pub norms: Option<[RmsNorm<'a, B>; 2]>,
    /// A row of `[cosines | sines]` per node, unless there is no RoPE.
    pub rotations: Option<In<'a, B>>,
}

pub(super) fn project<B: Backend>(
    backend: &B,
    x: In<B>,
    projection: &Projection<B>,
    write: Write,
    mut y: Out<B>,
    mut low_rank: Out<B>,
) {
    backend.linear(x, projection.weight, 1.0, write, y.reborrow());
    if let Some(bias) = projection.bias {
        backend.add(bias.repeated(x.rows), y.reborrow());
    }
    if let Some(adapter) = &projection.adapter {
        let all_ranks = low_rank.reborrow().columns(0..adapter.ranks());
        backend.linear(x, adapter.down, 1.0, Write::Set, all_ranks);
        for up in &adapter.ups {
            let projected = low_rank.as_input().columns(up.ranks.clone());
            let y = y.reborrow().columns(up.outputs.clone());
            backend.linear(projected, up.weight, adapter.scale, Write::Add, y);
        }
    }
}

pub(super) fn split_heads<B: Backend>(
    backend: &B,
    qkv: In<B>,
    steps: &HeadSteps<B>,
    queries: Out<B>,
    mut keys_values: Out<B>,
) {
    let [query_columns, key_columns, value_columns] = steps.heads.qkv_columns();
    let width = steps.heads.key_width();
    backend.copy(qkv.columns(value_columns), keys_values.reborrow().columns(width..2 * width));
    let parts = [(query_columns, queries), (key_columns, keys_values.columns(0..width))];
    for (part, (columns, mut y)) in parts.into_iter().enumerate() {
        match &steps.norms {
            Some(norms) => {
                let RmsNorm { weight, epsilon } = norms[part];
                backend.rms_norm(qkv.columns(columns), weight, epsilon, y.reborrow());
            }
            None => backend.copy(qkv.columns(columns), y.reborrow()),
        }
        if let Some(rotations) = steps.rotations {
            backend.rope(rotations, steps.heads.size, 1.0, y);
        }
    }
}
