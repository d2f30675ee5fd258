//! The main job on built-in data.

pub(crate) mod facts;
