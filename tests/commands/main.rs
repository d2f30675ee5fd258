//! The commands and the library, run as users run them, on a tiny random model.

mod compare;
mod download;
mod eval;
mod library;
mod refusals;
mod support;
mod train;
