//! Shares a matrix product among the threads, as runs of tiles down strips of columns.

use std::ops::Range;

use super::microkernel::{Size, TILE_ROWS};
use super::threads::WorkItems;

/// Columns a task works on at once: a whole number of panels on every instruction set.
pub(super) const STRIP: usize = 64;
/// About 5 µs of work: less is not worth handing to another thread.
const MIN_MULTIPLIES_PER_TASK: usize = 1 << 17;
/// A strip that is copied before use needs this many tiles to repay the copy.
const MIN_TILES_PER_COPY: usize = 12;

/// Calls `work` with rows and columns of the result that cover it once. The columns are a strip.
pub(super) fn share_strips(
    Size { rows, cols, depth }: Size,
    copies_strips: bool,
    work: impl Fn(Range<usize>, Range<usize>) + Sync,
) {
    let strip_tiles = rows.div_ceil(TILE_ROWS);
    // Never zero, though an empty product has no tiles to use it on.
    let per_tile = (rows.min(TILE_ROWS) * cols.min(STRIP) * depth).max(1);
    let least = if copies_strips { MIN_TILES_PER_COPY.min(strip_tiles) } else { 1 };
    let grain = MIN_MULTIPLIES_PER_TASK.div_ceil(per_tile).max(least);
    let tiles = WorkItems { count: strip_tiles * cols.div_ceil(STRIP), grain, period: strip_tiles };
    tiles.share(|Range { start: mut tile, end }| {
        while tile < end {
            let (strip, first) = (tile / strip_tiles, tile % strip_tiles);
            let count = (strip_tiles - first).min(end - tile);
            let rows = first * TILE_ROWS..rows.min((first + count) * TILE_ROWS);
            work(rows, strip * STRIP..cols.min((strip + 1) * STRIP));
            tile += count;
        }
    });
}
