//! The order in which 8-bit weights lie, which is that in which the kernels read them.
//!
//! A matrix is cut into strips of outputs, and each strip into blocks of inputs. A block is
//! `[panel][group of inputs][output in the panel][input in the group]`.

use std::ops::Range;

use crate::backend::cpu::tiles::STRIP;

/// The inputs whose products are summed as integers. A strip's block fits the nearest cache.
pub(super) const BLOCK: usize = 512;
/// The outputs that lie side by side.
pub(super) const PANEL: usize = 16;
/// The neighbouring inputs that one instruction multiplies and sums.
pub(super) const GROUP: usize = 4;

/// As many inputs of a panel as it has outputs.
pub(super) type Square = [i8; PANEL * PANEL];

/// Where the weight of an output and an input lies in its panel.
pub(super) const fn place(output: usize, input: usize) -> usize {
    input / GROUP * PANEL * GROUP + output % PANEL * GROUP + input % GROUP
}

pub(super) fn padded(len: usize) -> usize {
    len.next_multiple_of(STRIP)
}

/// The blocks of a side of this length, with its padding.
pub(super) fn blocks(len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..padded(len)).step_by(BLOCK).map(move |first| first..padded(len).min(first + BLOCK))
}

/// A group of inputs of as many outputs lies together, and moves as a whole.
#[inline(always)]
pub(super) fn transpose_square(from: &Square, to: &mut Square) {
    const SIDE: usize = PANEL / GROUP;
    let (from, to) = (from.as_chunks().0, to.as_chunks_mut().0);
    for at in 0..SIDE * SIDE {
        to[at % SIDE * SIDE + at / SIDE] = transpose_group(from[at]);
    }
}

#[inline(always)]
fn transpose_group(bytes: [i8; GROUP * GROUP]) -> [i8; GROUP * GROUP] {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2. With later instructions, this becomes one shuffle.
    unsafe {
        use std::arch::x86_64::{_mm_srli_si128, _mm_unpacklo_epi8};
        let interleave = |halves| _mm_unpacklo_epi8(halves, _mm_srli_si128::<8>(halves));
        bytemuck::cast(interleave(interleave(bytemuck::cast(bytes))))
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::array::from_fn(|at| bytes[at % GROUP * GROUP + at / GROUP])
}
