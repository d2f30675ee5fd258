//! Every family of models as one decoder, with each backward beside its forward.

mod chunk;
mod head;
mod kept_logits;
mod layer;
mod linear;
mod loader;
mod mlp;
mod residual;
mod scratch;
mod stack;
mod weight;

pub(crate) use chunk::Chunk;
pub(crate) use head::{ContrastNode, HeadScratch, NextToken, Predictor, Scored, TargetGradients};
pub(crate) use kept_logits::KeptLogits;
pub(crate) use loader::{Loaded, WeightSource, load};
pub(crate) use scratch::{Activations, SaveTo, Scratch, activations_bytes, scratch_bytes};
pub(crate) use stack::Decoder;
