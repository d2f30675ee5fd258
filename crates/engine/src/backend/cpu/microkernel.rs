//! The innermost matrix product: a few rows times a panel of columns, summed in registers.
//!
//! Each output is one chain of fused multiply-adds in the order of the depth, so a row's result
//! does not depend on which other rows share its batch.

use std::ops::Range;

use rten_simd::ops::{BitOps, IntOps, NumOps};
use rten_simd::{Isa, Simd};

use super::memory::CACHE_LINE;
use super::simd::{InstructionSet, MAX_LANES, lanes, vectorized};
use crate::backend::Write;

/// Six rows of four vectors fill 24 of 32 registers with sums; AVX2 has room for six of two.
pub(super) const TILE_ROWS: usize = 6;

const NUMBERS_PER_LINE: usize = CACHE_LINE / size_of::<f32>();

/// The columns that one tile covers.
pub(super) const fn panel_width(lanes: usize) -> usize {
    if lanes == 8 { 2 * lanes } else { 4 * lanes }
}

/// The left operand: element `(row, k)` is `numbers[row * row_step + k * depth_step]`.
#[derive(Clone, Copy)]
pub(super) struct Left<'a> {
    pub numbers: &'a [f32],
    pub row_step: usize,
    pub depth_step: usize,
}

impl<'a> Left<'a> {
    pub fn rows(numbers: &'a [f32], stride: usize) -> Self {
        Self { numbers, row_step: stride, depth_step: 1 }
    }

    pub fn transposed(numbers: &'a [f32], stride: usize) -> Self {
        Self { numbers, row_step: 1, depth_step: stride }
    }

    pub fn skip(self, rows: usize, depth: usize) -> Self {
        let numbers = &self.numbers[rows * self.row_step + depth * self.depth_step..];
        Self { numbers, ..self }
    }
}

/// The right operand, as panels of [`panel_width`] columns. Rows are read in whole vectors.
#[derive(Clone, Copy)]
pub(super) struct Right<'a> {
    /// f32 bits or, when `paired`, two bf16 a word: a column in the low half, and the column one
    /// vector further in the high half. Paired panels are always read whole.
    pub words: &'a [u32],
    pub paired: bool,
    pub panel_step: usize,
    pub depth_step: usize,
}

impl<'a> Right<'a> {
    pub fn rows(simd: InstructionSet, numbers: &'a [f32], stride: usize) -> Self {
        Self {
            words: bytemuck::cast_slice(numbers),
            paired: false,
            panel_step: panel_width(simd.lanes()),
            depth_step: stride,
        }
    }
}

/// Where a product goes: element `(row, col)` is at `start + row * row_step + col * col_step`.
#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub start: *mut f32,
    pub row_step: usize,
    pub col_step: usize,
    pub scale: f32,
    pub write: Write,
}

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub rows: usize,
    pub cols: usize,
    pub depth: usize,
}

/// `y = scale · left × right` on this thread, into rows `stride` apart.
pub(super) fn multiply_into(
    simd: InstructionSet,
    size: Size,
    left: Left,
    right: Right,
    scale: f32,
    y: &mut [f32],
    stride: usize,
) {
    assert!((size.rows - 1) * stride + size.cols <= y.len());
    let to = Destination {
        start: y.as_mut_ptr(),
        row_step: stride,
        col_step: 1,
        scale,
        write: Write::Set,
    };
    // SAFETY: `y` is ours alone, and was checked to hold the whole product.
    unsafe { multiply(simd, size, left, right, to, &[]) }
}

/// Multiplies on this thread, and meanwhile pulls `upcoming` into the cache.
///
/// # Safety
/// `to` must be valid for `size.rows` × `size.cols` elements that no other thread touches.
pub(super) unsafe fn multiply(
    simd: InstructionSet,
    size: Size,
    left: Left,
    right: Right,
    to: Destination,
    upcoming: &[u32],
) {
    let Size { rows, cols, depth } = size;
    assert!(rows > 0 && cols > 0 && depth > 0);
    assert!((rows - 1) * left.row_step + (depth - 1) * left.depth_step < left.numbers.len());
    let lanes = simd.lanes();
    let width = panel_width(lanes);
    let last_panel = (cols - 1) / width;
    let last_words =
        if right.paired { width / 2 } else { (cols - last_panel * width).next_multiple_of(lanes) };
    let last_row = last_panel * right.panel_step + (depth - 1) * right.depth_step;
    assert!(last_row + last_words <= right.words.len());
    let upcoming = upcoming.as_ptr_range();
    vectorized!(simd, |isa| {
        // SAFETY: the operands were checked above, and the caller vouches for `to`.
        unsafe { all_tiles(isa, size, left, right, to, upcoming) }
    })
}

/// The operands of one tile.
struct Tile<'a> {
    left: Left<'a>,
    right: Right<'a>,
    to: Destination,
    cols: usize,
    depth: usize,
    prefetch: *const u32,
    prefetch_step: usize,
}

#[inline(always)]
unsafe fn all_tiles<I: Isa>(
    isa: I,
    size: Size,
    left: Left,
    right: Right,
    to: Destination,
    upcoming: Range<*const u32>,
) {
    let width = panel_width(lanes::<I>());
    // Spread evenly over the work, so that memory and arithmetic overlap when rows are few.
    let iterations = size.rows.div_ceil(TILE_ROWS) * size.cols.div_ceil(width) * size.depth;
    let upcoming_bytes = upcoming.end.addr() - upcoming.start.addr();
    let prefetch_step = upcoming_bytes.div_ceil(iterations).min(CACHE_LINE);
    let mut prefetch = match upcoming_bytes {
        0 => right.words.as_ptr(),
        _ => upcoming.start,
    };
    for row in (0..size.rows).step_by(TILE_ROWS) {
        for (panel, col) in (0..size.cols).step_by(width).enumerate() {
            let words = &right.words[panel * right.panel_step..];
            let start = to.start.wrapping_add(row * to.row_step + col * to.col_step);
            let tile = Tile {
                left: left.skip(row, 0),
                right: Right { words, ..right },
                to: Destination { start, ..to },
                cols: width.min(size.cols - col),
                depth: size.depth,
                prefetch,
                prefetch_step,
            };
            prefetch = prefetch.wrapping_byte_add(prefetch_step * size.depth);
            // SAFETY: the tile lies within the product that `multiply` checked.
            unsafe {
                match size.rows - row {
                    1 => tile_of_height::<I, 1>(isa, &tile),
                    2 => tile_of_height::<I, 2>(isa, &tile),
                    3 => tile_of_height::<I, 3>(isa, &tile),
                    4 => tile_of_height::<I, 4>(isa, &tile),
                    5 => tile_of_height::<I, 5>(isa, &tile),
                    _ => tile_of_height::<I, TILE_ROWS>(isa, &tile),
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn tile_of_height<I: Isa, const ROWS: usize>(isa: I, tile: &Tile) {
    let wide = panel_width(lanes::<I>()) == 4 * lanes::<I>();
    // SAFETY: as for the caller; no arm reads more vectors than `multiply` checked for.
    unsafe {
        match (tile.right.paired, tile.cols.div_ceil(lanes::<I>())) {
            (true, _) if wide => sum_tile::<I, ROWS, 4, true>(isa, tile),
            (true, _) => sum_tile::<I, ROWS, 2, true>(isa, tile),
            (false, 1) => sum_tile::<I, ROWS, 1, false>(isa, tile),
            (false, 3) if wide => sum_tile::<I, ROWS, 3, false>(isa, tile),
            (false, 4) if wide => sum_tile::<I, ROWS, 4, false>(isa, tile),
            (false, _) => sum_tile::<I, ROWS, 2, false>(isa, tile),
        }
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indices address registers and memory alike")]
unsafe fn sum_tile<I: Isa, const ROWS: usize, const VECTORS: usize, const PAIRED: bool>(
    isa: I,
    tile: &Tile,
) {
    let (ops, bits, lanes) = (isa.f32(), isa.i32(), lanes::<I>());
    let (mut left, mut right) = (tile.left.numbers.as_ptr(), tile.right.words.as_ptr());
    let mut ahead = tile.prefetch;
    let mut sums = [[ops.zero(); VECTORS]; ROWS];
    // The tile below comes next. Its lines are too scattered for the hardware to foresee.
    let to = tile.to;
    for row in TILE_ROWS..TILE_ROWS + ROWS {
        for col in (0..VECTORS * lanes).step_by(NUMBERS_PER_LINE) {
            prefetch(to.start.wrapping_add(row * to.row_step + col));
        }
    }
    for done in (0..tile.depth).step_by(NUMBERS_PER_LINE) {
        for row in TILE_ROWS..TILE_ROWS + ROWS {
            prefetch(left.wrapping_add(row * tile.left.row_step));
        }
        for _ in 0..NUMBERS_PER_LINE.min(tile.depth - done) {
            let mut columns = [ops.zero(); VECTORS];
            for v in 0..VECTORS {
                let word = if PAIRED { v / 2 } else { v } * lanes;
                // SAFETY: `multiply` checked that the panel holds these words.
                let words = unsafe { bits.load_ptr(right.add(word).cast()) };
                columns[v] = match (PAIRED, v % 2) {
                    (true, 0) => bits.shift_left::<16>(words),
                    (true, _) => bits.and(words, bits.splat(!0xffff)),
                    (false, _) => words,
                }
                .reinterpret_cast();
            }
            for row in 0..ROWS {
                // SAFETY: `multiply` checked the left operand's extent.
                let factor = ops.splat(unsafe { *left.add(row * tile.left.row_step) });
                for v in 0..VECTORS {
                    sums[row][v] = ops.mul_add(factor, columns[v], sums[row][v]);
                }
            }
            if PAIRED {
                prefetch(ahead);
                ahead = ahead.wrapping_byte_add(tile.prefetch_step);
            }
            left = left.wrapping_add(tile.left.depth_step);
            right = right.wrapping_add(tile.right.depth_step);
        }
    }

    let scale = ops.splat(to.scale);
    if to.col_step == 1 && tile.cols == VECTORS * lanes {
        for row in 0..ROWS {
            for v in 0..VECTORS {
                // SAFETY: the caller of `multiply` vouches for every element of the tile.
                unsafe {
                    let at = to.start.add(row * to.row_step + v * lanes);
                    let mut value = ops.mul(sums[row][v], scale);
                    if to.write == Write::Add {
                        value = ops.add(value, ops.load_ptr(at));
                    }
                    ops.store_ptr(value, at);
                }
            }
        }
    } else {
        let mut spilled = [[0.0; 4 * MAX_LANES]; ROWS];
        for row in 0..ROWS {
            for v in 0..VECTORS {
                ops.store(ops.mul(sums[row][v], scale), &mut spilled[row][v * lanes..]);
            }
        }
        // SAFETY: as above.
        unsafe { write_one_by_one(&spilled, tile.cols, to) }
    }
}

#[inline(never)]
unsafe fn write_one_by_one(rows: &[[f32; 4 * MAX_LANES]], cols: usize, to: Destination) {
    for (row, values) in rows.iter().enumerate() {
        for (col, &value) in values[..cols].iter().enumerate() {
            // SAFETY: the caller of `multiply` vouches for every element of the tile.
            let y = unsafe { &mut *to.start.add(row * to.row_step + col * to.col_step) };
            *y = match to.write {
                Write::Set => value,
                Write::Add => value + *y,
            };
        }
    }
}

#[inline(always)]
pub(super) fn prefetch_all(numbers: &[f32]) {
    numbers.chunks(NUMBERS_PER_LINE).for_each(|line| prefetch(line.as_ptr()));
}

/// Asks for a line in the second-level cache. Elsewhere the hardware's own prefetcher serves.
#[inline(always)]
pub(super) fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}
