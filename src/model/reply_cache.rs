//! Replies that are kept in a file, so that nothing is asked twice.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::grade::Generation;
use crate::model::prompt::Prompt;
use crate::model::replier::{Asking, Replier};
use crate::util::console::note;
use crate::util::files::fingerprint;
use crate::{Error, Result};

/// The most replies that stopping can lose.
const PROMPTS_PER_SAVE: usize = 64;

/// One line of the file.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// A digest of who was asked, what and how.
    key: String,
    reply: Value,
}

pub(crate) struct ReplyCache {
    path: PathBuf,
    /// `None` where it cannot be written, as on a read-only disk.
    file: Option<File>,
    replies: HashMap<String, Value>,
}

impl ReplyCache {
    pub fn open(path: &Path) -> Self {
        let lines = fs::read(path).unwrap_or_default();
        // A line that a crash cut short is asked again.
        let entries = lines.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Entry>);
        let replies = entries.map(|entry| (entry.key, entry.reply)).collect();
        let file = open_privately(path).map_err(|cause| warn(path, cause)).ok();
        Self { path: path.to_owned(), file, replies }
    }

    /// A reply to each prompt. `ask` is given those that are new, and `identity` is all that
    /// decides its replies beside `asking`.
    pub fn replies<T: Serialize + DeserializeOwned>(
        &mut self,
        identity: &Value,
        prompts: &[Prompt],
        asking: Asking,
        ask: impl FnOnce(&[Prompt]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let new = self.new_among(identity, prompts, asking);
        if !new.is_empty() {
            let mut lines = String::new();
            for (prompt, reply) in new.iter().zip(ask(&new)?) {
                let entry = Entry { key: key(identity, prompt, asking), reply: json!(reply) };
                // The line end comes first, to close a line that a crash left open.
                lines.extend(["\n", &json!(entry).to_string()]);
                self.replies.insert(entry.key, entry.reply);
            }
            if let Some(Err(cause)) = self.file.as_mut().map(|it| it.write_all(lines.as_bytes())) {
                warn(&self.path, cause);
                self.file = None;
            }
        }
        let kept = |prompt| T::deserialize(&self.replies[&key(identity, prompt, asking)]);
        prompts.iter().map(|prompt| kept(prompt).map_err(Error::reading(&self.path))).collect()
    }

    /// The prompts that have no reply yet, each once.
    fn new_among<'a>(
        &self,
        identity: &Value,
        prompts: &[Prompt<'a>],
        asking: Asking,
    ) -> Vec<Prompt<'a>> {
        let mut seen = HashSet::new();
        let is_new = |prompt: &Prompt| {
            let key = key(identity, prompt, asking);
            !self.replies.contains_key(&key) && seen.insert(key)
        };
        prompts.iter().copied().filter(is_new).collect()
    }
}

/// The version counts, since it may change how a prompt is laid out or a reply is read.
fn key(identity: &Value, prompt: &Prompt, asking: Asking) -> String {
    fingerprint(&(env!("CARGO_PKG_VERSION"), identity, prompt, asking))
}

/// For its owner alone, because replies quote documents.
fn open_privately(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.create(true).append(true).open(path)?;
    // The file may be older than that rule.
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(file)
}

fn warn(path: &Path, cause: io::Error) {
    note(&format!("warning: {}; the replies are not kept", Error::writing(path)(cause)));
}

/// A replier that saves its replies as it goes, so that a job that was stopped can resume.
pub(crate) struct Cached {
    replier: Box<dyn Replier>,
    cache: ReplyCache,
}

impl Cached {
    pub fn open(path: &Path, replier: Box<dyn Replier>) -> Self {
        Self { replier, cache: ReplyCache::open(path) }
    }
}

impl Replier for Cached {
    fn reply(
        &mut self,
        label: &str,
        prompts: &[Prompt],
        asking: Asking,
    ) -> Result<Vec<Generation>> {
        // Finding a local model's identity may download it.
        if prompts.is_empty() {
            return Ok(Vec::new());
        }
        let Self { replier, cache } = self;
        let Some(identity) = replier.identity()? else {
            return replier.reply(label, prompts, asking);
        };
        let new = cache.new_among(&identity, prompts, asking);
        let parts = new.len().div_ceil(PROMPTS_PER_SAVE);
        for (part, number) in new.chunks(PROMPTS_PER_SAVE).zip(1..) {
            let label = match parts {
                1 => label.to_owned(),
                _ => format!("{label}, part {number} of {parts}"),
            };
            cache.replies(&identity, part, asking, |new| replier.reply(&label, new, asking))?;
        }
        cache.replies(&identity, prompts, asking, |new| replier.reply(label, new, asking))
    }

    fn name(&self) -> &str {
        self.replier.name()
    }

    fn identity(&mut self) -> Result<Option<Value>> {
        self.replier.identity()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::data::Passage;

    #[test]
    fn a_reply_is_kept_until_anything_that_decides_it_changes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("replies.jsonl");
        fs::write(&path, r#"{"key":"of another release","reply":{}}{"key":"cut sh"#).unwrap();
        let asked = |model: &str, prompt: Prompt, asking| {
            let mut count = 0;
            let ask = |new: &[Prompt]| {
                count = new.len();
                Ok(vec![model.to_owned(); count])
            };
            let replies = ReplyCache::open(&path).replies(&json!(model), &[prompt; 2], asking, ask);
            assert_eq!(replies.unwrap(), [model; 2]);
            count
        };
        let (settings, passages) = (Settings::default(), [Passage::new("P")]);
        let (prompt, asking) = (Prompt::new("Q", &[]), settings.asking());
        let template = &settings.also_instructed("Rhyme.").prompt;
        for expected in [1, 0] {
            let counts = [
                asked("a", prompt, asking),
                asked("b", prompt, asking),
                asked("a", Prompt::new("Q", &passages), asking),
                asked("a", prompt, Asking { max_tokens: 3, ..asking }),
                asked("a", prompt, Asking { template, ..asking }),
            ];
            assert_eq!(counts, [expected; 5]);
        }
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
    }
}
