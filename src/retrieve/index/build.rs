//! Builds an index in a new subfolder, which counts only once the manifest names it. A crash
//! therefore leaves the folder's earlier index, or none.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;

use super::dense::{Embedding, Encoder, write_vectors};
use super::keywords::KeywordWriter;
use super::store::{Store, StoreWriter};
use super::{BUILD_PREFIX, FORMAT, MANIFEST_FILE, Manifest, analyzer, build_folder};
use crate::config::Ranking;
use crate::retrieve::corpus::Corpus;
use crate::util::console::note;
use crate::util::{files, parallel};
use crate::{Error, Result};

const PASSAGES_PER_NOTE: usize = 250_000;

/// How to build an index.
pub(crate) struct Recipe {
    pub retriever: Ranking,
    /// Unused by BM25.
    pub embedding: Embedding,
    pub threads: Option<NonZeroUsize>,
}

impl Recipe {
    /// BM25 alone.
    pub fn keywords() -> Self {
        let embedding = Embedding {
            model: String::new(),
            query_prefix: String::new(),
            passage_prefix: String::new(),
        };
        Self { retriever: Ranking::Bm25, embedding, threads: None }
    }
}

/// Indexes a corpus into `folder`, and returns the number of passages.
pub(crate) fn build(corpus: impl Into<Corpus>, folder: &Path, recipe: &Recipe) -> Result<usize> {
    let corpus = &corpus.into();
    for path in &corpus.paths {
        fs::metadata(path).map_err(Error::reading(path))?;
    }
    current_build(folder)?;
    let embeds = recipe.retriever != Ranking::Bm25;
    let encoder = if embeds { Some(Encoder::load(&recipe.embedding)?) } else { None };
    let _lock = files::lock(folder)?;
    // Asked again now that nobody else can change the answer.
    let current = current_build(folder)?;
    remove_other_builds(folder, current)?;
    let build = current.map_or(1, |build| build.wrapping_add(1));
    let built = write_files(corpus, folder, build, encoder.as_ref(), recipe).and_then(|passages| {
        let manifest = Manifest {
            format: FORMAT,
            build,
            passages,
            analyzer: analyzer::NAME.to_owned(),
            retriever: recipe.retriever,
            vectors: encoder.map(|encoder| encoder.origin),
        };
        files::write_json(&folder.join(MANIFEST_FILE), &manifest).map(|()| passages)
    });
    // What cannot be removed now does no harm, and goes at the next build.
    let _ = current_build(folder).and_then(|kept| remove_other_builds(folder, kept));
    built
}

fn write_files(
    corpus: &Corpus,
    folder: &Path,
    build: u32,
    encoder: Option<&Encoder>,
    recipe: &Recipe,
) -> Result<usize> {
    let files = build_folder(folder, build);
    fs::create_dir(&files).map_err(Error::writing(&files))?;
    let mut store = StoreWriter::create(&files)?;
    let mut keywords = KeywordWriter::create(&files)?;
    let (mut count, mut trusted_count) = (0, 0);
    corpus.for_each_passage(&mut |passage| {
        trusted_count += usize::from(passage.trusted);
        keywords.add(count, &passage)?;
        store.add(&passage)?;
        count += 1;
        if count.is_multiple_of(PASSAGES_PER_NOTE) {
            note(&format!("Read {count} passages"));
        }
        Ok(())
    })?;
    if count == 0 {
        return Err(Error::Input(format!("{} holds no text to index", corpus.name())));
    }
    if trusted_count > 0 {
        note(&format!("{trusted_count} of {count} passages are trusted."));
    }
    store.finish()?;
    keywords.finish()?;
    // A pass of its own, so that a fault in the corpus shows before the slow part begins.
    if let Some(encoder) = encoder {
        let threads = recipe.threads.map_or_else(parallel::cores, NonZeroUsize::get);
        write_vectors(&files, &Store::open(&files, count)?, encoder, threads)?;
    }
    Ok(count)
}

fn build_number(name: &str) -> Option<u32> {
    name.strip_prefix(BUILD_PREFIX)?.parse().ok()
}

/// The build that the folder's index uses. A folder that holds anything else is an error.
fn current_build(folder: &Path) -> Result<Option<u32>> {
    if files::is_vacant(folder) {
        return Ok(None);
    }
    let names = names_in(folder).unwrap_or_default();
    let has = |wanted| names.iter().any(|name| name == wanted);
    let is_ours = |name: &String| {
        [files::LOCK_FILE, MANIFEST_FILE, "index.json.partial", ".DS_Store"]
            .contains(&name.as_str())
            || build_number(name).is_some()
    };
    if !names.iter().all(is_ours) || !(has(files::LOCK_FILE) || has(MANIFEST_FILE)) {
        let folder = folder.display();
        return Err(Error::Input(format!(
            "{folder} holds something other than an index; choose another --out"
        )));
    }
    let unknown = |_| {
        Error::Input(format!(
            "{} holds an {MANIFEST_FILE} that this kr1 did not write; choose another --out",
            folder.display()
        ))
    };
    if !has(MANIFEST_FILE) {
        return Ok(None);
    }
    Ok(Some(Manifest::read(folder).map_err(unknown)?.build))
}

fn names_in(folder: &Path) -> std::io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
}

fn remove_other_builds(folder: &Path, kept: Option<u32>) -> Result<()> {
    for name in names_in(folder).map_err(Error::reading(folder))? {
        if build_number(&name).is_some_and(|build| Some(build) != kept) {
            let stale = folder.join(name);
            fs::remove_dir_all(&stale).map_err(Error::writing(&stale))?;
        }
    }
    Ok(())
}
