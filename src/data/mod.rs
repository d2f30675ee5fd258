//! Questions, their passages, and the files that hold them.

mod row;

pub use row::{Context, Passage, Row};
