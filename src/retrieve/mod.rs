//! Finds passages for a question, in an index on disk or through a retrieval server.

use serde::Serialize;

use crate::data::Passage;
use crate::settings::RetrievalSettings;
use crate::{Error, Result};

/// A passage that a search found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    pub passage: Passage,
    /// Higher is better. The scale depends on the retriever.
    pub score: f32,
}

/// An open index, which many threads may search at once.
pub struct Retriever {}

impl Retriever {
    /// Opens `settings.index`, or gives `None` when it is not set.
    pub fn open(settings: &RetrievalSettings) -> Result<Option<Self>> {
        Ok(settings.index.as_ref().map(|_| Self {}))
    }

    /// For each query, at most `top` hits, the best first. A query is plain text, never syntax.
    pub fn search(&self, _queries: &[&str], _top: usize) -> Result<Vec<Vec<Hit>>> {
        Err(Error::Failed("retrieval is not built yet".to_owned()))
    }
}
