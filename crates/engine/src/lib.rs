//! A decoder for Llama and its relatives that samples, scores and learns over a prefix tree of
//! tokens.
//!
//! The engine knows nothing of questions or rewards: [`Model::learn`] hands out the
//! log-probabilities of answer tokens and takes back a gradient for each.

// The layers, from the lowest. Each imports only from those that stand before it.
mod types;

mod files;

mod backend;

mod parameters;

mod decoder;

mod passes;

mod checks;

mod model;

#[cfg(test)]
mod tests;

pub use backend::{GraphCost, KernelTime};
pub use checks::{Check, Gpu, check_cpu};
pub use files::{
    Dtype, Entry, TensorFiles, WEIGHTS_FILE, WEIGHTS_INDEX_FILE, model_file, shard_names,
    write_tensors,
};
pub use model::Model;
pub use passes::TokenGradients;
pub use types::{
    AdamW, Completion, Config, Contrast, Device, End, Error, Group, Job, Options, Policy,
    Precision, Ranks, Request, Result, Sampling, Sequence, Ticket, Token, Tuning, Update,
};
