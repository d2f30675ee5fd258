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
}

/// What an attention kernel computes.
#[derive(Clone, Copy)]
pub(crate) struct Attention {
    pub heads: Heads,
    /// Multiplies the product of a query and a key.
    pub scale: f32,
    /// How many nodes a node attends to at most: itself and its nearest ancestors.
    pub window: usize,
}
