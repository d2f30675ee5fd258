//! Whole products: the left operand is rounded to integers, and each block's sums are scaled back.

use std::ops::Range;

use super::kernel::Kernel;
use super::layout::{BLOCK, PANEL, blocks, padded};
use super::matrix::Matrix;
use super::tile::{Sums, TILE_ROWS, Tile};
use crate::backend::Write;
use crate::backend::cpu::memory::{
    CACHE_LINE, Input, MIN_NUMBERS_PER_TASK, Output, SharedOutput, with_scratch,
};
use crate::backend::cpu::microkernel::{Size, prefetch};
use crate::backend::cpu::simd::{add_to, vectorized};
use crate::backend::cpu::threads::WorkItems;
use crate::backend::cpu::tiles::{STRIP, share_strips};
use crate::types::{hadamard, round_to_int8};

/// Rows that are multiplied together. The factors of more would not stay in the caches.
const MAX_ROWS: usize = 768;
/// Widening a block once costs about as much as it saves on half as many rows.
const MIN_ROWS_TO_WIDEN: usize = 48;
const F32: usize = size_of::<f32>();
const NUMBERS_PER_LINE: usize = CACHE_LINE / F32;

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
    /// Whether the sums run over the weight's outputs. Its scales then go into the left operand,
    /// and the result goes through [`hadamard`] in that operand's place.
    is_transposed: bool,
    scale: f32,
    write: Write,
}

/// Where the rounded left operand lies: `[block][row]`, so that a block is read from end to end.
/// Each record is a cache line that begins with the scale and the excess, and then the factors.
#[derive(Clone, Copy)]
struct Records {
    rows: usize,
    factor_bytes: usize,
}

impl Records {
    /// In f32 numbers, as the spans are.
    fn len(self, inputs: usize) -> usize {
        NUMBERS_PER_LINE + inputs * self.factor_bytes / F32
    }

    fn span(self, rows: Range<usize>, block: &Range<usize>) -> Range<usize> {
        let start = block.start / BLOCK * self.rows * self.len(BLOCK);
        start + rows.start * self.len(block.len())..start + rows.end * self.len(block.len())
    }
}

/// One thread's rows of a strip of the result.
struct Part<'a> {
    records: Records,
    rounded: &'a [f32],
    depth: usize,
    rows: Range<usize>,
    cols: Range<usize>,
    y: &'a SharedOutput<'a>,
}

/// A block of a strip's weights.
struct Block<'a, W> {
    inputs: Range<usize>,
    weights: &'a [W],
    excess: Sums,
}

impl Product<'_> {
    fn run(&self, x: Input, mut y: Output) {
        // Batches of equal size, so that the last is not a sliver.
        let at_once = x.rows.div_ceil(x.rows.div_ceil(MAX_ROWS).max(1)).max(1);
        for first in (0..x.rows).step_by(at_once) {
            let rows = first..x.rows.min(first + at_once);
            self.run_rows(x.row_range(rows.clone()), y.reborrow().row_range(rows));
        }
    }

    fn run_rows(&self, x: Input, y: Output) {
        let (size, y) = (Size { rows: y.rows, cols: y.cols, depth: x.cols }, y.share());
        let records = Records { rows: x.rows, factor_bytes: self.kernel.factor_bytes };
        with_scratch(x.cols.div_ceil(BLOCK) * x.rows * records.len(BLOCK), |rounded| {
            let to = SharedOutput::new(rounded, 0);
            WorkItems::new(x.rows, MIN_NUMBERS_PER_TASK.div_ceil(x.cols)).share(|rows| {
                vectorized!(self.kernel.simd, |_isa| self.round(x, rows, records, &to));
            });
            share_strips(size, self.is_transposed, |rows, cols| {
                let part = Part { records, rounded, depth: x.cols, rows, cols, y: &y };
                // Three bytes a weight: a transposed block, and a widened one.
                with_scratch(STRIP * (part.rows.len() + 3 * BLOCK / F32), |scratch| {
                    vectorized!(self.kernel.simd, |_isa| self.strip(&part, scratch));
                });
            });
        });
    }

    #[inline(always)]
    fn round(&self, x: Input, rows: Range<usize>, records: Records, to: &SharedOutput) {
        let (mut values, mut integers) = ([0.0; BLOCK], [0; BLOCK]);
        for row in rows {
            for (block, x) in blocks(x.cols).zip(x.row(row).chunks(BLOCK)) {
                let (values, integers) = (&mut values[..block.len()], &mut integers[..block.len()]);
                values[x.len()..].fill(0.0);
                if self.is_transposed {
                    let scaled = x.iter().zip(&self.w.scales[block.start..]);
                    values.iter_mut().zip(scaled).for_each(|(to, (x, scale))| *to = x * scale);
                } else {
                    values[..x.len()].copy_from_slice(x);
                    hadamard(values);
                }
                let span = records.span(row..row + 1, &block);
                // SAFETY: `pointer` checks the span, and each row has one thread.
                let record =
                    unsafe { std::slice::from_raw_parts_mut(to.pointer(span.clone()), span.len()) };
                let (terms, factors) = record.split_at_mut(NUMBERS_PER_LINE);
                terms[0] = round_to_int8(values, integers);
                let excess = self.kernel.prepare(integers, bytemuck::cast_slice_mut(factors));
                terms[1] = bytemuck::cast(excess);
            }
        }
    }

    #[inline(always)]
    fn strip(&self, part: &Part, scratch: &mut [f32]) {
        let (totals, copies) = scratch.split_at_mut(STRIP * part.rows.len());
        let (transposed, widened) = bytemuck::cast_slice_mut(copies).split_at_mut(STRIP * BLOCK);
        let (kernel, first) = (self.kernel, part.cols.start);
        for inputs in blocks(part.depth) {
            let len = STRIP * inputs.len();
            let (weights, excess) = if self.is_transposed {
                self.w.transpose(first, &inputs, &mut transposed[..len]);
                (&transposed[..len], kernel.excess(&transposed[..len]))
            } else {
                (&self.w.starting_at(first, &inputs)[..len], self.w.excess(first, &inputs))
            };
            let widened: &mut [i16] = &mut bytemuck::cast_slice_mut(widened)[..len];
            if part.rows.len() >= MIN_ROWS_TO_WIDEN
                && let Some(multiply) = kernel.widen(weights, widened)
            {
                self.multiply(part, &Block { inputs, weights: widened, excess }, totals, multiply);
            } else {
                let multiply = |tile: Tile, sums: &mut [Sums]| kernel.multiply(tile, sums);
                self.multiply(part, &Block { inputs, weights, excess }, totals, multiply);
            }
        }
    }

    /// Adds a block's products to `totals`, and after the last block writes those out. The result's
    /// own rows lie too far apart to stay in the caches from block to block.
    #[inline(always)]
    fn multiply<W>(
        &self,
        part: &Part,
        block: &Block<W>,
        totals: &mut [f32],
        kernel: impl Fn(Tile<W>, &mut [Sums]),
    ) {
        let (is_first, is_last) = (block.inputs.start == 0, block.inputs.end >= part.depth);
        let record_len = part.records.len(block.inputs.len());
        let records = &part.rounded[part.records.span(part.rows.clone(), &block.inputs)];
        let tiles =
            records.chunks(TILE_ROWS * record_len).zip(totals.chunks_mut(TILE_ROWS * STRIP));
        let mut sums = [[0; STRIP]; TILE_ROWS];
        for (index, (records, totals)) in tiles.enumerate() {
            let first = part.rows.start + index * TILE_ROWS;
            let rows = first..part.rows.end.min(first + TILE_ROWS);
            if is_last {
                for row in rows.clone() {
                    let lines = part.span(row).step_by(NUMBERS_PER_LINE);
                    lines.for_each(|at| prefetch(part.y.pointer(at..at)));
                }
            }
            let tile = Tile {
                factors: bytemuck::cast_slice(&records[NUMBERS_PER_LINE..]),
                row_step: record_len * F32,
                weights: block.weights,
                upcoming: self.upcoming(part, &block.inputs, index),
            };
            kernel(tile, &mut sums[..rows.len()]);
            let each_row = records.chunks(record_len).zip(&sums).zip(totals.as_chunks_mut().0);
            for ((record, sums), totals) in each_row {
                let (scale, excess) = (record[0], bytemuck::cast::<f32, i32>(record[1]));
                let mut values: [f32; STRIP] = if is_first { [0.0; STRIP] } else { *totals };
                for (col, value) in values.iter_mut().enumerate() {
                    // A check for overflow would keep this loop from being vectorised.
                    let sum = sums[col].wrapping_sub(excess).wrapping_sub(block.excess[col]);
                    *value += sum as f32 * scale;
                }
                *totals = values;
            }
            if is_last {
                self.write_out(part, rows, totals);
            }
        }
    }

    /// A tile's share of the next block's weights, to fetch while it multiplies.
    #[inline(always)]
    fn upcoming(&self, part: &Part, inputs: &Range<usize>, tile: usize) -> &[i8] {
        let first = part.cols.start;
        if !self.is_transposed {
            let rest = &self.w.starting_at(first, inputs)[STRIP * inputs.len()..];
            let len = STRIP * BLOCK.min(padded(part.depth));
            let share = len.div_ceil(part.rows.len().div_ceil(TILE_ROWS));
            return &rest[rest.len().min(tile * share)..rest.len().min((tile + 1) * share)];
        }
        match (tile < BLOCK / PANEL, inputs.end < part.depth) {
            (true, true) => self.w.squares(inputs.end + tile * PANEL, first),
            (true, false) if first + STRIP < self.w.inputs => {
                self.w.squares(tile * PANEL, first + STRIP)
            }
            _ => &[],
        }
    }

    #[inline(always)]
    fn write_out(&self, part: &Part, rows: Range<usize>, totals: &mut [f32]) {
        let mut scales = [self.scale; STRIP];
        if self.is_transposed {
            hadamard(totals);
        } else {
            let own = &self.w.scales[part.cols.clone()];
            scales.iter_mut().zip(own).for_each(|(scale, own)| *scale *= own);
        }
        for (row, totals) in rows.zip(totals.as_chunks::<STRIP>().0) {
            let mut values = *totals;
            values.iter_mut().zip(&scales).for_each(|(value, scale)| *value *= scale);
            let start = part.y.pointer(part.span(row));
            // SAFETY: `pointer` checked the span, and each part of a strip has one thread.
            let y = unsafe { std::slice::from_raw_parts_mut(start, part.cols.len()) };
            match (self.write, y.first_chunk_mut()) {
                // A whole strip has a known length, and so needs no loop.
                (Write::Set, Some(whole)) => *whole = values,
                (Write::Add, Some(whole)) => add_to(whole, &values),
                (Write::Set, None) => y.copy_from_slice(&values[..y.len()]),
                (Write::Add, None) => add_to(y, &values),
            }
        }
    }
}

impl Part<'_> {
    /// Where a row of it lies in the result.
    fn span(&self, row: usize) -> Range<usize> {
        row * self.y.stride + self.cols.start..row * self.y.stride + self.cols.end
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::View;
    use crate::backend::cpu::memory::Aligned;
    use crate::tests::assert_close;
    use crate::types::HostValues;

    /// A row as the products round it.
    fn rounded(mut row: Vec<f32>) -> Vec<f32> {
        for block in row.chunks_mut(BLOCK) {
            let mut integers = vec![0; block.len()];
            let scale = round_to_int8(block, &mut integers);
            block.iter_mut().zip(integers).for_each(|(to, it)| *to = f32::from(it) * scale);
        }
        row
    }

    fn dot(row: &[f32], weights: impl Iterator<Item = i8>) -> f32 {
        row.iter().zip(weights).map(|(&x, w)| f64::from(x) * f64::from(w)).sum::<f64>() as f32
    }

    fn plain_linear(x: &[f32], integers: &[i8], scales: &[f32]) -> Vec<f32> {
        let mut x = x.to_vec();
        x.resize(padded(x.len()), 0.0);
        hadamard(&mut x);
        let x = rounded(x);
        let rows = integers.chunks(x.len()).zip(scales);
        rows.map(|(weights, scale)| scale * dot(&x, weights.iter().copied())).collect()
    }

    fn plain_backward(dy: &[f32], integers: &[i8], scales: &[f32], inputs: usize) -> Vec<f32> {
        let dy = rounded(dy.iter().zip(scales).map(|(dy, scale)| dy * scale).collect());
        let column = |input| integers.iter().skip(input).step_by(padded(inputs)).copied();
        let mut dx: Vec<f32> = (0..padded(inputs)).map(|input| dot(&dy, column(input))).collect();
        hadamard(&mut dx);
        dx.truncate(inputs);
        dx
    }

    fn noise(len: usize) -> Aligned<f32> {
        let mut values = Aligned::zeros(len).unwrap();
        values.iter_mut().enumerate().for_each(|(at, it)| *it = (at as f32).sin().powi(3));
        values
    }

    #[test]
    fn every_kernel_matches_plain_loops_that_round_alike() {
        for (rows, inputs, outputs) in [(MAX_ROWS + 5, 70, 20), (50, 1030, 530), (1, 3, 2)] {
            let weights = HostValues::F32(noise(outputs * inputs).to_vec()).into_int8(inputs);
            let HostValues::Int8 { integers, scales, .. } = weights else { unreachable!() };
            let (x, dy) = (noise(rows * inputs), noise(rows * outputs));
            let y: Vec<_> =
                x.chunks(inputs).flat_map(|x| plain_linear(x, &integers, &scales)).collect();
            let backward = |dy| plain_backward(dy, &integers, &scales, inputs);
            let dx: Vec<_> = dy.chunks(outputs).flat_map(backward).collect();
            for kernel in Kernel::available() {
                let w = Matrix::new(kernel, &integers, scales.clone(), inputs).unwrap();
                let (mut found_y, mut found_dx) = (noise(y.len()), noise(dx.len()));
                let to = View::dense(&mut found_y, 0, rows, outputs);
                linear(kernel, View::dense(&x, 0, rows, inputs), &w, 1.0, Write::Set, to);
                let to = View::dense(&mut found_dx, 0, rows, inputs);
                linear_backward(
                    kernel,
                    View::dense(&dy, 0, rows, outputs),
                    &w,
                    1.0,
                    Write::Set,
                    to,
                );
                assert_close(&found_y, &y, 1e-5, kernel.name());
                assert_close(&found_dx, &dx, 1e-5, kernel.name());
            }
        }
    }
}
