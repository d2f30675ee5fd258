//! The commands and the library, run as users run them, on a tiny random model.

mod ask;
mod assistant;
mod audit;
mod compare;
#[cfg(unix)]
mod crashes;
mod devices;
mod download;
mod endpoint;
mod eval;
mod export;
#[cfg(feature = "mpi")]
mod gpu;
mod guard;
mod integrity;
mod journey;
mod kept;
mod library;
mod models;
#[cfg(feature = "mpi")]
mod ranks;
mod refusals;
mod reliability;
mod retrieve;
#[cfg(unix)]
mod reward_command;
mod search;
mod serve;
mod stored;
mod support;
mod train;
mod verdict;
