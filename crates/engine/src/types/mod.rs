//! Shapes and plain types: a model's configuration, the arguments and results of the public calls,
//! and the prefix tree. Nothing here knows of a device.

mod adamw;
mod config;
mod config_file;
mod error;
mod family;
mod hadamard;
mod heads;
mod job;
mod options;
mod ranks;
mod rope;
mod sampling;
mod tree;
mod values;

pub(crate) use adamw::AdamWStep;
pub use adamw::{AdamW, Update};
pub(crate) use config::Activation;
pub use config::Config;
pub use error::{Error, Result};
pub(crate) use hadamard::hadamard;
pub(crate) use heads::{Attention, Heads, MAX_MERGED};
pub use job::{Completion, Contrast, End, Job, Policy, Ticket, Token};
pub use options::{Device, Options, Precision, Tuning};
pub use ranks::{Group, Ranks};
pub(crate) use rope::Rope;
pub(crate) use sampling::check_temperature;
pub use sampling::{Request, Sampling};
pub use tree::Sequence;
pub(crate) use tree::{Parent, Target, Tree};
pub(crate) use values::{HostValues, round_to_int8};
