//! Marks the passages of the documents that `--trusted` names.

use std::path::Path;

use glob::{MatchOptions, Pattern};

use crate::data::Passage;
use crate::{Error, Result};

pub(super) struct TrustedSources<'a> {
    corpus: &'a Path,
    /// Each with whether it has matched anything yet.
    patterns: Vec<(Pattern, bool)>,
}

impl<'a> TrustedSources<'a> {
    pub fn new(corpus: &'a Path, globs: &[String]) -> Result<Self> {
        let mut patterns = Vec::new();
        for glob in globs {
            let pattern = Pattern::new(glob.trim_start_matches("./").trim_end_matches('/'))
                .map_err(|cause| Error::Input(format!("--trusted {glob:?}: {}", cause.msg)))?;
            patterns.push((pattern, false));
        }
        Ok(Self { corpus: corpus.strip_prefix(".").unwrap_or(corpus), patterns })
    }

    /// A pattern names a document or a folder above it, from inside the corpus or as it was typed.
    pub fn mark(&mut self, passage: &mut Passage) {
        let Some(source) = passage.source.as_deref().map(Path::new) else { return };
        let as_typed = self.corpus.join(source);
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        for (pattern, has_matched) in &mut self.patterns {
            let above = as_typed.ancestors().take_while(|path| path.starts_with(self.corpus));
            let mut paths = source.ancestors().chain(above).filter(|path| *path != Path::new(""));
            if paths.any(|path| pattern.matches_path_with(path, options)) {
                *has_matched = true;
                passage.trusted = true;
            }
        }
    }

    /// A pattern that matched nothing is most likely mistyped, and would go unnoticed.
    pub fn check_all_matched(&self) -> Result<()> {
        match self.patterns.iter().find(|(_, has_matched)| !has_matched) {
            Some((pattern, _)) => Err(Error::Input(format!(
                "--trusted {:?} matches no document of {}; `*` stays within a folder, and `**/` crosses folders",
                pattern.as_str(),
                self.corpus.display()
            ))),
            None => Ok(()),
        }
    }
}
