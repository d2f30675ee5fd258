//! The order in which 8-bit weights lie, which is that in which the kernels read them.
//!
//! A matrix is cut into strips of outputs, and each strip into blocks of inputs. A block is
//! `[panel][group of inputs][output in the panel][input in the group]`.

use std::ops::Range;

use crate::backend::cpu::tiles::STRIP;

/// The most inputs whose products are summed as integers: 512 · 127 · 2¹⁵ is below 2³¹.
pub(super) const BLOCK: usize = 512;
/// The outputs that lie side by side.
pub(super) const PANEL: usize = 16;
/// The neighbouring inputs that one instruction multiplies and sums.
pub(super) const GROUP: usize = if cfg!(target_arch = "aarch64") { 4 } else { 2 };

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

#[inline(always)]
pub(super) fn transpose_square(from: &Square, to: &mut Square) {
    for output in 0..PANEL {
        for input in 0..PANEL {
            to[place(input, output)] = from[place(output, input)];
        }
    }
}
