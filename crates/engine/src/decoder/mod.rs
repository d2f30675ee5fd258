//! Every family of models as one decoder, with each backward beside its forward.

mod chunk;
mod head;
mod layer;
mod linear;
mod loader;
mod mlp;
mod residual;
mod scratch;
mod stack;
mod weight;

pub(crate) use chunk::Chunk;
pub(crate) use head::{
    ContrastNode, HeadScratch, LOGIT_ROWS, NextToken, Predictor, TargetGradients,
};
pub(crate) use loader::{Loaded, WeightSource, load};
pub(crate) use scratch::{Activations, SaveTo, Scratch, activations_width, scratch_width};
pub(crate) use stack::Decoder;
