//! Llama, Qwen2 and Qwen3 as one decoder, with each backward beside its forward.

mod head;
mod layer;
mod linear;
mod loader;
mod scratch;
mod weight;

use std::sync::Arc;

pub(crate) use head::{Head, HeadScratch, LOGIT_ROWS};
pub(crate) use layer::{Layer, Span};
pub(crate) use loader::{Source, load};
pub(crate) use scratch::{Record, Scratch, record_width, scratch_width};
use weight::Matrix;

use crate::Result;
use crate::backend::{Backend, In, Out};

pub(crate) struct Decoder<B: Backend> {
    /// `None` when the head's weight serves as the embedding too.
    embedding: Option<Matrix<B>>,
    pub layers: Vec<Layer<B>>,
    pub head: Head<B>,
}

impl<B: Backend> Decoder<B> {
    /// A decoder with `master` as its trainable values, sharing the frozen weights with this one.
    pub fn updated(&self, backend: &B, master: &B::Buffer) -> Result<Arc<Self>> {
        let layers = self.layers.iter().map(|layer| layer.updated(backend, master));
        Ok(Arc::new(Self {
            embedding: self.embedding.as_ref().map(|it| it.updated(backend, master)).transpose()?,
            layers: layers.collect::<Result<_>>()?,
            head: Head {
                norm: self.head.norm.updated(backend, master)?,
                weight: self.head.weight.updated(backend, master)?,
                real_tokens: self.head.real_tokens,
            },
        }))
    }

    fn embedding(&self) -> &Matrix<B> {
        self.embedding.as_ref().unwrap_or(&self.head.weight)
    }

    pub fn embed(&self, backend: &B, span: &Span<B>, y: Out<B>) {
        backend.embed(&self.embedding().value, &span.tokens, y);
    }

    pub fn embed_backward(&self, backend: &B, span: &Span<B>, dy: In<B>, gradient: &mut B::Buffer) {
        if let Some(slot) = self.embedding().slot {
            backend.scatter_add(dy, &span.tokens, slot.of(gradient));
        }
    }
}
