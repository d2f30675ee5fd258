//! The innermost integer product, written once over the few instructions that differ by processor.

use super::layout::{GROUP, PANEL};
use crate::backend::cpu::microkernel::prefetch;
use crate::backend::cpu::tiles::STRIP;

/// A multiple of the rows that each kernel holds in its registers.
pub(super) const TILE_ROWS: usize = 12;

/// A sum for each output of a strip.
pub(super) type Sums = [i32; STRIP];

/// The integer instructions of one kind of processor.
///
/// # Safety
/// Each function needs that processor, and a pointer to as many numbers as it says.
pub(super) trait Instructions {
    /// The outputs in a vector.
    const LANES: usize;
    /// Of one number of the other operand.
    const FACTOR_BYTES: usize = 1;
    /// A weight in memory.
    type Weight: Copy;
    type Weights: Copy;
    type Factors: Copy;
    type Sums: Copy;

    unsafe fn zero() -> Self::Sums;
    /// Reads a group of weights for each lane.
    unsafe fn load_weights(from: *const Self::Weight) -> Self::Weights;
    /// Reads a group of numbers of the other operand, for all lanes.
    unsafe fn load_factors(from: *const u8) -> Self::Factors;
    /// Adds to each lane the dot product of its weights with the factors.
    unsafe fn dot(sums: Self::Sums, weights: Self::Weights, factors: Self::Factors) -> Self::Sums;
    /// Writes a sum for each lane.
    unsafe fn store(sums: Self::Sums, to: *mut i32);
}

/// A few rows of integers, and a block of weights to multiply them by.
#[derive(Clone, Copy)]
pub(super) struct Tile<'a, W = i8> {
    /// As [`super::Kernel::prepare`] left them.
    pub factors: &'a [u8],
    pub row_step: usize,
    /// A block of a strip.
    pub weights: &'a [W],
    /// Weights that a later tile needs, to pull into the cache meanwhile.
    pub upcoming: &'a [i8],
}

/// Fills `sums`, for as many rows as it has. The registers hold `MAX_ROWS` rows of `VECTORS`
/// vectors.
///
/// # Safety
/// The processor must have these instructions.
#[inline(always)]
pub(super) unsafe fn multiply<I: Instructions, const MAX_ROWS: usize, const VECTORS: usize>(
    tile: Tile<I::Weight>,
    sums: &mut [Sums],
) {
    let (depth, width) = (tile.weights.len() / STRIP, VECTORS * I::LANES);
    assert!((sums.len() - 1) * tile.row_step + depth * I::FACTOR_BYTES <= tile.factors.len());
    let steps = depth / GROUP;
    let all_steps = STRIP / width * sums.len().div_ceil(MAX_ROWS) * steps;
    let prefetch_step = tile.upcoming.len().div_ceil(all_steps);
    let mut prefetch =
        if prefetch_step == 0 { tile.factors.as_ptr().cast() } else { tile.upcoming.as_ptr() };
    // Outputs are the outer loop, so that their weights stay in the nearest cache for all rows.
    for first in (0..STRIP).step_by(width) {
        for (pass, sums) in sums.chunks_mut(MAX_ROWS).enumerate() {
            let part = Part {
                factors: tile.factors[pass * MAX_ROWS * tile.row_step..].as_ptr(),
                row_step: tile.row_step,
                panels: tile.weights[first * depth..].as_ptr(),
                depth,
                first,
                prefetch,
                prefetch_step,
            };
            prefetch = prefetch.wrapping_add(steps * prefetch_step);
            // SAFETY: the factors were checked above, a strip has `depth` weights for each output,
            // and the caller vouches for the processor.
            unsafe {
                match sums.len().min(MAX_ROWS) {
                    1 => multiply_part::<I, 1, VECTORS>(part, sums),
                    2 => multiply_part::<I, 2, VECTORS>(part, sums),
                    3 => multiply_part::<I, 3, VECTORS>(part, sums),
                    4 => multiply_part::<I, 4, VECTORS>(part, sums),
                    5 => multiply_part::<I, 5, VECTORS>(part, sums),
                    _ => multiply_part::<I, 6, VECTORS>(part, sums),
                }
            }
        }
    }
}

/// The part of a tile whose sums are in registers together.
struct Part<W> {
    factors: *const u8,
    row_step: usize,
    panels: *const W,
    depth: usize,
    /// Its first output in the strip.
    first: usize,
    prefetch: *const i8,
    prefetch_step: usize,
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indices address registers and memory alike")]
unsafe fn multiply_part<I: Instructions, const ROWS: usize, const VECTORS: usize>(
    mut part: Part<I::Weight>,
    to: &mut [Sums],
) {
    // SAFETY: as for `multiply`; a row of `to` has a sum for each output.
    unsafe {
        let mut sums = [[I::zero(); VECTORS]; ROWS];
        for _ in 0..part.depth / GROUP {
            let mut weights = [I::load_weights(part.panels); VECTORS];
            for v in 1..VECTORS {
                let (panel, output) = (v * I::LANES / PANEL, v * I::LANES % PANEL);
                weights[v] =
                    I::load_weights(part.panels.add(panel * PANEL * part.depth + output * GROUP));
            }
            for row in 0..ROWS {
                let factors = I::load_factors(part.factors.add(row * part.row_step));
                for v in 0..VECTORS {
                    sums[row][v] = I::dot(sums[row][v], weights[v], factors);
                }
            }
            prefetch(part.prefetch);
            part.prefetch = part.prefetch.wrapping_add(part.prefetch_step);
            part.panels = part.panels.add(PANEL * GROUP);
            part.factors = part.factors.add(GROUP * I::FACTOR_BYTES);
        }
        for row in 0..ROWS {
            for v in 0..VECTORS {
                I::store(sums[row][v], to[row].as_mut_ptr().add(part.first + v * I::LANES));
            }
        }
    }
}

/// Plain loops. They have the lanes of AVX-512, so that its tile is tested on every processor.
pub(super) struct Portable;

impl Instructions for Portable {
    const LANES: usize = PANEL;
    type Weight = i8;
    type Weights = [[i8; GROUP]; PANEL];
    type Factors = [i8; GROUP];
    type Sums = [i32; PANEL];

    unsafe fn zero() -> Self::Sums {
        [0; PANEL]
    }

    unsafe fn load_weights(from: *const i8) -> Self::Weights {
        // SAFETY: the caller vouches for the pointer.
        unsafe { from.cast::<Self::Weights>().read() }
    }

    unsafe fn load_factors(from: *const u8) -> Self::Factors {
        // SAFETY: as above.
        unsafe { from.cast::<Self::Factors>().read() }
    }

    unsafe fn dot(
        mut sums: Self::Sums,
        weights: Self::Weights,
        factors: Self::Factors,
    ) -> Self::Sums {
        for (sum, weights) in sums.iter_mut().zip(weights) {
            for (weight, factor) in weights.into_iter().zip(factors) {
                *sum += i32::from(weight) * i32::from(factor);
            }
        }
        sums
    }

    unsafe fn store(sums: Self::Sums, to: *mut i32) {
        // SAFETY: as above.
        unsafe { to.cast::<Self::Sums>().write(sums) }
    }
}
