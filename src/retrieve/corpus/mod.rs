//! Streams the passages of a corpus: a file of records, or documents that are cut up.

mod converted;
mod cut;
mod documents;
mod formats;
mod markdown;
mod outline;
mod records;
mod rst;

use std::collections::BTreeMap;
use std::path::Path;

use self::formats::Format;
pub(super) use self::records::passage_in;
use crate::Result;
use crate::data::Passage;
use crate::util::console::note;

/// How many of the things skipped for one reason are named.
const NAMED: usize = 10;

pub(super) type Visit<'a> = &'a mut dyn FnMut(Passage) -> Result<()>;

/// Whether a corpus is one file of rows, which may be questions and not passages.
pub(crate) fn is_table(corpus: &Path) -> bool {
    !corpus.is_dir()
        && matches!(Format::of(corpus), Some(Format::Table(_) | Format::Records) | None)
}

/// Calls `visit` on each passage, and notes what was skipped.
pub(super) fn for_each_passage(corpus: &Path, visit: Visit) -> Result<()> {
    let mut skipped = Skipped::default();
    // A file of records may be larger than memory, so alone it is streamed.
    let is_streamed = matches!(
        Format::of(corpus),
        Some(Format::Table(anydoc::Format::Csv) | Format::Records) | None
    );
    if corpus.is_dir() || !is_streamed {
        documents::read(corpus, &mut skipped, visit)?;
    } else {
        records::read(corpus, &mut skipped, visit)?;
    }
    skipped.lines().for_each(|line| note(&line));
    Ok(())
}

/// For each reason, a count and the first few names.
#[derive(Default)]
pub(super) struct Skipped(BTreeMap<String, (usize, Vec<String>)>);

impl Skipped {
    pub fn add(&mut self, reason: &str, name: String) {
        let (count, names) = self.0.entry(reason.to_owned()).or_default();
        *count += 1;
        if names.len() < NAMED {
            names.push(name);
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(reason, (count, names))| {
            let more = if *count > names.len() { ", ..." } else { "" };
            format!("{count} skipped: {reason} ({}{more})", names.join(", "))
        })
    }
}
