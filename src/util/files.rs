//! Writes that a crash cannot leave half done, and the locks on folders.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::{Error, Result};

pub(crate) const LOCK_FILE: &str = ".lock";

/// Holds a folder for this process until it is dropped.
pub(crate) struct Lock {
    folder: PathBuf,
    made_folder: bool,
    _file: File,
}

pub(crate) fn lock(folder: &Path) -> Result<Lock> {
    let (path, made_folder) = (folder.join(LOCK_FILE), !folder.exists());
    let file = fs::create_dir_all(folder)
        .and_then(|()| File::create(&path))
        .map_err(Error::writing(folder))?;
    match file.try_lock() {
        Err(TryLockError::Error(cause)) => Err(Error::writing(&path)(cause)),
        // The last holder may have removed the file since it was opened.
        Ok(()) if path.exists() => Ok(Lock { folder: folder.to_owned(), made_folder, _file: file }),
        _ => Err(Error::Input(format!("another kr1 is working in {}", folder.display()))),
    }
}

impl Drop for Lock {
    /// Work that wrote nothing leaves nothing. Beside other files the lock's own stays, since it
    /// marks what a crash left as ours.
    fn drop(&mut self) {
        if is_vacant(&self.folder) {
            let _ = fs::remove_file(self.folder.join(LOCK_FILE));
            if self.made_folder {
                let _ = fs::remove_dir(&self.folder);
            }
        }
    }
}

/// Whether nothing would be lost by writing here.
pub(crate) fn is_vacant(folder: &Path) -> bool {
    let is_lock =
        |entry: std::io::Result<fs::DirEntry>| entry.is_ok_and(|it| it.file_name() == LOCK_FILE);
    !folder.exists() || fs::read_dir(folder).is_ok_and(|mut entries| entries.all(is_lock))
}

/// A whole file on the disk, beside the one that it is to replace.
pub(crate) struct Replacement {
    partial: PathBuf,
    path: PathBuf,
}

impl Replacement {
    /// `write` is given the file to make.
    pub fn new(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let this = Self { partial: path.with_added_extension("partial"), path: path.to_owned() };
        write(&this.partial)?;
        let file = File::options().write(true).open(&this.partial);
        file.and_then(|file| file.sync_all()).map_err(Error::writing(path))?;
        Ok(this)
    }

    pub fn commit(self) -> Result<()> {
        fs::rename(&self.partial, &self.path).map_err(Error::writing(&self.path))
    }
}

impl Drop for Replacement {
    /// On a full disk, one that is never committed would hold the very room that is missing.
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.partial);
    }
}

/// Has `write` make a file beside `path`, which replaces `path` once it is on the disk.
pub(crate) fn replace(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(Error::writing(folder))?;
    }
    Replacement::new(path, write)?.commit()
}

pub(crate) fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, |partial| fs::write(partial, bytes).map_err(Error::writing(path)))
}

pub(crate) fn write_text(path: &Path, text: &str) -> Result<()> {
    write_bytes(path, text.as_bytes())
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string(value).map_err(|cause| Error::writing(path)(cause.into()))?;
    write_text(path, &(text + "\n"))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).map_err(Error::reading(path))?;
    serde_json::from_slice(&bytes).map_err(Error::reading(path))
}

/// A digest that tells whether a value is the one that was used before.
pub(crate) fn fingerprint(value: &(impl Serialize + ?Sized)) -> String {
    let mut hash = Sha256::new();
    serde_json::to_writer(&mut hash, value).expect("rows and settings are valid JSON");
    format!("{:x}", hash.finalize())
}
