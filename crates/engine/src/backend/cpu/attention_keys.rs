//! The keys and values that a tile attends to, copied side by side for the matrix products.

use super::attention_plan::{Plan, Tile};
use super::memory::{Input, with_scratch};
use super::microkernel::prefetch_all;
use super::simd::MAX_LANES;
use crate::types::Heads;

/// How many keys ahead of their use to ask memory for them.
const PREFETCH_KEYS: usize = 12;

/// The size of a head, padded to whole vectors.
pub(super) fn head_stride(heads: Heads) -> usize {
    heads.size.next_multiple_of(MAX_LANES)
}

/// Neighbouring tiles mostly share a prompt, which is copied only for the first of them.
pub(super) struct Gathered<'a> {
    /// `[key, head]`
    pub keys: &'a mut [f32],
    pub values: &'a mut [f32],
    heads: Heads,
    source: Input<'a>,
    /// The key-value head and the nodes that it now holds.
    head: usize,
    nodes: Vec<usize>,
}

impl Gathered<'_> {
    /// Lends `work` an empty one that can hold any tile of the plan.
    pub fn with(plan: &Plan, keys_values: Input, work: impl FnOnce(&mut Gathered)) {
        let len = plan.max_keys * head_stride(plan.heads);
        with_scratch(2 * len, |scratch| {
            let (keys, values) = scratch.split_at_mut(len);
            let (heads, nodes) = (plan.heads, Vec::with_capacity(plan.max_keys));
            work(&mut Gathered { keys, values, heads, source: keys_values, head: 0, nodes });
        });
    }

    pub fn load(&mut self, tile: &Tile, head: usize) {
        if head != self.head {
            self.head = head;
            self.nodes.clear();
        }
        let held = self.nodes.iter().zip(tile.keys()).take_while(|&(&old, new)| old == new).count();
        self.nodes.truncate(held);
        self.nodes.extend(tile.keys().skip(held));

        let (size, stride) = (self.heads.size, head_stride(self.heads));
        let key_and_value = |node| {
            let row = &self.source.row(node)[head * size..];
            [&row[..size], &row[self.heads.key_width()..][..size]]
        };
        for (at, &node) in self.nodes.iter().enumerate().skip(held) {
            if let Some(&upcoming) = self.nodes.get(at + PREFETCH_KEYS) {
                key_and_value(upcoming).into_iter().for_each(prefetch_all);
            }
            let [key, value] = key_and_value(node);
            self.keys[at * stride..][..size].copy_from_slice(key);
            self.values[at * stride..][..size].copy_from_slice(value);
        }
    }
}
