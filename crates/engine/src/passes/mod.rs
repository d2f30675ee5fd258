//! Passes over a prefix tree: sampling, scoring and learning on one back end, within a memory
//! budget.

mod batch;
mod budget;
mod burst;
mod decoding;
mod gradient_tree;
mod open_jobs;
mod pass;
mod running_job;
mod runtime;
mod workspace;

pub(crate) use runtime::Runtime;
pub use runtime::TokenGradients;
