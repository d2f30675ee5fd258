//! Finds passages for a question, in an index on disk or through a retrieval server.
//!
//! ```no_run
//! let mut settings = kr1::Settings::default().retrieval;
//! settings.index = Some("index".into());
//! let retriever = kr1::retrieve::Retriever::open(&settings)?.expect("an index is set");
//! for hit in &retriever.search(&["capital of Peru"], 3)?[0] {
//!     println!("{}: {}", hit.score, hit.passage.text);
//! }
//! # Ok::<(), kr1::Error>(())
//! ```

mod corpus;
mod index;
mod outdated;
mod remote;
mod rows;

use std::path::Path;

use serde::Serialize;

pub(crate) use self::corpus::{Corpus, is_table};
use self::index::Index;
pub(crate) use self::index::{DEFAULT_ENCODER, Embedding, Recipe, build};
use self::remote::Server;
pub(crate) use self::rows::{conflict_rows, fill_passages, fill_unlabelled};
use crate::Result;
use crate::config::{MAX_TOP, Ranking, RetrievalSettings, is_url};
use crate::data::Passage;

/// The rest of a query is ignored, which bounds the work that one can cause.
const MAX_QUERY_BYTES: usize = 4096;

/// Calls `visit` on each passage of a corpus or of an index, in order.
pub(crate) fn for_each_passage(corpus: &Path, visit: corpus::Visit) -> Result<()> {
    match Index::open(corpus, Some(Ranking::Bm25)) {
        Ok(index) => index.passages().try_for_each(|passage| visit(passage?)),
        Err(_) => Corpus::from(corpus).for_each_passage(visit),
    }
}

/// A passage that a search found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    pub passage: Passage,
    /// Higher is better. The scale depends on the retriever.
    pub score: f32,
}

/// An open index, which many threads may search at once.
pub struct Retriever(Backend);

enum Backend {
    Folder(Box<Index>),
    Server(Server),
}

impl Retriever {
    /// Opens `settings.index`, or gives `None` when it is not set.
    pub fn open(settings: &RetrievalSettings) -> Result<Option<Self>> {
        settings.index.as_deref().map(|index| Self::at(index, settings)).transpose()
    }

    fn at(index: &str, settings: &RetrievalSettings) -> Result<Self> {
        settings.check()?;
        Ok(Self(if is_url(index) {
            Backend::Server(Server::new(index, settings)?)
        } else {
            Backend::Folder(Box::new(Index::open(Path::new(index), settings.retriever)?))
        }))
    }

    /// For each query, at most `top` hits (and at most 1,000), the best first. A query is plain
    /// text, never syntax; only its first 4,096 bytes count, and a blank one finds nothing.
    pub fn search(&self, queries: &[&str], top: usize) -> Result<Vec<Vec<Hit>>> {
        let is_asked = |query: &&str| top > 0 && !query.trim().is_empty();
        let asked = queries.iter().copied().filter(is_asked).map(str::trim);
        let asked: Vec<_> =
            asked.map(|it| &it[..it.floor_char_boundary(MAX_QUERY_BYTES)]).collect();
        let found = match &self.0 {
            Backend::Folder(index) => index.search(&asked, top.min(MAX_TOP))?,
            Backend::Server(server) => server.search(&asked, top.min(MAX_TOP))?,
        };
        let mut found = found.into_iter();
        let hits =
            |query| if is_asked(query) { found.next().unwrap_or_default() } else { Vec::new() };
        Ok(queries.iter().map(hits).collect())
    }
}
