//! Each stored file of weights or rows has its digest in a small file beside it.

use std::path::{Path, PathBuf};

use crate::util::files;
use crate::util::files::Digest;
use crate::{Error, Result};

fn digest_file(path: &Path) -> PathBuf {
    path.with_added_extension("digest")
}

/// `contents` is the file itself, or the one that is about to take its place.
pub(super) fn record(path: &Path, contents: &Path) -> Result<()> {
    files::write_json(&digest_file(path), &Digest::of(contents)?)
}

/// The path, unless its file has changed. A run from before there were digests is taken on trust.
pub(super) fn checked(path: PathBuf) -> Result<PathBuf> {
    let record = digest_file(&path);
    if record.exists() && files::read_json::<Digest>(&record)? != Digest::of(&path)? {
        let path = path.display();
        return Err(Error::Input(format!("{path} is damaged: it is not as it was written")));
    }
    Ok(path)
}
