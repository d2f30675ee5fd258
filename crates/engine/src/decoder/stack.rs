//! The whole decoder: the embedding, the layers and the head.

use std::sync::Arc;

use super::chunk::Chunk;
use super::head::Head;
use super::layer::Layer;
use super::weight::Matrix;
use crate::Result;
use crate::backend::{Backend, Out};
use crate::parameters::{Gradient, Shard};

pub(crate) struct Decoder<B: Backend> {
    /// `None` when the head's weight serves as the embedding too.
    pub(super) embedding: Option<Arc<Matrix<B>>>,
    pub(super) embedding_scale: f32,
    pub layers: Vec<Arc<Layer<B>>>,
    pub head: Arc<Head<B>>,
}

impl<B: Backend> Decoder<B> {
    /// A decoder that keeps the present weights, at no cost until this one changes.
    pub fn snapshot(&self) -> Self {
        Self {
            embedding: self.embedding.clone(),
            embedding_scale: self.embedding_scale,
            layers: self.layers.clone(),
            head: Arc::clone(&self.head),
        }
    }

    /// Takes `master` as the trainable values, a part at a time, so that the old and the new are
    /// never both held whole.
    pub fn update(&mut self, master: &Shard<B>) -> Result<()> {
        if let Some(embedding) = &mut self.embedding {
            *embedding = Arc::new(embedding.updated(master)?);
        }
        for layer in &mut self.layers {
            *layer = Arc::new(layer.updated(master)?);
        }
        self.head = Arc::new(Head {
            mlp: self.head.mlp.updated(master)?,
            norm: self.head.norm.updated(master)?,
            weight: self.head.weight.updated(master)?,
            scale: self.head.scale,
            real_tokens: self.head.real_tokens,
        });
        Ok(())
    }

    fn embedding(&self) -> &Matrix<B> {
        self.embedding.as_deref().unwrap_or(&self.head.weight)
    }

    pub fn embed(&self, backend: &B, tokens: &B::Indices, mut y: Out<B>) {
        backend.embed(&self.embedding().value, tokens, y.reborrow());
        backend.scale(self.embedding_scale, y);
    }

    /// Overwrites `dy`.
    pub fn embed_backward(
        &self,
        backend: &B,
        chunk: &Chunk<B>,
        mut dy: Out<B>,
        gradient: &mut Gradient<B>,
    ) {
        if let Some(slot) = self.embedding().slot {
            backend.scale(self.embedding_scale, dy.reborrow());
            backend.scatter_add(dy.as_input(), &chunk.tokens, gradient.of(slot));
        }
    }
}
