//! The files of a folder, as passages.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use walkdir::WalkDir;

use super::{Skipped, Visit, formats};
use crate::Result;
use crate::util::files::LOCK_FILE;

/// Visits the passages of one document, or of all under a folder, by name.
pub(super) fn read(root: &Path, skipped: &mut Skipped, visit: Visit) -> Result<()> {
    let mut seen = HashSet::new();
    let mut entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let reason = error
                    .io_error()
                    .map_or("it links back to a folder above it".into(), |it| it.to_string());
                skipped.add(&reason, source(root, error.path().unwrap_or(root)));
                continue;
            }
        };
        let (name, real) = (source(root, entry.path()), fs::canonicalize(entry.path()).ok());
        let is_inside = entry.depth() > 0;
        let reason = if is_inside && entry.file_name().as_encoded_bytes().starts_with(b".") {
            Some("hidden")
        } else if is_inside && entry.path().join(LOCK_FILE).exists() {
            Some("an index, a run or an audit")
        } else {
            seen.contains(&real).then_some("already read by another path")
        };
        if let Some(reason) = reason {
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
            skipped.add(reason, name);
        } else if entry.file_type().is_dir() {
            seen.insert(real);
        } else {
            match formats::passages(entry.path(), &name) {
                Ok(passages) => {
                    seen.insert(real);
                    passages.into_iter().try_for_each(&mut *visit)?;
                }
                Err(reason) => skipped.add(&reason, name),
            }
        }
    }
    Ok(())
}

/// The path within the corpus, written the same way on every system.
fn source(root: &Path, path: &Path) -> String {
    let within = path.strip_prefix(root).ok().filter(|within| !within.as_os_str().is_empty());
    let within = within.or(path.file_name().map(Path::new)).unwrap_or(path);
    within.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}
