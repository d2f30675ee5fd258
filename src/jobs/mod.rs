//! Whole jobs, as a command or a library call asks for them: the work, and then its report.

pub mod audit;
pub mod bench;
pub mod compare;
pub mod demo;
pub mod evaluate;
pub mod questions;
pub mod train;
