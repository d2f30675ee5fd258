//! A tree in depth-first order, and which tiles of it attend to which. `kernels/attention_plan.cu`
//! explains places and slots.

use std::ops::Range;

use crate::types::{Attention, Tree};

/// The slots, or the keys, that a block computes for: `OWN` in the kernels.
pub(super) const BLOCK_ROWS: usize = 64;
/// Fewer slots than this would not pay for reading a part's keys and writing its sums.
const MIN_PART_SLOTS: usize = 8 * BLOCK_ROWS;

/// A list of items for each tile, all laid end to end.
pub(super) struct ByTile<const N: usize> {
    /// One more than there are tiles.
    pub starts: Vec<u32>,
    pub items: Vec<[u32; N]>,
}

impl<const N: usize> Default for ByTile<N> {
    fn default() -> Self {
        Self { starts: vec![0], items: Vec::new() }
    }
}

impl<const N: usize> ByTile<N> {
    fn push_tile(&mut self, items: impl Iterator<Item = [u32; N]>) {
        self.items.extend(items);
        self.starts.push(self.items.len() as u32);
    }

    pub fn longest(&self) -> usize {
        self.starts.windows(2).map(|pair| (pair[1] - pair[0]) as usize).max().unwrap_or(0)
    }
}

/// The least and the greatest of some numbers.
#[derive(Clone, Copy)]
struct Bounds {
    least: usize,
    most: usize,
}

impl Bounds {
    fn of(values: impl Iterator<Item = u32> + Clone) -> Self {
        let (least, most) = (values.clone().min(), values.max());
        Self { least: least.unwrap_or(0) as usize, most: most.unwrap_or(0) as usize }
    }
}

struct KeyTile {
    places: Range<usize>,
    ends: Bounds,
    positions: Bounds,
}

pub(super) struct TreeWalk {
    /// By place, padded to whole blocks with keys that nothing sees.
    pub nodes: Vec<u32>,
    pub ends: Vec<u32>,
    pub positions: Vec<u32>,
    /// Of the nodes that attend in the first step, by ascending place: that place, and their row.
    pub places: Vec<u32>,
    pub rows: Vec<u32>,
    attention: Attention,
}

impl TreeWalk {
    /// Takes the tree's nodes up to the last that attends.
    pub fn new(tree: &Tree, attending: &Range<usize>, attention: Attention) -> Self {
        let count = attending.end;
        let first_step = attending.start..attending.start + attending.len() / attention.steps;
        let parent = |node| tree.path_to_root(node).nth(1);
        // A parent comes before its children, so one pass up and one down do for the walk.
        let mut sizes = vec![1; count];
        for node in (0..count).rev() {
            if let Some(parent) = parent(node) {
                sizes[parent] += sizes[node];
            }
        }
        let padded = count.next_multiple_of(BLOCK_ROWS);
        let (mut nodes, mut ends) = (vec![u32::MAX; padded], vec![0; padded]);
        let (mut positions, mut queries) = (vec![0; padded], Vec::new());
        // The place for each node's next child, and last for the next root.
        let mut vacant = vec![0u32; count + 1];
        for (node, size) in sizes.into_iter().enumerate() {
            let under = parent(node).unwrap_or(count);
            let place = vacant[under];
            vacant[under] += size;
            vacant[node] = place + 1;
            nodes[place as usize] = node as u32;
            ends[place as usize] = place + size;
            positions[place as usize] = tree.position(node) as u32;
            if first_step.contains(&node) {
                queries.push((place, (node - attending.start) as u32));
            }
        }
        queries.sort_unstable();
        let (places, rows) = queries.into_iter().unzip();
        let window = attention.window.min(count);
        Self { nodes, ends, positions, places, rows, attention: Attention { window, ..attention } }
    }

    /// Small enough for an `i32`.
    pub fn window(&self) -> usize {
        self.attention.window
    }

    pub fn slots(&self) -> usize {
        self.places.len() * self.attention.heads.group()
    }

    fn key_tiles(&self, rows: usize) -> impl Iterator<Item = KeyTile> {
        (0..self.nodes.len()).step_by(rows).map(move |first| {
            let bounds = |list: &[u32]| Bounds::of(list[first..first + rows].iter().copied());
            let (ends, positions) = (bounds(&self.ends), bounds(&self.positions));
            KeyTile { places: first..first + rows, ends, positions }
        })
    }

    /// For each tile of slots, the tiles of `rows` keys that it may see in any step: their first
    /// place, and whether every slot sees every key, which saves the mask.
    pub fn seen_key_tiles(&self, rows: usize) -> ByTile<2> {
        let Attention { heads, window, steps, .. } = self.attention;
        let mut later_tiles = self.key_tiles(rows).peekable();
        // The tiles that have begun and may still hold an ancestor of a slot to come.
        let mut open_tiles: Vec<KeyTile> = Vec::new();
        let mut lists = ByTile::default();
        for first_slot in (0..self.slots()).step_by(BLOCK_ROWS) {
            let last_slot = (first_slot + BLOCK_ROWS).min(self.slots()) - 1;
            let places = &self.places[first_slot / heads.group()..=last_slot / heads.group()];
            let positions = Bounds::of(places.iter().map(|&place| self.positions[place as usize]));
            let (first, end) = (places[0] as usize, places[places.len() - 1] as usize + steps);
            while let Some(tile) = later_tiles.next_if(|tile| tile.places.start < end) {
                open_tiles.push(tile);
            }
            open_tiles.retain(|tile| tile.ends.most > first);
            let seen = open_tiles.iter().filter(|tile| {
                let next = places.partition_point(|&it| it as usize + steps <= tile.places.start);
                let has_descendant =
                    places.get(next).is_some_and(|&it| (it as usize) < tile.ends.most);
                has_descendant && positions.least < tile.positions.most + window
            });
            lists.push_tile(seen.map(|tile| {
                let is_above_all = tile.places.end <= first && end <= tile.ends.least;
                let is_in_every_window = positions.most + steps <= tile.positions.least + window;
                [tile.places.start as u32, u32::from(is_above_all && is_in_every_window)]
            }));
        }
        lists
    }

    /// For each block of keys, stretches of the slots that may see it: the first key, the first slot
    /// and the end. A prompt's keys are seen by far more slots than an answer's, so they are cut
    /// into parts; there are at most twice as many parts as blocks. Every node must attend.
    pub fn key_parts(&self) -> ByTile<3> {
        let Attention { heads, window, .. } = self.attention;
        let slots_of = |tile: KeyTile| {
            let is_near =
                |&place: &usize| (self.positions[place] as usize) < tile.positions.most + window;
            let last =
                (tile.places.start..tile.ends.most).rfind(is_near).expect("a key sees itself");
            (tile.places.start, tile.places.start * heads.group()..(last + 1) * heads.group())
        };
        let blocks: Vec<_> = self.key_tiles(BLOCK_ROWS).map(slots_of).collect();
        let total: usize = blocks.iter().map(|(_, slots)| slots.len()).sum();
        let mean = total.div_ceil(blocks.len().max(1));
        let stretch = mean.max(MIN_PART_SLOTS).next_multiple_of(BLOCK_ROWS);
        let mut lists = ByTile::default();
        for (first_key, slots) in blocks {
            let part = |first: usize| [first_key, first, (first + stretch).min(slots.end)];
            let parts = slots.clone().step_by(stretch).map(part);
            lists.push_tile(parts.map(|part| part.map(|it| it as u32)));
        }
        lists
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::types::{Heads, Parent};

    /// Long branches that fork at random, and random heads and window.
    fn random_case(rng: &mut ChaCha8Rng) -> (Tree, Attention) {
        let mut tree = Tree::new(None);
        tree.insert_path(false, 0..rng.random_range(1..300));
        for _ in 0..rng.random_range(0..8) {
            let mut node = rng.random_range(0..tree.len());
            for _ in 0..rng.random_range(1..90) {
                node = tree.private_child(Parent::Node(node));
            }
        }
        let heads = Heads { query: rng.random_range(1..9), key_value: 1, size: 2 };
        let window = [usize::MAX, rng.random_range(1..200)][rng.random_range(0..2)];
        (tree, Attention { heads, scale: 1.0, window, steps: 1 })
    }

    /// The places of the keys that a node sees, by the tree itself.
    fn seen_places(tree: &Tree, walk: &TreeWalk, node: usize) -> Vec<usize> {
        let mut place_of = vec![0; tree.len()];
        for (place, &node) in walk.nodes[..tree.len()].iter().enumerate() {
            place_of[node as usize] = place;
        }
        tree.path_to_root(node).take(walk.window()).map(|key| place_of[key]).collect()
    }

    fn items<const N: usize>(lists: &ByTile<N>, tile: usize) -> &[[u32; N]] {
        &lists.items[lists.starts[tile] as usize..lists.starts[tile + 1] as usize]
    }

    #[test]
    fn in_every_step_of_a_burst_a_slot_meets_its_keys_and_skips_the_mask_only_if_it_may() {
        let (mut rng, mut unmasked) = (ChaCha8Rng::seed_from_u64(1), 0);
        for _ in 0..200 {
            let (mut tree, attention) = random_case(&mut rng);
            let (first, count, steps) =
                (tree.len(), rng.random_range(1..20), rng.random_range(1..33));
            let mut parents: Vec<_> = (0..count).map(|_| rng.random_range(0..first)).collect();
            for _ in 0..steps {
                parents.iter_mut().for_each(|it| *it = tree.private_child(Parent::Node(*it)));
            }
            let walk = TreeWalk::new(&tree, &(first..tree.len()), Attention { steps, ..attention });
            let lists = walk.seen_key_tiles(32);
            for slot in 0..walk.slots() {
                let row = walk.rows[slot / attention.heads.group()] as usize;
                let step = [0, steps - 1][rng.random_range(0..2)];
                let seen = seen_places(&tree, &walk, first + step * count + row);
                let mut met = 0;
                for &[first_key, is_seen_by_all] in items(&lists, slot / BLOCK_ROWS) {
                    let keys =
                        seen.iter().filter(|&&key| key / 32 * 32 == first_key as usize).count();
                    assert!(is_seen_by_all == 0 || keys == 32);
                    (met, unmasked) = (met + keys, unmasked + is_seen_by_all);
                }
                assert_eq!(met, seen.len());
            }
        }
        assert!(unmasked > 0);
    }

    #[test]
    fn a_key_meets_each_slot_that_sees_it_in_exactly_one_part() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        for _ in 0..30 {
            let (tree, attention) = random_case(&mut rng);
            let walk = TreeWalk::new(&tree, &(0..tree.len()), attention);
            let (parts, group) = (walk.key_parts(), attention.heads.group());
            assert!(parts.items.len() <= 2 * tree.len().div_ceil(BLOCK_ROWS));
            for place in 0..tree.len() {
                let slot = (place * group + rng.random_range(0..group)) as u32;
                for key in seen_places(&tree, &walk, walk.nodes[place] as usize) {
                    let own = items(&parts, key / BLOCK_ROWS).iter();
                    assert_eq!(
                        own.filter(|[_, first, end]| (first..end).contains(&&slot)).count(),
                        1
                    );
                }
            }
        }
    }
}
