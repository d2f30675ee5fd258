//! Measures how easily wrong passages fool a language model, and trains the weakness out.

pub mod cli;
pub mod data;
mod demo;
mod error;
pub mod eval;
mod random;
pub mod score;

pub use error::{Error, Result};
