//! A model whose replies are kept in a file, so that a job that was stopped asks nothing twice.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kr1_engine::Tuning;
use serde::{Deserialize, Serialize};

use crate::config::Settings;
use crate::grade::Generation;
use crate::model::ChatModel;
use crate::model::endpoint::Endpoint;
use crate::model::local::Local;
use crate::model::prompt::Prompt;
use crate::model::replier::Replier;
use crate::util::files::fingerprint;
use crate::{Error, Result};

/// The most replies that stopping can lose.
const PROMPTS_PER_SAVE: usize = 64;

enum Model {
    Served(Box<Endpoint>),
    /// `settings.model`, loaded once there is something new to ask it.
    Local(Option<Box<ChatModel>>),
}

/// One line of the file.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// A digest of the model and of what it was asked.
    key: String,
    reply: Generation,
}

pub(crate) struct Remembered {
    model: Model,
    path: PathBuf,
    file: File,
    replies: HashMap<String, Generation>,
}

impl Remembered {
    /// With no endpoint, the model is the local one that each call's settings name.
    pub fn open(path: &Path, endpoint: Option<Endpoint>) -> Result<Self> {
        let open = || -> io::Result<_> {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            Ok((File::options().create(true).append(true).open(path)?, fs::read(path)?))
        };
        let (file, lines) = open().map_err(Error::writing(path))?;
        // A line that a crash cut short is asked again.
        let entries = lines.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Entry>);
        Ok(Self {
            model: endpoint.map_or(Model::Local(None), |it| Model::Served(Box::new(it))),
            path: path.to_owned(),
            file,
            replies: entries.map(|entry| (entry.key, entry.reply)).collect(),
        })
    }

    pub fn name<'a>(&'a self, settings: &'a Settings) -> &'a str {
        match &self.model {
            Model::Served(endpoint) => endpoint.model(),
            Model::Local(_) => &settings.model,
        }
    }

    fn key(&self, prompt: &Prompt, settings: &Settings) -> String {
        let server = match &self.model {
            Model::Served(endpoint) => endpoint.address(),
            Model::Local(_) => "",
        };
        let limits = (settings.prompt.max_tokens, settings.answer_tokens());
        fingerprint(&(server, self.name(settings), prompt.messages(&settings.prompt), limits))
    }

    fn ask(
        &mut self,
        label: &str,
        prompts: &[Prompt],
        settings: &Settings,
    ) -> Result<Vec<Generation>> {
        let model = match &mut self.model {
            Model::Served(endpoint) => return endpoint.reply(label, prompts, settings),
            Model::Local(Some(model)) => model,
            Model::Local(unloaded) => {
                unloaded.insert(Box::new(ChatModel::load(settings, Tuning::Frozen, false)?))
            }
        };
        Local::new(model).reply(label, prompts, settings)
    }
}

impl Replier for Remembered {
    fn reply(
        &mut self,
        label: &str,
        prompts: &[Prompt],
        settings: &Settings,
    ) -> Result<Vec<Generation>> {
        let keys: Vec<_> = prompts.iter().map(|prompt| self.key(prompt, settings)).collect();
        let mut seen = HashSet::new();
        let is_new = |&at: &usize| !self.replies.contains_key(&keys[at]) && seen.insert(&keys[at]);
        let new: Vec<usize> = (0..keys.len()).filter(is_new).collect();
        let batches = new.len().div_ceil(PROMPTS_PER_SAVE);
        for (batch, number) in new.chunks(PROMPTS_PER_SAVE).zip(1..) {
            let label = match batches {
                1 => label.to_owned(),
                _ => format!("{label}, part {number} of {batches}"),
            };
            let asked: Vec<_> = batch.iter().map(|&at| prompts[at]).collect();
            let mut lines = String::new();
            for (&at, reply) in batch.iter().zip(self.ask(&label, &asked, settings)?) {
                let entry = Entry { key: keys[at].clone(), reply };
                // The line end comes first, to close a line that a crash left open.
                lines
                    .extend(["\n", &serde_json::to_string(&entry).expect("a reply is valid JSON")]);
                self.replies.insert(entry.key, entry.reply);
            }
            self.file.write_all(lines.as_bytes()).map_err(Error::writing(&self.path))?;
        }
        Ok(keys.iter().map(|key| self.replies[key].clone()).collect())
    }
}
