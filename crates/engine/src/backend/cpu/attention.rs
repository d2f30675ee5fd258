//! Attention over a tree, a tile of nodes and a key-value head at a time, in memory linear in the
//! keys.
//!
//! Scores are held as `[key, query]`, so the softmax runs down the keys with a query in each lane.
//! Hidden keys add an exact zero, so a node's result does not depend on the nodes beside it.

use rayon::prelude::*;
use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdUnaryOp};
use rten_vecmath::Exp;

use super::attention_keys::{Gathered, head_stride};
use super::attention_plan::{Plan, Tile};
use super::memory::{Input, Output, SharedOutput, with_scratch};
use super::microkernel::{Left, Right, Size, multiply_into};
use super::simd::{InstructionSet, MAX_LANES, add_to, lanes, vectorized};
use super::threads::WorkItems;
use crate::types::Heads;

/// Tiles share keys, so their gradients are summed in this many parts: a fixed number, which
/// keeps the sum's order the same on any number of threads.
const GRADIENT_PARTS: usize = 4;

pub(super) fn forward(
    simd: InstructionSet,
    plan: &Plan,
    queries: Input,
    keys_values: Input,
    y: Output,
) {
    let y = y.share();
    let tiles = plan.tiles.len();
    WorkItems::new(plan.heads.key_value * tiles, 1).share(|tasks| {
        Gathered::with(plan, keys_values, |gathered| {
            for task in tasks {
                let block = Block::new(simd, plan, &plan.tiles[task % tiles], task / tiles);
                block.forward(queries, gathered, &y);
            }
        });
    });
}

#[derive(Clone, Copy)]
pub(super) struct BackwardInputs<'a> {
    pub dy: Input<'a>,
    pub queries: Input<'a>,
    pub keys_values: Input<'a>,
}

pub(super) fn backward(
    simd: InstructionSet,
    plan: &Plan,
    inputs: BackwardInputs,
    d_queries: Output,
    d_keys_values: Output,
) {
    let d_queries = d_queries.share();
    let Heads { key_value, size, .. } = plan.heads;
    let part_len = inputs.keys_values.rows * 2 * size;
    with_scratch(key_value * GRADIENT_PARTS * part_len, |parts| {
        parts.par_chunks_mut(part_len).enumerate().for_each(|(task, part)| {
            part.fill(0.0);
            Gathered::with(plan, inputs.keys_values, |gathered| {
                for tile in plan.tiles.iter().skip(task % GRADIENT_PARTS).step_by(GRADIENT_PARTS) {
                    let block = Block::new(simd, plan, tile, task / GRADIENT_PARTS);
                    block.backward(inputs, gathered, &d_queries, part);
                }
            });
        });
        d_keys_values.for_each_row(|key, row| {
            row.fill(0.0);
            let (d_keys, d_values) = row.split_at_mut(key_value * size);
            for (task, part) in parts.chunks(part_len).enumerate() {
                let (d_key, d_value) = part[key * 2 * size..][..2 * size].split_at(size);
                let head = task / GRADIENT_PARTS * size;
                add_to(&mut d_keys[head..], d_key);
                add_to(&mut d_values[head..], d_value);
            }
        });
    });
}

/// One tile under one key-value head.
struct Block<'a> {
    simd: InstructionSet,
    heads: Heads,
    scale: f32,
    tile: &'a Tile,
    head: usize,
    queries: usize,
    /// The number of queries and the size of a head, padded to whole vectors.
    query_stride: usize,
    head_stride: usize,
}

impl<'a> Block<'a> {
    fn new(simd: InstructionSet, plan: &Plan, tile: &'a Tile, head: usize) -> Self {
        let Plan { heads, scale, .. } = *plan;
        let queries = tile.nodes.len() * heads.group();
        Self {
            simd,
            heads,
            scale,
            tile,
            head,
            queries,
            query_stride: queries.next_multiple_of(simd.lanes()),
            head_stride: head_stride(heads),
        }
    }

    /// The lengths of buffers shaped `[key, head]`, `[query, head]` and `[key, query]`.
    fn lengths(&self) -> (usize, usize, usize) {
        let keys = self.tile.key_count;
        let per_query = self.query_stride * self.head_stride;
        (keys * self.head_stride, per_query, keys * self.query_stride)
    }

    /// The row and the first column of a query.
    fn locate(&self, query: usize) -> (usize, usize) {
        let group = self.heads.group();
        let head = self.head * group + query % group;
        (self.tile.nodes.start + query / group, head * self.heads.size)
    }

    /// Fills both `[query, head]` and `[head, query]`.
    fn gather_queries(&self, x: Input, rows: &mut [f32], transposed: &mut [f32]) {
        transposed.fill(0.0);
        for query in 0..self.queries {
            let (row, col) = self.locate(query);
            let head = &x.row(row)[col..col + self.heads.size];
            rows[query * self.head_stride..][..head.len()].copy_from_slice(head);
            for (column, &value) in transposed.chunks_mut(self.query_stride).zip(head) {
                column[query] = value;
            }
        }
    }

    fn write_queries(&self, rows: &[f32], y: &SharedOutput) {
        for query in 0..self.queries {
            let (row, col) = self.locate(query);
            let head = &rows[query * self.head_stride..][..self.heads.size];
            let start = row * y.stride + col;
            let to = y.pointer(start..start + head.len());
            // SAFETY: `pointer` checked the span, and each query belongs to one block.
            unsafe { to.copy_from_nonoverlapping(head.as_ptr(), head.len()) }
        }
    }

    /// `[key, head] × [head, query]`
    fn dot_products(&self, per_key: &[f32], transposed: &[f32], scale: f32, y: &mut [f32]) {
        let size =
            Size { rows: self.tile.key_count, cols: self.query_stride, depth: self.heads.size };
        let left = Left::rows(per_key, self.head_stride);
        let right = Right::rows(self.simd, transposed, self.query_stride);
        multiply_into(self.simd, size, left, right, scale, y, self.query_stride);
    }

    /// `[key, query]ᵀ × [key, head]`
    fn sum_over_keys(&self, scores: &[f32], per_key: &[f32], scale: f32, y: &mut [f32]) {
        let left = Left::transposed(scores, self.query_stride);
        self.combine_heads(left, self.queries, self.tile.key_count, per_key, scale, y);
    }

    /// `[key, query] × [query, head]`
    fn sum_over_queries(&self, scores: &[f32], per_query: &[f32], scale: f32, y: &mut [f32]) {
        let left = Left::rows(scores, self.query_stride);
        self.combine_heads(left, self.tile.key_count, self.queries, per_query, scale, y);
    }

    fn combine_heads(
        &self,
        weights: Left,
        rows: usize,
        depth: usize,
        heads: &[f32],
        scale: f32,
        y: &mut [f32],
    ) {
        let size = Size { rows, cols: self.heads.size, depth };
        let right = Right::rows(self.simd, heads, self.head_stride);
        multiply_into(self.simd, size, weights, right, scale, y, self.head_stride);
    }

    fn probabilities(&self, keys: &[f32], transposed_queries: &[f32], probs: &mut [f32]) {
        self.dot_products(keys, transposed_queries, self.scale, probs);
        vectorized!(self.simd, |isa| self.masked_softmax(isa, probs));
    }

    #[inline(always)]
    fn masked_softmax<I: Isa>(&self, isa: I, scores: &mut [f32]) {
        let (ops, bits) = (isa.f32(), isa.i32());
        for first in (0..self.query_stride).step_by(lanes::<I>()) {
            // Lanes past the last query take its mask, which keeps their softmax finite.
            let node_bits: [i32; MAX_LANES] = std::array::from_fn(|lane| {
                1 << ((first + lane).min(self.queries - 1) / self.heads.group())
            });
            let node_bits = bits.load(&node_bits);
            let hidden = ops.splat(f32::NEG_INFINITY);
            let mut max = hidden;
            let mut keys = scores[first..].chunks_mut(self.query_stride);
            for (len, seen_by) in self.tile.masks() {
                let seen_by = bits.and(bits.splat(seen_by.cast_signed()), node_bits);
                let is_hidden = bits.eq(seen_by, bits.zero());
                for key in keys.by_ref().take(len) {
                    let score = ops.select(hidden, ops.load(key), is_hidden);
                    ops.store(score, key);
                    max = ops.max(max, score);
                }
            }
            let mut sum = ops.zero();
            for key in scores[first..].chunks_mut(self.query_stride) {
                let weight = Exp::apply(isa, ops.sub(ops.load(key), max));
                ops.store(weight, key);
                sum = ops.add(sum, weight);
            }
            let share = ops.div(ops.one(), sum);
            for key in scores[first..].chunks_mut(self.query_stride) {
                ops.store(ops.mul(ops.load(key), share), key);
            }
        }
    }

    /// Turns the gradient of the probabilities into that of the scores.
    #[inline(always)]
    fn softmax_backward<I: Isa>(&self, isa: I, probs: &[f32], gradient: &mut [f32]) {
        let (ops, stride) = (isa.f32(), self.query_stride);
        for first in (0..stride).step_by(lanes::<I>()) {
            let mut mean = ops.zero();
            for (p, d) in probs[first..].chunks(stride).zip(gradient[first..].chunks(stride)) {
                mean = ops.mul_add(ops.load(p), ops.load(d), mean);
            }
            for (p, d) in probs[first..].chunks(stride).zip(gradient[first..].chunks_mut(stride)) {
                ops.store(ops.mul(ops.load(p), ops.sub(ops.load(d), mean)), d);
            }
        }
    }

    fn forward(&self, queries: Input, gathered: &mut Gathered, y: &SharedOutput) {
        let (_, per_query, scores) = self.lengths();
        with_scratch(2 * per_query + scores, |mut scratch| {
            let mut take = |len| scratch.split_off_mut(..len).expect("sized above");
            let (rows, transposed, probs) = (take(per_query), take(per_query), take(scores));
            gathered.load(self.tile, self.head);
            self.gather_queries(queries, rows, transposed);
            self.probabilities(gathered.keys, transposed, probs);
            self.sum_over_keys(probs, gathered.values, 1.0, rows);
            self.write_queries(rows, y);
        });
    }

    /// Recomputes the probabilities, and adds to `part`'s rows of `[d_key | d_value]`.
    fn backward(
        &self,
        inputs: BackwardInputs,
        gathered: &mut Gathered,
        d_queries: &SharedOutput,
        part: &mut [f32],
    ) {
        let BackwardInputs { dy, queries, .. } = inputs;
        let (per_key, per_query, scores) = self.lengths();
        with_scratch(2 * per_key + 3 * per_query + 2 * scores, |mut scratch| {
            let mut take = |len| scratch.split_off_mut(..len).expect("sized above");
            let (d_keys, d_values) = (take(per_key), take(per_key));
            let (probs, d_scores) = (take(scores), take(scores));
            let (query_rows, dy_rows) = (take(per_query), take(per_query));
            let transposed = take(per_query);

            gathered.load(self.tile, self.head);
            let Gathered { keys, values, .. } = gathered;
            self.gather_queries(queries, query_rows, transposed);
            self.probabilities(keys, transposed, probs);
            self.gather_queries(dy, dy_rows, transposed);
            self.dot_products(values, transposed, 1.0, d_scores);
            vectorized!(self.simd, |isa| self.softmax_backward(isa, probs, d_scores));

            let d_query_rows = transposed;
            self.sum_over_keys(d_scores, keys, self.scale, d_query_rows);
            self.write_queries(d_query_rows, d_queries);

            self.sum_over_queries(d_scores, query_rows, self.scale, d_keys);
            self.sum_over_queries(probs, dy_rows, 1.0, d_values);
            let size = self.heads.size;
            let rows = d_keys.chunks(self.head_stride).zip(d_values.chunks(self.head_stride));
            vectorized!(self.simd, |_isa| {
                for (key, (d_key, d_value)) in self.tile.keys().zip(rows) {
                    add_to(&mut part[key * 2 * size..][..size], d_key);
                    add_to(&mut part[(key * 2 + 1) * size..][..size], d_value);
                }
            });
        });
    }
}
