//! Writes rows as JSON Lines.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use crate::util::escape;
use crate::util::files::Replacement;
use crate::{Error, Result};

pub(crate) fn write_rows(writer: impl Write, rows: &[impl Serialize]) -> io::Result<()> {
    let mut writer = io::BufWriter::new(writer);
    for row in rows {
        writeln!(writer, "{}", escape::terminal(&serde_json::to_string(row)?))?;
    }
    writer.flush()
}

pub(crate) fn save_rows(path: &Path, rows: &[impl Serialize]) -> Result<()> {
    save_together(&[(path, rows)])
}

/// Replaces no file until all are on the disk, so that a failure leaves the old ones as they were.
pub(crate) fn save_together(outputs: &[(&Path, &[impl Serialize])]) -> Result<()> {
    let mut replacements = Vec::new();
    for &(path, rows) in outputs {
        let write = |to: &Path| {
            File::create(to).and_then(|file| write_rows(file, rows)).map_err(Error::writing(path))
        };
        // A pipe or a device can only be written to, and a link must stay a link.
        if path.exists() && !path.is_file() {
            write(path)?;
        } else {
            let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
            replacements.push(Replacement::new(&target, |partial| {
                write(partial)?;
                // Rows that were private stay so, where the file system has permissions.
                let _ = fs::metadata(path)
                    .and_then(|old| fs::set_permissions(partial, old.permissions()));
                Ok(())
            })?);
        }
    }
    replacements.into_iter().try_for_each(Replacement::commit)
}
