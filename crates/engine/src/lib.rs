//! A Llama, Qwen2 and Qwen3 decoder that samples, scores and learns over a prefix tree of tokens.
//!
//! The engine knows nothing of questions or rewards: [`Model::learn`] hands out the
//! log-probabilities of answer tokens and takes back a gradient for each.

mod backend;
mod budget;
mod checks;
mod config;
mod decoder;
mod error;
mod jobs;
mod layout;
mod model;
mod optimizer;
mod options;
mod pass;
mod ranks;
mod rope;
mod runtime;
mod sampler;
mod shards;
mod tensor_files;
#[cfg(test)]
mod tests;
mod tree;

pub use backend::KernelTime;
pub use checks::{Check, Gpu, check_cpu};
pub use config::Config;
pub use error::{Error, Result};
pub use jobs::{Contrast, End, Job, Ticket, Token};
pub use model::{Model, Policy, TokenGradients};
pub use optimizer::{AdamW, Update};
pub use options::{Device, Options, Tuning};
pub use ranks::{Group, Ranks};
pub use sampler::{Completion, Request, Sampling};
pub use tensor_files::{
    WEIGHTS_FILE, WEIGHTS_INDEX_FILE, model_file, safetensors_header, shard_names,
};
pub use tree::Sequence;
