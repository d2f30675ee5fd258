//! Config files.

#[cfg(test)]
mod tests;

use std::path::Path;

use toml::{Table, Value};

use super::presets::of_formatted_styles;
use crate::config::{FORMAT, Layers, RetrievalSettings, Settings};
use crate::data::{excerpt, read_text};
use crate::{Error, Result};

const MAX_CONFIG_MIB: u64 = 1;

impl Layers {
    pub(crate) fn with_file(self, path: &Path) -> Result<Self> {
        let text = read_text(path, MAX_CONFIG_MIB)?;
        let mut table: Table = text.parse().map_err(|cause| not_toml(path, &text, &cause))?;
        let mut layers = self;
        match table.get("format").and_then(Value::as_integer) {
            Some(format) if format > i64::from(FORMAT) => {
                return Err(Error::reading(path)(format!(
                    "its format, {format}, needs a newer kr1"
                )));
            }
            Some(1) => {
                // A key that such a file leaves out means what it meant then.
                let changed = toml::toml! { prompt.style = "direct"
                scoring.matching = "strict" };
                layers = layers.with("format 1", of_formatted_styles()).with("format 1", changed);
                table.remove("format");
            }
            _ => {}
        }
        Ok(layers.with(&path.display().to_string(), table))
    }
}

impl Settings {
    /// The defaults, changed by a TOML file.
    pub fn read(path: &Path) -> Result<Self> {
        let layers = Layers::default().with_file(path)?;
        Self::default().changed(|defaults| layers.over(defaults))
    }

    /// Spells the indexes' folders in full, so that a run opens from any working directory.
    pub(crate) fn anchor_indexes(&mut self) {
        let RetrievalSettings { index, wrong_index, .. } = &mut self.retrieval;
        for index in [index, wrong_index, &mut self.search.index].into_iter().flatten() {
            if let Ok(folder) = std::fs::canonicalize(&index) {
                *index = folder.to_string_lossy().into_owned();
            }
        }
    }
}

/// Names the line, and the causes that the parser's words or the eye would miss.
fn not_toml(path: &Path, text: &str, error: &toml::de::Error) -> Error {
    let at = error.span().map_or(0, |span| span.start);
    let index = text.bytes().take(at).filter(|&byte| byte == b'\n').count();
    let (line, message) = (text.lines().nth(index).unwrap_or_default(), error.message());
    let remedy = if line.contains(['“', '”', '‘', '’']) {
        "; text needs straight quotes, not curly ones"
    } else if line.contains('\u{a0}') {
        "; the line holds a no-break space, so type its spaces again"
    } else if line.contains('\\') {
        "; put a path with backslashes in single quotes"
    } else {
        ""
    };
    let (path, number, line) = (path.display(), index + 1, excerpt(line));
    Error::Input(format!("{path}, line {number}: not valid TOML ({message}) in `{line}`{remedy}"))
}
