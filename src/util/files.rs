//! Files that can be relied on: writes that a crash cannot leave half done, locks on folders, and
//! digests that show a change.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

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

/// A folder that appears whole or not at all. It is made under a hidden name, which is fixed, so
/// that the next attempt clears what a killed one left.
pub(crate) struct Staging {
    hidden: PathBuf,
    destination: PathBuf,
    _lock: Lock,
}

impl Staging {
    pub fn new(destination: &Path) -> Result<Self> {
        let refusal = |why: &str| Error::Input(format!("{} {why}", destination.display()));
        // Only an empty folder can be removed, and one that cannot could not be replaced either.
        match fs::remove_dir(destination).map_err(|cause| cause.kind()) {
            Ok(()) | Err(ErrorKind::NotFound) => {}
            Err(ErrorKind::DirectoryNotEmpty) => {
                return Err(refusal("is not empty; choose another --out"));
            }
            Err(cause) => {
                return Err(refusal(&format!(
                    "cannot be replaced ({cause}); give --out a new folder"
                )));
            }
        }
        let mut name = OsString::from(".");
        name.push(destination.file_name().ok_or_else(|| refusal("cannot name a new folder"))?);
        name.push(".kr1-partial");
        let hidden = destination.with_file_name(name);
        let lock = lock(&hidden)?;
        let staging = Self { hidden, destination: destination.to_owned(), _lock: lock };
        let folder = staging.folder();
        if folder.exists() {
            fs::remove_dir_all(&folder).map_err(Error::writing(&folder))?;
        }
        fs::create_dir(&folder).map_err(Error::writing(&folder))?;
        Ok(staging)
    }

    pub fn folder(&self) -> PathBuf {
        self.hidden.join("export")
    }

    /// Renaming fails, and loses nothing, if the destination has gained a file meanwhile.
    pub fn publish(self) -> Result<()> {
        let publish = || -> io::Result<()> {
            for entry in fs::read_dir(self.folder())? {
                File::options().write(true).open(entry?.path())?.sync_all()?;
            }
            fs::rename(self.folder(), &self.destination)
        };
        publish().map_err(Error::writing(&self.destination))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What stays is cleared by the next attempt.
        let _ = fs::remove_dir_all(&self.hidden);
    }
}

const BUFFER_BYTES: usize = 1 << 20;

/// A checksum, because a model's gigabytes are checked at every start. It shows damage and mix-ups,
/// not forgery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub bytes: u64,
    crc32c: u32,
}

impl Digest {
    pub fn of(path: &Path) -> Result<Self> {
        Self::of_start(path, u64::MAX)
    }

    /// Of at most the first `limit` bytes.
    pub fn of_start(path: &Path, limit: u64) -> Result<Self> {
        File::open(path).and_then(|file| Self::read(file.take(limit))).map_err(Error::reading(path))
    }

    fn read(source: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, source);
        let mut digest = Self::default();
        while let piece @ [_, ..] = reader.fill_buf()? {
            let length = piece.len();
            digest.crc32c = crc32c::crc32c_append(digest.crc32c, piece);
            digest.bytes += length as u64;
            reader.consume(length);
        }
        Ok(digest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_the_standard_checksum_however_the_bytes_arrive() {
        let digest = Digest::read(b"1234".chain(&b"56789"[..])).unwrap();
        assert_eq!(digest, Digest { bytes: 9, crc32c: 0xe306_9283 });
    }
}
