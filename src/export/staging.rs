//! A folder that appears whole or not at all.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::util::files;
use crate::{Error, Result};

/// A hidden folder beside the destination. Its name is fixed, so that the next export clears what
/// a killed one left.
pub(super) struct Staging {
    hidden: PathBuf,
    destination: PathBuf,
    _lock: files::Lock,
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
        let lock = files::lock(&hidden)?;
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
        // What stays is cleared by the next export.
        let _ = fs::remove_dir_all(&self.hidden);
    }
}
