//! Logits that scoring keeps, so that the backward pass need not compute them again.

use std::collections::HashMap;

use crate::Result;
use crate::backend::{Backend, In, Out, Table};

pub(crate) struct KeptLogits<B: Backend> {
    table: Table<B>,
    capacity: usize,
    used: usize,
    row_of_node: HashMap<u32, u32>,
}

impl<B: Backend> KeptLogits<B> {
    /// For up to `nodes` nodes, or none if the back end keeps no logits.
    pub fn new(backend: &B, nodes: usize, vocabulary: usize) -> Result<Self> {
        let capacity = if backend.sizes().keeps_logits { nodes } else { 0 };
        let table = Table::new(backend, capacity, backend.sizes().logit_columns(vocabulary))?;
        Ok(Self { table, capacity, used: 0, row_of_node: HashMap::new() })
    }

    pub fn clear(&mut self) {
        self.used = 0;
        self.row_of_node.clear();
    }

    /// Rows for the caller to fill with these nodes' logits, if they fit.
    pub(super) fn rows_for(&mut self, nodes: &[u32]) -> Option<Out<'_, B>> {
        let rows = self.used..self.used + nodes.len();
        if rows.end > self.capacity {
            return None;
        }
        self.used = rows.end;
        self.row_of_node.extend(nodes.iter().copied().zip(rows.start as u32..));
        Some(self.table.rows_mut(&rows))
    }

    /// All kept logits and the row of each node among them, unless one is missing.
    pub(super) fn find(&self, nodes: impl Iterator<Item = u32>) -> Option<(In<'_, B>, Vec<u32>)> {
        let rows = nodes.map(|node| self.row_of_node.get(&node).copied()).collect::<Option<_>>()?;
        Some((self.table.rows(&(0..self.used)), rows))
    }
}
