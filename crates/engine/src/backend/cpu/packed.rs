//! A weight matrix laid out for the microkernel. bf16 weights stay bf16, which is lossless and
//! halves both the memory and the traffic of decoding.

use std::ops::Range;

use rayon::prelude::*;
use rten_simd::ops::{BitOps, Interleave};
use rten_simd::{Isa, Simd};

use super::memory::Aligned;
use super::microkernel::{Right, panel_width};
use super::simd::{InstructionSet, MAX_LANES, lanes, vectorized};
use crate::Result;

/// Inputs packed at a time, so that the words being filled stay in the nearest cache.
const FILL_INPUTS: usize = 64;

/// `[panel][input][output within the panel]`. The outputs past the last are zero.
pub(crate) struct Packed {
    words: Aligned<u32>,
    paired: bool,
    lanes: usize,
    panel_outputs: usize,
    pub outputs: usize,
    pub inputs: usize,
}

impl Packed {
    pub fn from_f32(simd: InstructionSet, values: &[f32], inputs: usize) -> Result<Self> {
        let mut packed = Self::zeros(simd, false, values.len() / inputs, inputs)?;
        packed.fill(values, |value, _| value.to_bits());
        Ok(packed)
    }

    pub fn from_bf16(simd: InstructionSet, values: &[u16], inputs: usize) -> Result<Self> {
        let mut packed = Self::zeros(simd, true, values.len() / inputs, inputs)?;
        packed.fill(values, |low, high| u32::from(low) | u32::from(high) << 16);
        Ok(packed)
    }

    fn zeros(simd: InstructionSet, paired: bool, outputs: usize, inputs: usize) -> Result<Self> {
        let lanes = simd.lanes();
        // An adapter's few outputs do not need a whole panel.
        let panel_outputs = if paired {
            panel_width(lanes)
        } else {
            panel_width(lanes).min(outputs.next_multiple_of(lanes))
        };
        let numbers = outputs.next_multiple_of(panel_outputs) * inputs;
        Ok(Self {
            words: Aligned::zeros(if paired { numbers / 2 } else { numbers })?,
            paired,
            lanes,
            panel_outputs,
            outputs,
            inputs,
        })
    }

    /// `join` makes a word from an output's weight and that of the output paired with it.
    fn fill<T: bytemuck::Pod + Sync>(&mut self, values: &[T], join: impl Fn(T, T) -> u32 + Sync) {
        let (inputs, row_words, panel_words) = (self.inputs, self.row_words(), self.panel_words());
        let (lanes, pair_step) = (self.lanes, if self.paired { self.lanes } else { 0 });
        let zeros = vec![T::zeroed(); inputs];
        let panels = self.words.par_chunks_mut(panel_words);
        let sources = values.par_chunks(self.panel_outputs * inputs);
        panels.zip(sources).for_each(|(panel, source)| {
            for (block, rows) in panel.chunks_mut(FILL_INPUTS * row_words).enumerate() {
                let weights = |output: usize| {
                    let all = source.get(output * inputs..(output + 1) * inputs);
                    &all.unwrap_or(&zeros)[block * FILL_INPUTS..]
                };
                for word in 0..row_words {
                    let output = word + word / lanes * pair_step;
                    let pairs = weights(output).iter().zip(weights(output + pair_step));
                    for (row, (&low, &high)) in rows.chunks_exact_mut(row_words).zip(pairs) {
                        row[word] = join(low, high);
                    }
                }
            }
        });
    }

    fn row_words(&self) -> usize {
        if self.paired { self.panel_outputs / 2 } else { self.panel_outputs }
    }

    fn panel_words(&self) -> usize {
        self.row_words() * self.inputs
    }

    fn place(&self, output: usize) -> Place {
        let within = output % self.panel_outputs;
        let (vector, lane) = (within / self.lanes, within % self.lanes);
        let panel_start = output / self.panel_outputs * self.panel_words();
        if self.paired {
            Place {
                word: panel_start + vector / 2 * self.lanes + lane,
                shift: if vector % 2 == 0 { 16 } else { 0 },
                mask: !0xffff,
            }
        } else {
            Place { word: panel_start + within, shift: 0, mask: !0 }
        }
    }

    /// Writes one output's weights, from `first_input` on, until `y` is full.
    #[inline(always)]
    pub fn read_row(&self, output: usize, first_input: usize, y: &mut [f32]) {
        let (place, step) = (self.place(output), self.row_words());
        let words = &self.words[place.word + first_input * step..];
        for (y, row) in y.iter_mut().zip(words.chunks(step)) {
            *y = f32::from_bits((row[0] << place.shift) & place.mask);
        }
    }

    /// Copies a block of weights into `y`, as f32 rows of inputs that are `stride` apart.
    pub(super) fn unpack(
        &self,
        simd: InstructionSet,
        outputs: Range<usize>,
        inputs: Range<usize>,
        y: &mut [f32],
        stride: usize,
    ) {
        // A vector holds as many bf16 as two vectors hold f32.
        let side = 2 * self.lanes;
        let edges = [outputs.start, outputs.end, inputs.len()];
        if !self.paired || edges.iter().any(|edge| edge % side != 0) {
            for (output, row) in outputs.zip(y.chunks_mut(stride)) {
                self.read_row(output, inputs.start, &mut row[..inputs.len()]);
            }
            return;
        }
        let step = self.row_words();
        vectorized!(simd, |isa| {
            for (output, rows) in outputs.step_by(side).zip(y.chunks_mut(side * stride)) {
                let words = &self.words[self.place(output).word + inputs.start * step..];
                for input in (0..inputs.len()).step_by(side) {
                    transpose_square(isa, &words[input * step..], step, &mut rows[input..], stride);
                }
            }
        });
    }

    /// The operand that starts at an output on a panel's edge, and at an input.
    pub(super) fn operand(&self, output: usize, input: usize) -> Right<'_> {
        Right {
            words: &self.words[self.place(output).word + input * self.row_words()..],
            paired: self.paired,
            panel_step: self.panel_words(),
            depth_step: self.row_words(),
        }
    }

    /// The memory that holds these outputs, as far as they exist.
    pub fn memory(&self, outputs: Range<usize>) -> &[u32] {
        let edge = |output: usize| {
            let word = output.div_ceil(self.panel_outputs) * self.panel_words();
            word.min(self.words.len())
        };
        &self.words[edge(outputs.start)..edge(outputs.end)]
    }
}

/// An output's first weight is `(words[word] << shift) & mask`.
struct Place {
    word: usize,
    shift: u32,
    mask: u32,
}

/// Turns a vector of paired outputs for each of as many inputs into a row of f32 for each output.
#[inline(always)]
fn transpose_square<I: Isa>(isa: I, words: &[u32], step: usize, y: &mut [f32], stride: usize) {
    let (halves, ops, lanes) = (isa.i16(), isa.f32(), lanes::<I>());
    let mut square = [halves.zero(); 2 * MAX_LANES];
    for (input, vector) in square[..2 * lanes].iter_mut().enumerate() {
        *vector = halves.load(bytemuck::cast_slice(&words[input * step..][..lanes]));
    }
    // Each round of interleaving moves one bit of the row's number into the column's.
    for _ in 0..(2 * lanes).ilog2() {
        let before = square;
        for row in 0..lanes {
            square[2 * row] = halves.interleave_low(before[row], before[row + lanes]);
            square[2 * row + 1] = halves.interleave_high(before[row], before[row + lanes]);
        }
    }
    for (half, &inputs) in square[..2 * lanes].iter().enumerate() {
        let row = &mut y[(half % 2 * lanes + half / 2) * stride..];
        ops.store(halves.interleave_low(halves.zero(), inputs).reinterpret_cast(), row);
        ops.store(
            halves.interleave_high(halves.zero(), inputs).reinterpret_cast(),
            &mut row[lanes..],
        );
    }
}
