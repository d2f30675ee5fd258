//! Llama, Qwen2 and Qwen3 as one decoder, with each backward beside its forward.

mod head;
mod layer;
mod linear;
mod loader;
mod mlp;
mod scratch;
mod weight;

use std::sync::Arc;

pub(crate) use head::{Head, HeadScratch, LOGIT_ROWS, Pick, Reading};
pub(crate) use layer::{Layer, Span};
pub(crate) use loader::{Source, load};
pub(crate) use scratch::{Record, Scratch, record_width, scratch_width};
use weight::Matrix;

use crate::Result;
use crate::backend::{Backend, In, Out};
use crate::shards::{Gradient, Shard};

pub(crate) struct Decoder<B: Backend> {
    /// `None` when the head's weight serves as the embedding too.
    embedding: Option<Arc<Matrix<B>>>,
    pub layers: Vec<Arc<Layer<B>>>,
    pub head: Arc<Head<B>>,
}

impl<B: Backend> Decoder<B> {
    /// A decoder that keeps the present weights, at no cost until this one changes.
    pub fn snapshot(&self) -> Self {
        Self {
            embedding: self.embedding.clone(),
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
            real_tokens: self.head.real_tokens,
        });
        Ok(())
    }

    fn embedding(&self) -> &Matrix<B> {
        self.embedding.as_deref().unwrap_or(&self.head.weight)
    }

    pub fn embed(&self, backend: &B, span: &Span<B>, y: Out<B>) {
        backend.embed(&self.embedding().value, &span.tokens, y);
    }

    pub fn embed_backward(
        &self,
        backend: &B,
        span: &Span<B>,
        dy: In<B>,
        gradient: &mut Gradient<B>,
    ) {
        if let Some(slot) = self.embedding().slot {
            backend.scatter_add(dy, &span.tokens, gradient.of(slot));
        }
    }
}
