//! Whole products: the left operand is rounded to integers, and each block's sums are scaled back.

use std::ops::Range;

use rayon::prelude::*;

use super::kernel::Kernel;
use super::layout::{BLOCK, blocks, padded};
use super::matrix::Matrix;
use super::tile::{Sums, TILE_ROWS, Tile};
use crate::backend::Write;
use crate::backend::cpu::memory::{
    CACHE_LINE, Input, MIN_NUMBERS_PER_TASK, Output, SharedOutput, with_scratch,
};
use crate::backend::cpu::microkernel::{Size, prefetch};
use crate::backend::cpu::simd::{add_to, vectorized};
use crate::backend::cpu::tiles::{STRIP, share_strips};
use crate::types::Rounding;

/// The largest magnitude whose two bytes can both be signed, as NEON needs: 127 · 256 + 127. Adding
/// a weight to it, as AVX2 does, still fits in 16 bits.
const MAX_FACTOR: f32 = 32_639.0;
/// Widening a block once costs about as much as it saves on half as many rows.
const MIN_ROWS_TO_WIDEN: usize = 48;
const NUMBERS_PER_LINE: usize = CACHE_LINE / size_of::<f32>();

/// `y = scale · x wᵀ`
pub(in crate::backend::cpu) fn linear(
    kernel: Kernel,
    x: Input,
    w: &Matrix,
    scale: f32,
    write: Write,
    y: Output,
) {
    assert_eq!((x.rows, x.cols, y.cols), (y.rows, w.inputs, w.scales.len()));
    Product { kernel, w, is_transposed: false, scale, write }.run(x, y);
}

/// `dx = scale · dy w`
pub(in crate::backend::cpu) fn linear_backward(
    kernel: Kernel,
    dy: Input,
    w: &Matrix,
    scale: f32,
    write: Write,
    dx: Output,
) {
    assert_eq!((dy.rows, dy.cols, dx.cols), (dx.rows, w.scales.len(), w.inputs));
    Product { kernel, w, is_transposed: true, scale, write }.run(dy, dx);
}

struct Product<'a> {
    kernel: Kernel,
    w: &'a Matrix,
    /// Whether the sums run over the weight's outputs. Its scales then go into the left operand.
    is_transposed: bool,
    scale: f32,
    write: Write,
}

/// The left operand as integers. A row is its 16-bit factors, and then the [`Terms`] of each block.
#[derive(Clone, Copy)]
struct Factors<'a> {
    numbers: &'a [f32],
    depth: usize,
    row_step: usize,
}

/// What turns the sums of a row, or of a strip's outputs, back into numbers.
struct Terms<Scale, Excess> {
    scale: Scale,
    excess: Excess,
}

impl Factors<'_> {
    fn terms(&self, row: usize, block: &Range<usize>) -> Terms<f32, i32> {
        let at = row * self.row_step + padded(self.depth) / 2 + 2 * (block.start / BLOCK);
        Terms { scale: self.numbers[at], excess: bytemuck::cast(self.numbers[at + 1]) }
    }
}

impl Product<'_> {
    fn run(&self, x: Input, y: Output) {
        let (size, y) = (Size { rows: y.rows, cols: y.cols, depth: x.cols }, y.share());
        let row_step =
            padded(x.cols) / 2 + (2 * x.cols.div_ceil(BLOCK)).next_multiple_of(NUMBERS_PER_LINE);
        with_scratch(x.rows * row_step, |numbers| {
            let rows = numbers.par_chunks_mut(row_step).enumerate();
            let rows = rows.with_min_len((4 * MIN_NUMBERS_PER_TASK).div_ceil(x.cols));
            rows.for_each(|(row, to)| {
                vectorized!(self.kernel.simd, |_isa| self.round_row(x.row(row), to))
            });
            let factors = Factors { numbers, depth: x.cols, row_step };
            share_strips(size, self.is_transposed, |rows, cols| {
                let part = Part { factors, rows, cols, y: &y };
                // Three bytes a weight: a transposed block, and a widened one.
                with_scratch(STRIP * BLOCK * 3 / size_of::<f32>(), |scratch| {
                    vectorized!(self.kernel.simd, |_isa| self.strip(&part, scratch));
                });
            });
        });
    }

    #[inline(always)]
    fn round_row(&self, x: &[f32], to: &mut [f32]) {
        let (factors, terms) = to.split_at_mut(padded(x.len()) / 2);
        let factors: &mut [i16] = bytemuck::cast_slice_mut(factors);
        factors[x.len()..].fill(0);
        for (block, (x, factors)) in x.chunks(BLOCK).zip(factors.chunks_mut(BLOCK)).enumerate() {
            terms[2 * block] = if self.is_transposed {
                let weight_scales = &self.w.scales[block * BLOCK..];
                round(x.iter().zip(weight_scales).map(|(x, scale)| x * scale), factors)
            } else {
                round(x.iter().copied(), factors)
            };
            terms[2 * block + 1] = bytemuck::cast(self.kernel.prepare(factors));
        }
    }

    #[inline(always)]
    fn strip(&self, part: &Part, scratch: &mut [f32]) {
        let (transposed, widened) = bytemuck::cast_slice_mut(scratch).split_at_mut(STRIP * BLOCK);
        let (kernel, first) = (self.kernel, part.cols.start);
        let mut scale = [self.scale; STRIP];
        if !self.is_transposed {
            for (scale, own) in scale.iter_mut().zip(&self.w.scales[part.cols.clone()]) {
                *scale *= own;
            }
        }
        for inputs in blocks(part.factors.depth) {
            let len = STRIP * inputs.len();
            let (weights, upcoming, excess) = if self.is_transposed {
                self.w.transpose(first, &inputs, &mut transposed[..len]);
                (&transposed[..len], &[][..], kernel.excess(&transposed[..len]))
            } else {
                let (weights, rest) = self.w.starting_at(first, &inputs).split_at(len);
                (weights, &rest[..len.min(rest.len())], self.w.excess(first, &inputs))
            };
            let write = if inputs.start == 0 { self.write } else { Write::Add };
            let block = Block { inputs, upcoming, terms: Terms { scale, excess }, write };
            match kernel.multiply_widened().filter(|_| part.rows.len() >= MIN_ROWS_TO_WIDEN) {
                Some(multiply) => {
                    let widened: &mut [i16] = &mut bytemuck::cast_slice_mut(widened)[..len];
                    for (wide, &weight) in widened.iter_mut().zip(weights) {
                        *wide = i16::from(weight);
                    }
                    part.multiply(&block, widened, multiply);
                }
                None => part.multiply(&block, weights, |tile, sums| kernel.multiply(tile, sums)),
            }
        }
    }
}

/// One thread's rows of a strip of the result.
struct Part<'a> {
    factors: Factors<'a>,
    rows: Range<usize>,
    cols: Range<usize>,
    y: &'a SharedOutput<'a>,
}

/// What goes with a block of weights.
struct Block<'a> {
    inputs: Range<usize>,
    /// The next block's weights.
    upcoming: &'a [i8],
    terms: Terms<[f32; STRIP], Sums>,
    write: Write,
}

impl Part<'_> {
    #[inline(always)]
    fn multiply<W>(&self, block: &Block, weights: &[W], kernel: impl Fn(Tile<W>, &mut [Sums])) {
        let Self { factors, rows, cols, y } = self;
        let integers: &[i16] = bytemuck::cast_slice(factors.numbers);
        let span = |row: usize| row * y.stride + cols.start..row * y.stride + cols.end;
        // Each tile fetches a share of the next block, so that memory and arithmetic overlap.
        let mut upcoming =
            block.upcoming.chunks(weights.len().div_ceil(rows.len().div_ceil(TILE_ROWS)));
        let mut sums = [[0; STRIP]; TILE_ROWS];
        for first in rows.clone().step_by(TILE_ROWS) {
            let own = first..rows.end.min(first + TILE_ROWS);
            // The results lie too far apart for the hardware to foresee them.
            for row in own.clone() {
                for at in span(row).step_by(NUMBERS_PER_LINE) {
                    prefetch(y.pointer(at..at));
                }
            }
            let tile = Tile {
                factors: &integers[2 * first * factors.row_step + block.inputs.start..],
                row_step: 2 * factors.row_step,
                weights,
                upcoming: upcoming.next().unwrap_or_default(),
            };
            kernel(tile, &mut sums[..own.len()]);
            for (row, sums) in own.zip(&sums) {
                // SAFETY: `pointer` checks the span, and each part of a strip has one thread.
                let y = unsafe { std::slice::from_raw_parts_mut(y.pointer(span(row)), cols.len()) };
                scale_back(sums, factors.terms(row, &block.inputs), &block.terms, block.write, y);
            }
        }
    }
}

/// Fills `factors`, and returns their scale.
#[inline(always)]
fn round(values: impl Iterator<Item = f32> + Clone, factors: &mut [i16]) -> f32 {
    let rounding = Rounding::fitting(values.clone(), MAX_FACTOR);
    for (factor, value) in factors.iter_mut().zip(values) {
        *factor = rounding.apply(value);
    }
    rounding.scale
}

#[inline(always)]
fn scale_back(
    sums: &Sums,
    row: Terms<f32, i32>,
    cols: &Terms<[f32; STRIP], Sums>,
    write: Write,
    y: &mut [f32],
) {
    let mut values = [0.0; STRIP];
    for (col, value) in values.iter_mut().enumerate() {
        let sum = sums[col].wrapping_sub(row.excess).wrapping_sub(cols.excess[col]);
        *value = sum as f32 * row.scale * cols.scale[col];
    }
    match (write, y.first_chunk_mut()) {
        // A whole strip has a known length, and so needs no loop.
        (Write::Set, Some(whole)) => *whole = values,
        (Write::Add, Some(whole)) => add_to(whole, &values),
        (Write::Set, None) => y.copy_from_slice(&values[..y.len()]),
        (Write::Add, None) => add_to(y, &values),
    }
}
