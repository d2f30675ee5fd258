//! Nodes of a tree that go through the layers together.

use std::ops::Range;

use crate::backend::{Backend, Table};
use crate::types::{Attention, Tree};
use crate::{Config, Result};

/// A range of nodes, with what every layer needs to know of their places in the tree.
pub(crate) struct Chunk<B: Backend> {
    pub nodes: Range<usize>,
    /// Their rows in a scratch buffer, which start at zero.
    pub rows: Range<usize>,
    pub tokens: B::Indices,
    /// For each of the model's kinds of attention.
    pub(super) places: Vec<Places<B>>,
}

/// What the layers of one kind know of the nodes' places.
pub(super) struct Places<B: Backend> {
    pub plan: B::AttentionPlan,
    /// A row of `[cosines | sines]` per node, unless these layers have no RoPE.
    pub rotations: Option<Table<B>>,
}

impl<B: Backend> Chunk<B> {
    pub fn new(backend: &B, config: &Config, tree: &Tree, nodes: Range<usize>) -> Result<Self> {
        let mut places = Vec::new();
        for kind in &config.attention_kinds {
            let mut rotations = None;
            if let Some(rope) = &kind.rope {
                let mut table = Vec::with_capacity(nodes.len() * rope.width());
                for node in nodes.clone() {
                    rope.push_rotation(tree.position(node), tree.is_long(node), &mut table);
                }
                rotations = Some(Table::from_host(backend, &table, rope.width())?);
            }
            let attention = Attention {
                heads: config.heads,
                scale: config.multipliers.attention,
                window: kind.window.unwrap_or(usize::MAX),
            };
            places.push(Places { plan: backend.plan(tree, nodes.clone(), attention)?, rotations });
        }
        let tokens: Vec<u32> = nodes.clone().map(|node| tree.token(node)).collect();
        Ok(Self { rows: 0..nodes.len(), tokens: backend.indices(&tokens)?, places, nodes })
    }
}
