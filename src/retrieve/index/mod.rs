//! An index on disk: its passages, their words and, if it was built with them, their vectors.

mod analyzer;
mod build;
mod dense;
mod keywords;
mod store;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::analyzer::Analyzer;
pub(crate) use self::build::{Recipe, build};
pub(crate) use self::dense::{DEFAULT_ENCODER, Embedding};
use self::dense::{Encoder, Origin, Vectors};
use self::keywords::Keywords;
use self::store::Store;
use super::Hit;
use crate::config::Ranking;
use crate::data::Passage;
use crate::util::{files, parallel};
use crate::{Error, Result};

/// Reciprocal rank fusion's usual constant, which keeps one first place from deciding alone.
const RANK_OFFSET: f32 = 60.0;
/// How far down each ranking the fusion looks.
const FUSION_DEPTH: usize = 100;

/// Passages, by their number in the corpus, with their scores.
type Ranked = Vec<(usize, f32)>;

pub(super) struct Index {
    store: Store,
    keywords: Option<Keywords>,
    dense: Option<(Encoder, Vectors)>,
}

impl Index {
    pub fn open(folder: &Path, ranking: Option<Ranking>) -> Result<Self> {
        let manifest = Manifest::read(folder)?;
        let ranking = ranking.unwrap_or(manifest.retriever);
        let files = manifest.files(folder);
        let store = Store::open(&files, manifest.passages)?;
        let analyzer = Analyzer::named(&manifest.analyzer).filter(|_| ranking != Ranking::Dense);
        let keywords = analyzer.map(|analyzer| Keywords::open(&files, analyzer)).transpose()?;
        let dense = match (ranking, &manifest.vectors) {
            (Ranking::Bm25, _) => None,
            (_, Some(origin)) => {
                let encoder = Encoder::reload(origin, folder)?;
                let vectors = Vectors::open(&files, manifest.passages, encoder.dimensions)?;
                Some((encoder, vectors))
            }
            (_, None) => {
                return Err(Error::Input(format!(
                    "{} holds no embeddings; make it again with `kr1 index --retriever hybrid`, \
                     or search it with --retriever bm25",
                    folder.display()
                )));
            }
        };
        Ok(Self { store, keywords, dense })
    }

    pub fn passages(&self) -> impl Iterator<Item = Result<Passage>> {
        (0..self.store.count()).map(|number| self.store.get(number))
    }

    pub fn search(&self, queries: &[&str], top: usize) -> Result<Vec<Vec<Hit>>> {
        let is_hybrid = self.keywords.is_some() && self.dense.is_some();
        let depth = if is_hybrid { top.max(FUSION_DEPTH) } else { top };
        let mut rankings = vec![Vec::new(); queries.len()];
        let mut add = |found: Vec<Ranked>| {
            rankings.iter_mut().zip(found).for_each(|(rankings, ranked)| rankings.push(ranked));
        };
        if let Some(keywords) = &self.keywords {
            add(parallel::map(queries, parallel::cores(), |query| keywords.search(query, depth))?);
        }
        if let Some((encoder, vectors)) = &self.dense {
            add(vectors.search(&encoder.embed_queries(queries)?, depth)?);
        }
        let hits = |rankings: Vec<Ranked>| {
            let mut ranked = if is_hybrid { fuse(&rankings) } else { rankings.concat() };
            keep_best(&mut ranked, top);
            let hit = |(number, score)| Ok(Hit { passage: self.store.get(number)?, score });
            ranked.into_iter().map(hit).collect()
        };
        rankings.into_iter().map(hits).collect()
    }
}

/// The version of index folders that this release writes.
const FORMAT: u64 = 1;
const MANIFEST_FILE: &str = "index.json";
const BUILD_PREFIX: &str = "build-";

/// `index.json`, which makes a folder an index and names the subfolder with its files.
#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u64,
    /// Counts the times that this folder was built.
    build: u32,
    passages: usize,
    analyzer: String,
    /// What searches use unless they choose.
    retriever: Ranking,
    vectors: Option<Origin>,
}

impl Manifest {
    fn read(folder: &Path) -> Result<Self> {
        let (path, name) = (folder.join(MANIFEST_FILE), folder.display());
        if !path.is_file() {
            return Err(Error::Input(format!(
                "{name} is not an index; make one with `kr1 index CORPUS --out DIR`, \
                 or give a retrieval server as http://HOST:PORT"
            )));
        }
        let too_new = |part: String| Error::Input(format!("{name}: its {part}, needs a newer kr1"));
        let fields: Value = files::read_json(&path)?;
        if let Some(format) = fields["format"].as_u64().filter(|&format| format > FORMAT) {
            return Err(too_new(format!("format, {format}")));
        }
        let manifest = Self::deserialize(fields).map_err(damaged(&path))?;
        if Analyzer::named(&manifest.analyzer).is_none() {
            return Err(too_new(format!("analyzer, {:?}", manifest.analyzer)));
        }
        Ok(manifest)
    }

    fn files(&self, folder: &Path) -> PathBuf {
        build_folder(folder, self.build)
    }
}

fn build_folder(folder: &Path, build: u32) -> PathBuf {
    folder.join(format!("{BUILD_PREFIX}{build}"))
}

/// The stems of a text's words, without its stop words.
pub(super) fn terms(text: &str) -> Vec<String> {
    Analyzer::CURRENT.terms(text)
}

/// Sorts by score, and equal scores in the corpus's order.
fn keep_best(ranked: &mut Ranked, count: usize) {
    ranked.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    ranked.truncate(count);
}

fn fuse(rankings: &[Ranked]) -> Ranked {
    let mut scores = HashMap::new();
    for (above, &(number, _)) in rankings.iter().flat_map(|ranked| ranked.iter().enumerate()) {
        *scores.entry(number).or_default() += 1.0 / (RANK_OFFSET + 1.0 + above as f32);
    }
    scores.into_iter().collect()
}

/// For `map_err` on reading a part of an index.
fn damaged<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| Error::reading(path)(format!("{cause}; `kr1 index` makes the index again"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_second_places_beat_one_first_and_ties_keep_the_corpus_order() {
        let mut fused = fuse(&[vec![(9, 30.0), (4, 2.0)], vec![(7, 0.9), (4, 0.8), (1, 0.7)]]);
        keep_best(&mut fused, 3);
        assert_eq!(fused, [(4, 2.0 / 62.0), (7, 1.0 / 61.0), (9, 1.0 / 61.0)]);
    }
}
