//! An 8-bit weight matrix.

use std::ops::Range;

use rayon::prelude::*;

use super::kernel::Kernel;
use super::layout::{BLOCK, GROUP, PANEL, Square, blocks, padded, place, transpose_square};
use super::tile::Sums;
use crate::Result;
use crate::backend::cpu::memory::Aligned;
use crate::backend::cpu::tiles::STRIP;

/// Both sides are padded with zeros to whole strips.
pub(crate) struct Matrix {
    bytes: Aligned<i8>,
    /// [`Kernel::excess`] for each block of each strip.
    excesses: Vec<Sums>,
    /// For each output.
    pub(super) scales: Vec<f32>,
    pub(super) inputs: usize,
}

impl Matrix {
    /// From a row of integers and a scale for each output.
    pub fn new(kernel: Kernel, integers: &[i8], scales: Vec<f32>) -> Result<Self> {
        let inputs = integers.len() / scales.len();
        let mut bytes = Aligned::zeros(padded(scales.len()) * padded(inputs))?;
        let strips = bytes.par_chunks_mut(STRIP * padded(inputs));
        strips.zip(integers.par_chunks(STRIP * inputs)).for_each(|(strip, rows)| {
            for (block, bytes) in blocks(inputs).zip(strip.chunks_mut(STRIP * BLOCK)) {
                for (output, row) in rows.chunks(inputs).enumerate() {
                    let panel = &mut bytes[output / PANEL * PANEL * block.len()..];
                    let (groups, rest) =
                        row[block.start..block.end.min(inputs)].as_chunks::<GROUP>();
                    let mut places = panel[place(output, 0)..].chunks_mut(PANEL * GROUP);
                    for (group, to) in groups.iter().zip(&mut places) {
                        to[..GROUP].copy_from_slice(group);
                    }
                    if let Some(to) = places.next() {
                        to[..rest.len()].copy_from_slice(rest);
                    }
                }
            }
        });
        let strips = bytes.par_chunks(STRIP * padded(inputs));
        let blocks = strips.flat_map_iter(|strip| strip.chunks(STRIP * BLOCK));
        let excesses = blocks.map(|block| kernel.excess(block)).collect();
        Ok(Self { bytes, excesses, scales, inputs })
    }

    /// The bytes from a block of the strip that holds `output` to the end of the matrix.
    pub(super) fn starting_at(&self, output: usize, block: &Range<usize>) -> &[i8] {
        &self.bytes[output / STRIP * STRIP * padded(self.inputs) + STRIP * block.start..]
    }

    pub(super) fn excess(&self, output: usize, block: &Range<usize>) -> Sums {
        self.excesses[output / STRIP * self.inputs.div_ceil(BLOCK) + block.start / BLOCK]
    }

    /// The panel that holds `output`, within a block.
    fn panel(&self, output: usize, block: &Range<usize>) -> &[i8] {
        let len = PANEL * block.len();
        &self.starting_at(output, block)[output % STRIP / PANEL * len..][..len]
    }

    /// Writes one output's weights.
    pub fn read_row(&self, output: usize, y: &mut [f32]) {
        for (block, y) in blocks(self.inputs).zip(y.chunks_mut(BLOCK)) {
            let panel = self.panel(output, &block);
            for (input, y) in y.iter_mut().enumerate() {
                *y = f32::from(panel[place(output, input)]) * self.scales[output];
            }
        }
    }

    /// Fills `to` with a block of the transposed matrix: a strip of inputs, and a block of outputs.
    /// Doing so for every product spares a second copy of the weights.
    #[inline(always)]
    pub(super) fn transpose(&self, first_input: usize, outputs: &Range<usize>, to: &mut [i8]) {
        let block = blocks(self.inputs).nth(first_input / BLOCK).expect("the input exists");
        let to: &mut [Square] = to.as_chunks_mut().0;
        let per_panel = outputs.len() / PANEL;
        for (square, output) in outputs.clone().step_by(PANEL).enumerate() {
            let from = &self.panel(output, &block)[first_input % BLOCK * PANEL..][..STRIP * PANEL];
            for (panel, from) in from.as_chunks().0.iter().enumerate() {
                transpose_square(from, &mut to[panel * per_panel + square]);
            }
        }
    }
}
