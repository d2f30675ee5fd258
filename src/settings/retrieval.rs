use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::sections::section;
use crate::Result;

section! {
    /// `[retrieval]`: where passages come from, if not from the rows.
    RetrievalSettings {
        index: Option<PathBuf> = None,
    }
}

impl RetrievalSettings {
    pub(super) fn check(&self) -> Result<()> {
        Ok(())
    }
}
