use std::sync::Arc;

use crate::backend::Backend;
use crate::decoder::{HeadScratch, Scratch};
use crate::{Config, Result};

/// A device, and the buffers that every pass on it shares.
pub(crate) struct Workspace<B: Backend> {
    pub backend: Arc<B>,
    pub config: Config,
    pub lora_rank: usize,
    pub scratch: Scratch<B>,
    pub head_scratch: HeadScratch<B>,
}

impl<B: Backend> Workspace<B> {
    pub fn new(backend: Arc<B>, config: Config, lora_rank: usize) -> Result<Self> {
        Ok(Self {
            scratch: Scratch::new(&*backend, &config, lora_rank, 0)?,
            head_scratch: HeadScratch::new(&*backend, &config, lora_rank)?,
            backend,
            config,
            lora_rank,
        })
    }

    pub fn reserve(&mut self, rows: usize) -> Result<()> {
        if rows > self.scratch.rows {
            // Freed first, so that the old and the new are never held together.
            self.resize(0)?;
            self.resize(rows.next_multiple_of(self.backend.sizes().chunk_nodes))?;
        }
        Ok(())
    }

    /// The budget counts more than a chunk of scratch only for the nodes that a pass can learn from.
    pub fn shrink_for(&mut self, learning_nodes: usize) -> Result<()> {
        if self.scratch.rows > learning_nodes + self.backend.sizes().chunk_nodes {
            self.resize(0)?;
        }
        Ok(())
    }

    fn resize(&mut self, rows: usize) -> Result<()> {
        self.scratch = Scratch::new(&*self.backend, &self.config, self.lora_rank, rows)?;
        Ok(())
    }
}
