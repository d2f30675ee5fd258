//! Measures how easily wrong passages fool a language model, and trains the weakness out.

pub mod cli;
pub mod data;
mod demo;
mod error;
pub mod eval;
mod random;
#[allow(dead_code, unused_imports)] // Until the commands call it.
mod report;
pub mod score;

pub use error::{Error, Result};
