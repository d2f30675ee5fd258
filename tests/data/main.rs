//! Data files: reading them, and the `kr1 data` commands.

mod commands;
mod configs;
mod conflict;
mod errors;
mod faults;
mod limits;
mod ordinary_files;
mod properties;
mod public_data;
mod schemas;
mod support;
