//! Hugging Face's cache and its environment variables, as `huggingface_hub` has them, so that
//! Python shares our downloads.

use std::fs::{self, File};
use std::path::PathBuf;
use std::{env, fmt};

use crate::util::files;
use crate::{Error, Result};

/// Where a snapshot's files that the hub does not have are marked. Python trusts its marks for
/// ever, and a mirror's 404 is too little for that, so ours stand apart.
const THEIR_MARKS: &str = ".no_exist";
const OUR_MARKS: &str = ".kr1_no_exist";

/// `owner/name`, or `owner/name@revision` with a branch, a tag or a commit.
#[derive(Clone, Copy)]
pub(super) struct HubName<'a> {
    pub repository: &'a str,
    pub revision: &'a str,
}

impl<'a> HubName<'a> {
    pub fn parse(model: &'a str) -> Option<Self> {
        // Each part names a folder in the cache.
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let (repository, revision) = model.split_once('@').unwrap_or((model, "main"));
        let (owner, name) = repository.split_once('/')?;
        let is_valid = is_part(owner) && is_part(name) && revision.split('/').all(is_part);
        is_valid.then_some(Self { repository, revision })
    }
}

impl fmt::Display for HubName<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.revision {
            "main" => write!(out, "{}", self.repository),
            revision => write!(out, "{}@{revision}", self.repository),
        }
    }
}

/// A model's files at one commit, as far as they have been downloaded.
pub(super) struct Snapshot {
    /// The model's folder in the cache, for all its commits.
    pub root: PathBuf,
    pub commit: String,
}

impl Snapshot {
    pub fn new(repository: &str, commit: &str) -> Self {
        let cache = path_in("HF_HUB_CACHE").or_else(|| path_in("HUGGINGFACE_HUB_CACHE"));
        let folder = format!("models--{}", repository.replace('/', "--"));
        let root = cache.unwrap_or_else(|| home().join("hub")).join(folder);
        Self { root, commit: commit.to_owned() }
    }

    /// The one that a revision stood for when it was last downloaded.
    pub fn cached(name: HubName) -> Option<Self> {
        let mut snapshot = Self::new(name.repository, name.revision);
        if let Ok(commit) = fs::read_to_string(snapshot.root.join("refs").join(name.revision)) {
            snapshot.commit = commit.trim().to_owned();
        }
        snapshot.folder().is_dir().then_some(snapshot)
    }

    /// Makes it the one that [`Self::cached`] gives for this revision.
    pub fn remember_as(&self, revision: &str) -> Result<()> {
        if revision == self.commit {
            return Ok(());
        }
        files::write_text(&self.root.join("refs").join(revision), &self.commit)
    }

    pub fn folder(&self) -> PathBuf {
        self.root.join("snapshots").join(&self.commit)
    }

    pub fn has(&self, file: &str) -> bool {
        self.folder().join(file).exists()
    }

    /// Whether the file is here, or the hub is known not to have it.
    pub fn knows_of(&self, file: &str) -> bool {
        self.has(file) || [THEIR_MARKS, OUR_MARKS].iter().any(|it| self.mark(it, file).exists())
    }

    pub fn mark_absent(&self, file: &str) -> Result<()> {
        files::write_text(&self.mark(OUR_MARKS, file), "")
    }

    fn mark(&self, marks: &str, file: &str) -> PathBuf {
        self.root.join(marks).join(&self.commit).join(file)
    }

    /// Makes the folder, and waits for any other kr1 that is fetching the same model.
    pub fn lock(&self) -> Result<File> {
        fs::create_dir_all(self.folder())
            .and_then(|()| File::create(self.root.join("kr1.lock")))
            .and_then(|file| file.lock().map(|()| file))
            .map_err(Error::writing(&self.root))
    }
}

pub(super) fn hub_address() -> String {
    let address = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
    address.trim_end_matches('/').to_owned()
}

pub(super) fn is_offline() -> bool {
    let value = variable("HF_HUB_OFFLINE").or_else(|| variable("TRANSFORMERS_OFFLINE"));
    value.is_some_and(|it| ["1", "true", "yes", "on"].contains(&it.to_lowercase().as_str()))
}

pub(super) fn token() -> Option<String> {
    let file = path_in("HF_TOKEN_PATH").unwrap_or_else(|| home().join("token"));
    let given = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN"));
    let token = given.or_else(|| fs::read_to_string(file).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn home() -> PathBuf {
    let usual = || env::home_dir().unwrap_or_default().join(".cache");
    path_in("HF_HOME")
        .unwrap_or_else(|| path_in("XDG_CACHE_HOME").unwrap_or_else(usual).join("huggingface"))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// With `~` and `$NAME` filled in, which a Dockerfile or a service's unit file leaves as they are.
fn path_in(name: &str) -> Option<PathBuf> {
    let value = variable(name)?;
    let filled = shellexpand::env_with_context_no_errors(&value, variable);
    Some(shellexpand::tilde(&filled).into_owned().into())
}
