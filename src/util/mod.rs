//! What any program needs, and knows nothing of questions or models.

pub mod console;
pub mod error;
pub mod escape;
pub mod files;
pub mod http;
pub mod line_program;
pub mod parallel;
pub mod random;
pub mod ranks;
pub mod signals;
pub mod stats;
pub mod typography;
