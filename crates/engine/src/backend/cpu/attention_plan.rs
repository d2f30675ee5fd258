//! Groups tree nodes into tiles that attend to much the same keys.

use std::ops::Range;

use crate::types::{Attention, Heads, Tree};

/// Queries (nodes × heads of a group) in a tile: two AVX-512 vectors. Also the bits of a mask.
const TILE_QUERIES: usize = 32;
/// A node may bring this many more new keys than shared ones before it gets a tile of its own.
const NEW_KEY_ALLOWANCE: usize = 8;

pub(crate) struct Plan {
    pub(super) heads: Heads,
    pub(super) scale: f32,
    pub(super) tiles: Vec<Tile>,
    /// Of any tile.
    pub(super) max_keys: usize,
}

pub(super) struct Tile {
    /// Counted from the plan's first node.
    pub nodes: Range<usize>,
    /// The keys that any of the nodes sees, in order. A prompt is one run, whatever its length.
    runs: Vec<Run>,
    pub key_count: usize,
}

struct Run {
    keys: Range<usize>,
    /// Bit `i` is set when the tile's node `i` sees these keys.
    seen_by: u32,
}

impl Plan {
    pub fn new(tree: &Tree, nodes: Range<usize>, attention: Attention) -> Self {
        let Attention { heads, scale, window, steps } = attention;
        assert_eq!(steps, 1);
        let keys_of = |node| tree.path_to_root(node).take(window);
        let max_nodes = (TILE_QUERIES / heads.group()).max(1);
        let mut seen_by = vec![0u32; nodes.end];
        let mut keys = Vec::new();
        let mut tiles = Vec::new();
        let mut first = 0;
        for (index, node) in nodes.clone().enumerate() {
            let new = keys_of(node).take_while(|&key| seen_by[key] == 0).count();
            let shared = window.min(tree.position(node) + 1) - new;
            let is_unrelated = index > first && new > shared + NEW_KEY_ALLOWANCE;
            // A second vector of queries would score every key of the first, seen or not.
            let is_half_full = index - first == (max_nodes / 2).max(1);
            let shares_little = is_half_full && 3 * shared < 2 * keys.len();
            if is_unrelated || shares_little || index - first == max_nodes {
                tiles.push(Tile::collect(first..index, &mut keys, &mut seen_by));
                first = index;
            }
            for key in keys_of(node) {
                if seen_by[key] == 0 {
                    keys.push(key);
                }
                seen_by[key] |= 1 << (index - first);
            }
        }
        if first < nodes.len() {
            tiles.push(Tile::collect(first..nodes.len(), &mut keys, &mut seen_by));
        }
        let max_keys = tiles.iter().map(|tile| tile.key_count).max().unwrap_or(0);
        Self { heads, scale, tiles, max_keys }
    }
}

impl Tile {
    /// Leaves `keys` empty and `seen_by` zero.
    fn collect(nodes: Range<usize>, keys: &mut Vec<usize>, seen_by: &mut [u32]) -> Self {
        keys.sort_unstable();
        let key_count = keys.len();
        let mut runs: Vec<Run> = Vec::new();
        for key in keys.drain(..) {
            let seen_by = std::mem::take(&mut seen_by[key]);
            match runs.last_mut() {
                Some(run) if run.keys.end == key && run.seen_by == seen_by => run.keys.end += 1,
                _ => runs.push(Run { keys: key..key + 1, seen_by }),
            }
        }
        Self { nodes, runs, key_count }
    }

    pub fn keys(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().flat_map(|run| run.keys.clone())
    }

    /// For each run, its length and the nodes that see it.
    pub fn masks(&self) -> impl Iterator<Item = (usize, u32)> {
        self.runs.iter().map(|run| (run.keys.len(), run.seen_by))
    }
}
