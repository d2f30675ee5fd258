//! Training, evaluating and answering. Nothing here knows of pages or HTTP routes.

pub mod answer;
pub mod eval;
pub mod questions;
pub mod train;
