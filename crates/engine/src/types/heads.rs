use std::ops::Range;

/// The most projections merged into one matrix: query, key and value.
pub(crate) const MAX_MERGED: usize = 3;

/// The layout of attention: each key-value head serves `query / key_value` query heads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Heads {
    pub query: usize,
    pub key_value: usize,
    pub size: usize,
}

impl Heads {
    pub fn group(self) -> usize {
        self.query / self.key_value
    }

    pub fn query_width(self) -> usize {
        self.query * self.size
    }

    pub fn key_width(self) -> usize {
        self.key_value * self.size
    }

    /// The columns of the queries, keys and values in `[query | key | value]`.
    pub fn qkv_columns(self) -> [Range<usize>; 3] {
        let (queries, keys) = (self.query_width(), self.key_width());
        [0..queries, queries..queries + keys, queries + keys..queries + 2 * keys]
    }
}

/// What an attention kernel computes.
#[derive(Clone, Copy)]
pub(crate) struct Attention {
    pub heads: Heads,
    /// Multiplies the product of a query and a key.
    pub scale: f32,
    /// How many nodes a node attends to at most: itself and its nearest ancestors.
    pub window: usize,
    /// 1, but for a burst of decoding. Its nodes attend in this many equal groups, one a step, and
    /// each node of a later group is the only child of its counterpart in the group before.
    pub steps: usize,
}
