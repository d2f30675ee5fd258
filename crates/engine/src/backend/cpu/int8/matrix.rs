//! An 8-bit weight matrix.

use std::ops::Range;

use rayon::prelude::*;

use super::kernel::Kernel;
use super::layout::{BLOCK, GROUP, PANEL, Square, blocks, padded, place, transpose_square};
use super::tile::Sums;
use crate::Result;
use crate::backend::cpu::memory::Aligned;
use crate::backend::cpu::tiles::STRIP;
use crate::types::hadamard;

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
    /// From the fields of [`crate::types::HostValues::Int8`].
    pub fn new(kernel: Kernel, integers: &[i8], scales: Vec<f32>, inputs: usize) -> Result<Self> {
        assert_eq!(integers.len(), scales.len() * padded(inputs));
        let mut bytes = Aligned::zeros(padded(scales.len()) * padded(inputs))?;
        let strips = bytes.par_chunks_mut(STRIP * padded(inputs));
        strips.zip(integers.par_chunks(STRIP * padded(inputs))).for_each(|(strip, rows)| {
            for (block, bytes) in blocks(inputs).zip(strip.chunks_mut(STRIP * BLOCK)) {
                for (output, row) in rows.chunks(padded(inputs)).enumerate() {
                    let panel = &mut bytes[output / PANEL * PANEL * block.len()..];
                    let places = panel[place(output, 0)..].chunks_mut(PANEL * GROUP);
                    for (group, to) in row[block.clone()].as_chunks::<GROUP>().0.iter().zip(places)
                    {
                        to[..GROUP].copy_from_slice(group);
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
        let mut values = [0.0; BLOCK];
        for (block, y) in blocks(self.inputs).zip(y.chunks_mut(BLOCK)) {
            let (panel, values) = (self.panel(output, &block), &mut values[..block.len()]);
            for (input, value) in values.iter_mut().enumerate() {
                *value = f32::from(panel[place(output, input)]) * self.scales[output];
            }
            hadamard(values);
            y.copy_from_slice(&values[..y.len()]);
        }
    }

    /// A strip of inputs of the panel that holds `output`, or nothing past the last panel.
    #[inline(always)]
    pub(super) fn squares(&self, output: usize, first_input: usize) -> &[i8] {
        if output >= padded(self.scales.len()) {
            return &[];
        }
        let start = first_input / BLOCK * BLOCK;
        let block = start..padded(self.inputs).min(start + BLOCK);
        &self.panel(output, &block)[(first_input - start) * PANEL..][..STRIP * PANEL]
    }

    /// Fills `to` with a block of the transposed matrix: a strip of inputs, and a block of outputs.
    /// Doing so for every product spares a second copy of the weights.
    #[inline(always)]
    pub(super) fn transpose(&self, first_input: usize, outputs: &Range<usize>, to: &mut [i8]) {
        let to: &mut [Square] = to.as_chunks_mut().0;
        let per_panel = outputs.len() / PANEL;
        for (square, output) in outputs.clone().step_by(PANEL).enumerate() {
            for (panel, from) in self.squares(output, first_input).as_chunks().0.iter().enumerate()
            {
                transpose_square(from, &mut to[panel * per_panel + square]);
            }
        }
    }
}
