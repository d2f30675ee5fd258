//! Measures how easily wrong passages fool a language model, and trains the weakness out with
//! Knowledgeable-r1.
//!
//! ```no_run
//! use std::path::Path;
//!
//! let mut settings = kr1::Settings::default();
//! settings.model = "HuggingFaceTB/SmolLM2-135M-Instruct".into();
//! let train = kr1::data::read(Path::new("train.jsonl"), &settings.data)?.rows;
//! kr1::Trainer::new(settings).run(&train, Path::new("runs/first"))?;
//!
//! let settings = kr1::Settings::for_model("runs/first")?;
//! let test = kr1::data::read(Path::new("test.jsonl"), &settings.data)?.rows;
//! let summary = kr1::eval::summarize(&kr1::eval::evaluate(&settings, "test", &test)?);
//! println!("{:?}", summary.figure("kr1", "tife"));
//! # Ok::<(), kr1::Error>(())
//! ```

// `docs/architecture.md` gives the order in which these may import each other.
pub mod answer;
mod audit;
mod bench;
#[doc(hidden)]
pub mod cli;
mod compare;
mod config;
pub mod data;
mod demo;
pub mod eval;
mod export;
mod grade;
mod guard;
mod model;
mod questions;
mod report;
pub mod retrieve;
mod run;
mod search;
mod serve;
mod train;
mod util;

pub use config::Settings;
pub use config::method::Method;
pub use grade::Style;
pub use train::objective::{Advantages, Rewards};
pub use train::trainer::Trainer;
pub use util::error::{Error, Result};

/// Every setting, as it stands in a config file. `docs/settings.md` lists the defaults.
pub mod settings {
    pub use crate::config::*;
}

/// Whether an answer is right.
pub mod score {
    pub use crate::grade::{Matching, Outcome, Score, Scorer};
}
