//! Matrix products, cut into strips for the threads and blocks for the caches.

use std::ops::Range;

use super::memory::{Input, Output, SharedOutput, with_scratch};
use super::microkernel::{Destination, Left, Right, Size, multiply};
use super::packed::Packed;
use super::simd::InstructionSet;
use super::tiles::{STRIP, share_strips};
use crate::backend::Write;

/// A strip this deep (256 KiB in f32) stays in the second-level cache while rows pass over it.
const BLOCK_DEPTH: usize = 1024;
/// A transposed left operand touches a cache line per step of depth, so its blocks are shallow.
const TRANSPOSED_BLOCK_DEPTH: usize = 128;

/// `y = scale · x wᵀ`
pub(super) fn linear(
    simd: InstructionSet,
    x: Input,
    w: &Packed,
    scale: f32,
    write: Write,
    y: Output,
) {
    assert_eq!((x.rows, x.cols, y.cols), (y.rows, w.inputs, w.outputs));
    let left = Left::rows(x.numbers(), x.stride);
    Product::new(simd, left, Columns::Outputs(w), w.inputs, y).run(scale, write);
}

/// `dx = scale · dy w`
pub(super) fn linear_backward(
    simd: InstructionSet,
    dy: Input,
    w: &Packed,
    scale: f32,
    write: Write,
    dx: Output,
) {
    assert_eq!((dy.rows, dy.cols, dx.cols), (dx.rows, w.outputs, w.inputs));
    let left = Left::rows(dy.numbers(), dy.stride);
    Product::new(simd, left, Columns::Inputs(w), w.outputs, dx).run(scale, write);
}

/// `dw += scale · dyᵀ x`
pub(super) fn linear_gradient(simd: InstructionSet, dy: Input, x: Input, scale: f32, dw: Output) {
    assert_eq!((dy.rows, dy.cols, x.cols), (x.rows, dw.rows, dw.cols));
    // An adapter's narrow side would leave the vectors part empty, so compute the transpose.
    let flipped = x.cols < STRIP.min(dy.cols);
    let (left, right) = if flipped { (x, dy) } else { (dy, x) };
    let left = Left::transposed(left.numbers(), left.stride);
    let mut product = Product::new(simd, left, Columns::Plain(right), x.rows, dw);
    if flipped {
        std::mem::swap(&mut product.size.rows, &mut product.size.cols);
        std::mem::swap(&mut product.row_step, &mut product.col_step);
    }
    product.run(scale, Write::Add);
}

/// The right operand, named by what its columns are.
#[derive(Clone, Copy)]
enum Columns<'a> {
    /// Read in place.
    Outputs(&'a Packed),
    /// Transposed a block at a time, which spares a second copy of every weight.
    Inputs(&'a Packed),
    Plain(Input<'a>),
}

struct Product<'a> {
    simd: InstructionSet,
    size: Size,
    left: Left<'a>,
    right: Columns<'a>,
    output: SharedOutput<'a>,
    row_step: usize,
    col_step: usize,
}

impl<'a> Product<'a> {
    fn new(
        simd: InstructionSet,
        left: Left<'a>,
        right: Columns<'a>,
        depth: usize,
        y: Output<'a>,
    ) -> Self {
        let (rows, cols) = (y.rows, y.cols);
        Self {
            simd,
            size: Size { rows, cols, depth },
            left,
            right,
            row_step: y.stride,
            col_step: 1,
            output: y.share(),
        }
    }

    fn run(&self, scale: f32, write: Write) {
        let copies_strips = !matches!(self.right, Columns::Outputs(_));
        share_strips(self.size, copies_strips, |rows, cols| self.strip(rows, cols, scale, write));
    }

    fn strip(&self, rows: Range<usize>, cols: Range<usize>, scale: f32, write: Write) {
        let at = |row, col| row * self.row_step + col * self.col_step;
        let span = at(rows.start, cols.start)..at(rows.end - 1, cols.end - 1) + 1;
        let blocks = self.size.depth.div_ceil(match self.right {
            Columns::Plain(_) => TRANSPOSED_BLOCK_DEPTH,
            _ => BLOCK_DEPTH,
        });
        let block_depth = self.size.depth.div_ceil(blocks).next_multiple_of(STRIP);
        for (block, first) in (0..self.size.depth).step_by(block_depth).enumerate() {
            let depth = first..self.size.depth.min(first + block_depth);
            let size = Size { rows: rows.len(), cols: cols.len(), depth: depth.len() };
            let to = Destination {
                start: self.output.pointer(span.clone()),
                row_step: self.row_step,
                col_step: self.col_step,
                scale,
                write: if block == 0 { write } else { Write::Add },
            };
            let left = self.left.skip(rows.start, depth.start);
            let multiply_by = |right: Right, upcoming: &[u32]| {
                // SAFETY: `pointer` checked the span, and `run` gives each tile to one thread.
                unsafe { multiply(self.simd, size, left, right, to, upcoming) }
            };
            let stride = cols.len().next_multiple_of(self.simd.lanes());
            let multiply_by_copy = |fill: &dyn Fn(&mut [f32])| {
                with_scratch(depth.len() * stride, |copy| {
                    fill(copy);
                    multiply_by(Right::rows(self.simd, copy, stride), &[]);
                });
            };
            match self.right {
                Columns::Outputs(w) => {
                    let next = w.memory(cols.end..cols.end + STRIP);
                    let share = next.len() * block / blocks..next.len() * (block + 1) / blocks;
                    multiply_by(w.operand(cols.start, depth.start), &next[share]);
                }
                Columns::Inputs(w) => multiply_by_copy(&|copy| {
                    w.unpack(self.simd, depth.clone(), cols.clone(), copy, stride);
                }),
                Columns::Plain(x) => multiply_by_copy(&|copy| {
                    for (k, row) in depth.clone().zip(copy.chunks_mut(stride)) {
                        row[..cols.len()].copy_from_slice(&x.row(k)[cols.clone()]);
                    }
                }),
            }
        }
    }
}
