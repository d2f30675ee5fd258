//! Rows from what a user has: documents, an index, or a table of questions and answers.

use std::env;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::data::{self, Dataset, ReadOptions, Row};
use crate::questions::{self, Excerpts, Writer};
use crate::retrieve;
use crate::util::console::note;
use crate::util::files;

/// Enough for a verdict, and written in minutes on two cores.
pub(crate) const DEFAULT_LIMIT: usize = 120;

/// Where the writer's replies about a corpus are kept, for a job that has no folder of its own.
pub(crate) fn replies_file(corpus: &Path) -> PathBuf {
    let corpus = std::path::absolute(corpus).unwrap_or_else(|_| corpus.to_owned());
    let name = files::fingerprint(&corpus.to_string_lossy());
    let named = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
    let usual = || env::home_dir().unwrap_or_default().join(".cache");
    named
        .map_or_else(usual, PathBuf::from)
        .join("kr1")
        .join(format!("replies-{}.jsonl", &name[..16]))
}

/// With no `limit`, a table's questions are all kept.
pub(crate) fn run(
    corpus: &Path,
    options: &ReadOptions,
    writer: &mut Writer,
    limit: Option<usize>,
) -> Result<Vec<Row>> {
    let Some(mut data) = own_questions(corpus, options)? else {
        return from_passages(corpus, writer, limit.unwrap_or(DEFAULT_LIMIT));
    };
    data.rows.truncate(limit.unwrap_or(usize::MAX));
    let rows = questions::complete(writer, data.rows, |row| row.wrong_answers.is_empty())?;
    questions::check_some_kept(&rows, writer).map(|()| rows)
}

/// The rows of a corpus that is a table of questions and answers, such as an FAQ.
pub(crate) fn own_questions(corpus: &Path, options: &ReadOptions) -> Result<Option<Dataset>> {
    let is_meant_as_rows = !options.columns.is_empty();
    if !is_meant_as_rows && !retrieve::is_table(corpus) {
        return Ok(None);
    }
    match data::read(corpus, options) {
        Ok(data) => {
            note(&format!("Read {} as {}.", corpus.display(), data.format));
            data.left_out_notes().iter().for_each(|text| note(text));
            Ok(Some(data))
        }
        Err(error) if is_meant_as_rows => Err(error),
        // It may be a file of passages.
        Err(_) => Ok(None),
    }
}

/// `corpus` may be an index.
pub(crate) fn from_passages(corpus: &Path, writer: &mut Writer, limit: usize) -> Result<Vec<Row>> {
    let mut excerpts = Excerpts::for_questions(limit);
    retrieve::for_each_passage(corpus, &mut |passage| {
        excerpts.add(passage);
        Ok(())
    })?;
    questions::write(writer, excerpts, limit)
}
