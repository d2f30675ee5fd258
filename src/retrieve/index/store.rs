//! The passages as JSON Lines, with the offset at which each line ends.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use memmap2::Mmap;

use super::damaged;
use crate::data::Passage;
use crate::{Error, Result};

const PASSAGES_FILE: &str = "passages.jsonl";
/// A little-endian u64 for each passage.
const ENDS_FILE: &str = "passages.ends";

pub(super) struct Store {
    path: PathBuf,
    lines: Mmap,
    ends: Mmap,
}

impl Store {
    pub fn open(files: &Path, count: usize) -> Result<Self> {
        let path = files.join(PASSAGES_FILE);
        let ends = map(&files.join(ENDS_FILE), count.saturating_mul(size_of::<u64>()))?;
        let length = ends.last_chunk().map_or(0, |&end| u64::from_le_bytes(end));
        Ok(Self { lines: map(&path, length as usize)?, ends, path })
    }

    pub fn count(&self) -> usize {
        self.ends.len() / size_of::<u64>()
    }

    pub fn get(&self, number: usize) -> Result<Passage> {
        let ends = self.ends.as_chunks().0;
        let end = |number: usize| ends.get(number).map(|&end| u64::from_le_bytes(end) as usize);
        let start = number.checked_sub(1).map_or(Some(0), end);
        let line = start.zip(end(number)).and_then(|(start, end)| self.lines.get(start..end));
        serde_json::from_slice(line.unwrap_or_default()).map_err(damaged(&self.path))
    }
}

pub(super) struct StoreWriter {
    lines: Output,
    ends: Output,
    length: u64,
}

impl StoreWriter {
    pub fn create(files: &Path) -> Result<Self> {
        let lines = Output::create(files.join(PASSAGES_FILE))?;
        Ok(Self { lines, ends: Output::create(files.join(ENDS_FILE))?, length: 0 })
    }

    pub fn add(&mut self, passage: &Passage) -> Result<()> {
        let line = serde_json::to_string(passage).expect("a passage is valid JSON") + "\n";
        self.length += line.len() as u64;
        self.lines.write(line.as_bytes())?;
        self.ends.write(&self.length.to_le_bytes())
    }

    pub fn finish(self) -> Result<()> {
        self.lines.finish().and(self.ends.finish())
    }
}

/// A new file of an index.
pub(super) struct Output {
    path: PathBuf,
    file: BufWriter<File>,
}

impl Output {
    pub fn create(path: PathBuf) -> Result<Self> {
        let file = BufWriter::new(File::create(&path).map_err(Error::writing(&path))?);
        Ok(Self { path, file })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(Error::writing(&self.path))
    }

    /// Returns once the file is on the disk.
    pub fn finish(self) -> Result<()> {
        let file = self.file.into_inner().map_err(io::Error::from);
        file.and_then(|file| file.sync_all()).map_err(Error::writing(&self.path))
    }
}

/// Maps a file of an index, which must be `length` bytes long.
pub(super) fn map(path: &Path, length: usize) -> Result<Mmap> {
    let file = File::open(path).map_err(damaged(path))?;
    // SAFETY: an index's files are never changed. A new build writes new ones and unlinks these.
    let bytes = unsafe { Mmap::map(&file) }.map_err(damaged(path))?;
    match bytes.len() {
        found if found == length => Ok(bytes),
        found => Err(damaged(path)(format!("it has {found} bytes instead of {length}"))),
    }
}
