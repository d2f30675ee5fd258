//! Measuring how a model weighs passages against what it knows.

mod evaluation;

pub use evaluation::{Evaluation, Reply, Role, System};
