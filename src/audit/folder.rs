//! An audit's folder. It records what the audit wrote, so that no later one replaces a user's edits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::data::{self, Row};
use crate::util::files::{self, Lock};
use crate::{Error, Result};

pub(super) const REPORT: &str = "report.html";
pub(super) const QUESTIONS: &str = "questions.jsonl";
pub(super) const TRAIN: &str = "train.jsonl";
pub(super) const TEST: &str = "test.jsonl";
pub(super) const GUARD_FILE: &str = "guard.json";
pub(super) const INDEX: &str = "index";
/// Changes whenever the index is built again.
pub(super) const INDEX_MANIFEST: &str = "index/index.json";
/// The writer's replies, and those of a local model, whose weights are part of the cache's key.
pub(super) const REPLIES: &str = "replies.jsonl";
/// Those of a server or an app. What answers there can change unseen, so a finished audit drops them.
pub(super) const UNFINISHED_REPLIES: &str = "unfinished.jsonl";
const RECORD: &str = "audit.json";

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// Of each file, as the audit wrote it.
    digests: BTreeMap<String, String>,
    /// Every question that has been in the questions file. One that the user deleted stays deleted.
    questions: BTreeSet<String>,
}

/// Who wrote a file last.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    /// Also of a file that is missing.
    Audit,
    User,
    /// Older audits kept no record.
    Unknown,
}

pub(super) struct Folder {
    root: PathBuf,
    record: Record,
    _lock: Lock,
}

impl Folder {
    /// Refuses a folder that holds anything but an audit.
    pub fn open(root: &Path) -> Result<Self> {
        let has = |name: &str| root.join(name).exists();
        let is_older_audit = (has(REPLIES) || has(INDEX)) && has(files::LOCK_FILE);
        if !has(RECORD) && !is_older_audit && !files::is_vacant(root) {
            return Err(Error::Input(format!(
                "{} holds something other than an audit; choose another --out",
                root.display()
            )));
        }
        let _lock = files::lock(root)?;
        let record =
            if has(RECORD) { files::read_json(&root.join(RECORD))? } else { Record::default() };
        Ok(Self { root: root.to_owned(), record, _lock })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn author(&self, name: &str) -> Author {
        match (self.digest(name), self.record.digests.get(name)) {
            (None, _) => Author::Audit,
            (Some(now), Some(written)) if now == *written => Author::Audit,
            (Some(_), Some(_)) => Author::User,
            (Some(_), None) => Author::Unknown,
        }
    }

    /// Records that the audit has just written this file.
    pub fn claim(&mut self, name: &str) -> Result<()> {
        self.record.digests.extend(self.digest(name).map(|digest| (name.to_owned(), digest)));
        self.save_record()
    }

    /// Writes all the files or, if a user may have edited any, none. Returns whether they now hold
    /// these rows.
    pub fn save_rows(&mut self, parts: &[(&str, &[Row])]) -> Result<bool> {
        let is_free = |&(name, rows): &(&str, &[Row])| {
            self.author(name) == Author::Audit
                || fs::read(self.path(name)).ok() == Some(lines(rows))
        };
        if !parts.iter().all(is_free) {
            return Ok(false);
        }
        let paths: Vec<PathBuf> = parts.iter().map(|(name, _)| self.path(name)).collect();
        let parts_at: Vec<_> =
            paths.iter().zip(parts).map(|(path, (_, rows))| (path.as_path(), *rows)).collect();
        data::save_together(&parts_at)?;
        parts.iter().try_for_each(|(name, _)| self.claim(name)).map(|()| true)
    }

    pub fn has_offered(&self, question: &str) -> bool {
        self.record.questions.contains(question)
    }

    pub fn record_offered(&mut self, rows: &[Row]) -> Result<()> {
        self.record.questions.extend(rows.iter().map(|row| row.question.clone()));
        self.save_record()
    }

    /// Adds rows to the questions file, and leaves its other lines as they are.
    pub fn append_questions(&mut self, rows: &[Row]) -> Result<()> {
        let path = self.path(QUESTIONS);
        let mut bytes = fs::read(&path).map_err(Error::reading(&path))?;
        bytes.extend((!bytes.ends_with(b"\n")).then_some(b'\n'));
        files::write_bytes(&path, &[bytes, lines(rows)].concat())?;
        self.record_offered(rows)
    }

    /// The next audit of a server or an app then asks afresh.
    pub fn finish(&self) -> Result<()> {
        self.remove(UNFINISHED_REPLIES)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path(name);
        if path.exists() { fs::remove_file(&path).map_err(Error::writing(&path)) } else { Ok(()) }
    }

    fn digest(&self, name: &str) -> Option<String> {
        Some(files::fingerprint(&String::from_utf8_lossy(&fs::read(self.path(name)).ok()?)))
    }

    fn save_record(&self) -> Result<()> {
        files::write_json(&self.path(RECORD), &self.record)
    }
}

fn lines(rows: &[Row]) -> Vec<u8> {
    let mut bytes = Vec::new();
    data::write_rows(&mut bytes, rows).expect("it writes to memory");
    bytes
}
