//! The commands and the library, run as users run them, on a tiny random model.

mod compare;
mod devices;
mod download;
mod eval;
#[cfg(feature = "mpi")]
mod gpu;
mod library;
#[cfg(feature = "mpi")]
mod ranks;
mod refusals;
mod support;
mod train;
