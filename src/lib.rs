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

pub mod answer;
mod bench;
#[doc(hidden)]
pub mod cli;
mod compare;
mod console;
pub mod data;
mod demo;
mod endpoint;
mod error;
pub mod eval;
mod export;
mod files;
mod http;
mod method;
mod model;
mod objective;
mod prompt;
mod random;
mod ranks;
mod reliability;
mod report;
pub mod retrieve;
mod run;
pub mod score;
mod search;
mod serve;
pub mod settings;
mod stop;
mod style;
mod train;

pub use error::{Error, Result};
pub use method::Method;
pub use objective::{Advantages, Rewards};
pub use settings::Settings;
pub use style::Style;
pub use train::Trainer;
