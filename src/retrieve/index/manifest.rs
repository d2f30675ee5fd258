//! `index.json`, which makes a folder an index and names the subfolder with its files.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::encoder::Origin;
use super::{analyzer, damaged};
use crate::config::Ranking;
use crate::util::files;
use crate::{Error, Result};

/// The version of index folders that this release writes.
pub(super) const FORMAT: u64 = 1;
pub(super) const MANIFEST_FILE: &str = "index.json";
pub(super) const BUILD_PREFIX: &str = "build-";

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub format: u64,
    /// Counts the times that this folder was built.
    pub build: u32,
    pub passages: usize,
    pub analyzer: String,
    /// What searches use unless they choose.
    pub retriever: Ranking,
    pub vectors: Option<Origin>,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self> {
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
        if !analyzer::SEARCHABLE.contains(&manifest.analyzer.as_str()) {
            return Err(too_new(format!("analyzer, {:?}", manifest.analyzer)));
        }
        Ok(manifest)
    }

    pub fn files(&self, folder: &Path) -> PathBuf {
        build_folder(folder, self.build)
    }
}

pub(super) fn build_folder(folder: &Path, build: u32) -> PathBuf {
    folder.join(format!("{BUILD_PREFIX}{build}"))
}
