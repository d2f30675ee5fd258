//! The logs that grow by a line a step.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::{METRICS_FILE, Run, SAMPLES_FILE};
use crate::util::files;
use crate::util::files::Digest;
use crate::{Error, Result};

pub(super) const LOGS: [&str; 2] = [METRICS_FILE, SAMPLES_FILE];

impl Run {
    /// Holds the digest of each log as it stood at this checkpoint.
    fn log_digests_file(&self, step: usize) -> PathBuf {
        self.checkpoint(step).join("logs.digest")
    }

    pub(super) fn record_logs(&self, step: usize) -> Result<()> {
        let mut digests = BTreeMap::new();
        for log in LOGS {
            let path = self.folder.join(log);
            // The lines must be on the disk before the checkpoint that counts on them.
            let file = File::options().append(true).open(&path);
            file.and_then(|file| file.sync_all()).map_err(Error::writing(&path))?;
            digests.insert(log, Digest::of(&path)?);
        }
        files::write_json(&self.log_digests_file(step), &digests)
    }

    /// Refuses a log that has lost any line up to the last checkpoint. One that is gone altogether
    /// was removed on purpose.
    pub(super) fn check_log(&self, log: &str) -> Result<()> {
        let (step, path) = (self.saved_step(), self.folder.join(log));
        if step == 0 || !path.exists() || self.is_log_whole(log, step)? {
            return Ok(());
        }
        Err(Error::Input(format!(
            "{} is damaged or cut short; restore it, or delete it to do without its lines up to step {step}",
            path.display()
        )))
    }

    fn is_log_whole(&self, log: &str, step: usize) -> Result<bool> {
        let (path, record) = (self.folder.join(log), self.log_digests_file(step));
        if record.exists() {
            let digests: BTreeMap<String, Digest> =
                files::read_json(&record).map_err(|cause| self.damaged(step, &cause))?;
            let recorded = digests.get(log).copied().unwrap_or_default();
            return Ok(Digest::of_start(&path, recorded.bytes)? == recorded);
        }
        // A run from before there were digests. A supervised method logs no samples.
        let mut last = Value::Null;
        let length = read_log(&path, step, |mut line| last = line["step"].take())?;
        let size = path.metadata().map_err(Error::reading(&path))?.len();
        Ok(last == step && length <= size || log == SAMPLES_FILE && size == 0)
    }
}

pub(super) fn append_lines(path: &Path, lines: &[impl Serialize]) -> Result<()> {
    let mut bytes = Vec::new();
    crate::data::write_rows(&mut bytes, lines)
        .and_then(|()| File::options().create(true).append(true).open(path)?.write_all(&bytes))
        .map_err(Error::writing(path))
}

/// Visits a log's lines up to `last_step`, and returns their length in bytes.
/// A line that a crash cut short ends the log.
pub(super) fn read_log(path: &Path, last_step: usize, mut visit: impl FnMut(Value)) -> Result<u64> {
    if !path.exists() {
        return Ok(0);
    }
    let mut length = 0;
    for line in BufReader::new(File::open(path).map_err(Error::reading(path))?).split(b'\n') {
        let line = line.map_err(Error::reading(path))?;
        let is_kept =
            |value: &Value| value["step"].as_u64().is_some_and(|step| step <= last_step as u64);
        let Some(value) = serde_json::from_slice(&line).ok().filter(is_kept) else { break };
        length += line.len() as u64 + 1;
        visit(value);
    }
    Ok(length)
}

pub(super) fn truncate_log(path: &Path, last_step: usize) -> Result<()> {
    let length = read_log(path, last_step, drop)?;
    let file = File::options().create(true).write(true).truncate(false).open(path);
    file.and_then(|file| file.set_len(length)).map_err(Error::writing(path))
}
