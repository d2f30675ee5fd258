//! Where passages come from.

use serde::{Deserialize, Serialize};

use super::sections::section;
use crate::util::http;
use crate::{Error, Result};

/// The most passages for one query, far past what fits in a prompt.
pub(crate) const MAX_TOP: usize = 1000;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

section! {
    /// `[retrieval]`: where passages come from, if not from the rows.
    RetrievalSettings {
        /// A folder made by `kr1 index`, or the URL of a retrieval server.
        index: Option<String> = None,
        /// Passages for each question.
        top: usize = 5,
        /// The one that the index was built for when `None`.
        retriever: Option<Ranking> = None,
        /// As `index`, of outdated documents, which supply wrong contexts.
        wrong_index: Option<String> = None,
        /// How long a retrieval server may take over one request.
        timeout_seconds: f64 = 60.0,
    }
}

/// How passages are ranked for a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ranking {
    /// By the words that they share with it
    Bm25,
    /// By the cosine of their embeddings
    Dense,
    /// By both, with the two ranks fused
    Hybrid,
}

pub(crate) fn is_url(index: &str) -> bool {
    let scheme = index.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

/// Settings are written into run folders, so an address may hold no credentials.
pub(super) fn check_address(index: &Option<String>) -> Result<()> {
    if index.as_deref().is_some_and(http::may_hold_secret) {
        Err(Error::Input(
        "an index is a folder, or a retrieval server's URL with no user name, password or query".to_owned(),
    ))
    } else {
        Ok(())
    }
}

impl RetrievalSettings {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { top, timeout_seconds: seconds, .. } = self;
        let problem = if !(1..=MAX_TOP).contains(top) {
            format!("retrieval.top is {top}; it must be from 1 to {MAX_TOP}")
        } else if !(0.001..=MAX_TIMEOUT_SECONDS).contains(seconds) {
            format!(
                "retrieval.timeout_seconds is {seconds}; it must be from 0.001 to {MAX_TIMEOUT_SECONDS}"
            )
        } else {
            return [&self.index, &self.wrong_index].into_iter().try_for_each(check_address);
        };
        Err(Error::Input(problem))
    }
}
