//! Nodes of a tree that go through the layers together.

use std::collections::HashMap;
use std::ops::Range;

use crate::backend::{Backend, Table};
use crate::types::{Attention, Rope, Tree};
use crate::{Config, Result};

/// A range of nodes, with what every layer needs to know of their places in the tree.
pub(crate) struct Chunk<B: Backend> {
    pub nodes: Range<usize>,
    /// Their rows in a scratch buffer, which start at zero. In a burst, the rows of one step.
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
        Self::of_burst(backend, config, tree, nodes, 1)
    }

    /// Nodes that go through the layers in so many steps (see [`Attention::steps`]).
    pub fn of_burst(
        backend: &B,
        config: &Config,
        tree: &Tree,
        nodes: Range<usize>,
        steps: usize,
    ) -> Result<Self> {
        let mut places = Vec::new();
        for kind in &config.attention_kinds {
            let mut rotations = None;
            if let Some(rope) = &kind.rope {
                let table = rotations_of(rope, tree, nodes.clone());
                rotations = Some(Table::from_host(backend, &table, rope.width())?);
            }
            let attention = Attention {
                heads: config.heads,
                scale: config.multipliers.attention,
                window: kind.window.unwrap_or(usize::MAX),
                steps,
            };
            places.push(Places { plan: backend.plan(tree, nodes.clone(), attention)?, rotations });
        }
        let tokens: Vec<u32> = nodes.clone().map(|node| tree.token(node)).collect();
        Ok(Self { rows: 0..nodes.len() / steps, tokens: backend.indices(&tokens)?, places, nodes })
    }
}

/// Many nodes share a position, and copying its sines costs far less than computing them.
fn rotations_of(rope: &Rope, tree: &Tree, nodes: Range<usize>) -> Vec<f32> {
    let mut table = Vec::with_capacity(nodes.len() * rope.width());
    let mut starts = HashMap::new();
    for node in nodes {
        let (position, is_long) = (tree.position(node), tree.is_long(node));
        let start = *starts.entry((position, is_long)).or_insert(table.len());
        if start == table.len() {
            rope.push_rotation(position, is_long, &mut table);
        } else {
            table.extend_from_within(start..start + rope.width());
        }
    }
    table
}
