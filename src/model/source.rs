//! The files that a `--model` stands for: a whole model, or one with an adapter on top.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use kr1_engine::{Config, Dtype, Model, Options, TensorFiles, Tuning, model_file, write_tensors};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::chat::Chat;
use super::download::HubName;
use super::folder::{
    ADAPTER_WEIGHTS_FILE, CHAT_FILES, CONFIG_FILE, SENTENCEPIECE_FILES, TEMPLATE_FILE,
    TOKENIZER_CONFIG_FILE, check_links, weight_files,
};
use super::hub;
use super::peft::Adapter;
use crate::config::TuningSettings;
use crate::util::console::note;
use crate::util::files::Digest;
use crate::{Error, Result};

pub(crate) struct ModelFiles {
    /// The Hugging Face name, without a revision, or the folder of the whole model.
    pub base_model: String,
    /// The whole model's, if it is from the hub.
    pub base_commit: Option<String>,
    pub folder: PathBuf,
    adapter: Option<Adapter>,
    /// Of each Hugging Face name that was looked up.
    commits: BTreeMap<String, String>,
}

impl ModelFiles {
    pub fn locate(model: &str) -> Result<Self> {
        Self::locate_at(model, &Pin::default())
    }

    /// At the commits of `pin`. Its digests are the caller's to compare.
    pub fn locate_at(model: &str, pin: &Pin) -> Result<Self> {
        let mut commits = BTreeMap::new();
        let mut locate = |name: &str| {
            let located = hub::locate(&pin.apply_to(name))?;
            commits.extend(located.commit.clone().map(|commit| (name.to_owned(), commit)));
            Ok(located)
        };
        let (mut base_model, mut base) = (model.to_owned(), locate(model)?);
        let adapter = Adapter::in_folder(&base.folder)?;
        if let Some(adapter) = &adapter {
            base_model = adapter.base_model()?;
            base = locate(&base_model).map_err(|error| match error {
                Error::Input(cause) => adapter.fault(&format!("base_model_name_or_path: {cause}")),
                other => other,
            })?;
            if Adapter::in_folder(&base.folder)?.is_some() {
                return Err(
                    adapter.fault("base_model_name_or_path names an adapter, not a whole model")
                );
            }
        }
        check_links(&base.folder)?;
        if let Some(name) = HubName::parse(&base_model).filter(|_| base.commit.is_some()) {
            base_model = name.repository.to_owned();
        }
        Ok(Self { base_model, base_commit: base.commit, folder: base.folder, adapter, commits })
    }

    /// Reads every file that decides a reply. An adapter's config is left out, since it must be
    /// edited when its base model moves.
    pub fn pin(&self) -> Result<Pin> {
        let mut digests = BTreeMap::new();
        for name in weight_files(&self.folder)? {
            digests.insert(name.clone(), Digest::of(&model_file(&self.folder, &name)?)?);
        }
        let mut add = |prefix: &str, folder: &Path, own| -> Result<()> {
            for name in CHAT_FILES.into_iter().chain([own]).filter(|it| folder.join(it).exists()) {
                digests.insert(format!("{prefix}{name}"), Digest::of(&folder.join(name))?);
            }
            Ok(())
        };
        add("", &self.folder, CONFIG_FILE)?;
        if let Some(adapter) = &self.adapter {
            add("adapter/", &adapter.folder, ADAPTER_WEIGHTS_FILE)?;
        }
        Ok(Pin { commits: self.commits.clone(), digests })
    }

    pub fn config_file(&self) -> PathBuf {
        self.folder.join(CONFIG_FILE)
    }

    pub fn config(&self) -> Result<Config> {
        Ok(Config::read(&self.config_file())?)
    }

    /// The whole model's, without the adapter.
    pub fn base_weights(&self) -> Result<TensorFiles> {
        Ok(TensorFiles::of_model(&self.folder)?)
    }

    /// Fetches what only an export needs, if the cache lacks it.
    pub fn complete_for_export(&self) {
        if let Some(commit) = &self.base_commit
            && hub::fetch_sentencepiece_files(&self.base_model, commit).is_err()
        {
            note(&format!(
                "Whether {} has a tokenizer.model, which llama.cpp may need, could not be checked.",
                self.base_model
            ));
        }
    }

    /// Copies the tokenizer, the chat template and the generation config: the adapter's where it
    /// brings its own, since it was trained with those.
    pub fn copy_chat_files(&self, to: &Path) -> Result<()> {
        let own = |name| Some(self.adapter.as_ref()?.folder.join(name)).filter(|it| it.exists());
        // The base model's template file would outrank one in the adapter's tokenizer config.
        let has_template = own(TOKENIZER_CONFIG_FILE).is_some_and(|path| {
            fs::read_to_string(path).is_ok_and(|text| text.contains("\"chat_template\""))
        });
        for name in CHAT_FILES.into_iter().chain(SENTENCEPIECE_FILES) {
            let inherited = Some(self.folder.join(name))
                .filter(|path| path.exists() && !(name == TEMPLATE_FILE && has_template));
            if let Some(from) = own(name).or(inherited) {
                copy(&from, &to.join(name))?;
            }
        }
        Ok(())
    }

    pub fn chat(&self) -> Result<Chat> {
        let Some(adapter) = &self.adapter else { return Chat::load(&self.folder) };
        let together = scratch()?;
        self.copy_chat_files(together.path())?;
        copy(&self.config_file(), &together.path().join(CONFIG_FILE))?;
        Chat::load(together.path()).map_err(|error| {
            let [copy, original] = [together.path(), &adapter.folder].map(Path::to_string_lossy);
            Error::Input(error.to_string().replace(&*copy, &original))
        })
    }

    pub(super) fn engine(&self, mut options: Options) -> Result<Model> {
        let Some(adapter) = &self.adapter else { return Ok(Model::load(&self.folder, &options)?) };
        let (base, own) = (self.base_weights()?, adapter.tuning());
        let lora = adapter.lora(&base, &self.config()?)?;
        let has_room = match options.tuning {
            Tuning::Lora { rank, .. } => rank >= own.rank,
            other => other == Tuning::Full,
        };
        if !has_room {
            options.tuning = own.engine_tuning();
        }
        let mut model = Model::load(&self.folder, &options)?;
        // The engine takes its trainable weights from one file that holds them all.
        let folder = scratch()?;
        let file = folder.path().join(ADAPTER_WEIGHTS_FILE);
        match options.tuning {
            Tuning::Lora { rank, alpha } => lora.write_widened(&file, rank, alpha, options.seed),
            _ => {
                write_tensors(&file, &base.entries(), Dtype::F32, |entry| lora.merged(&base, entry))
            }
        }?;
        model.load_parameters(&file)?;
        Ok(model)
    }
}

/// The rank and alpha with which training continues the adapter that `model` names, if any.
pub(crate) fn adapter_tuning(model: &str, pin: &Pin) -> Result<Option<TuningSettings>> {
    let Some(folder) = hub::preview(&pin.apply_to(model))? else { return Ok(None) };
    Ok(Adapter::in_folder(&folder)?.map(|adapter| adapter.tuning()))
}

fn scratch() -> Result<TempDir> {
    TempDir::with_prefix("kr1-").map_err(Error::writing(&env::temp_dir()))
}

/// Unlike `fs::copy`, leaves the original's permissions behind, and says which side failed.
fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::write(to, fs::read(from).map_err(Error::reading(from))?).map_err(Error::writing(to))
}

/// Exactly which files a model's name stood for. Empty where nothing was recorded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pin {
    /// By Hugging Face name. An adapter and its base model have one each.
    #[serde(rename = "base_commits")]
    pub(super) commits: BTreeMap<String, String>,
    /// By file name.
    #[serde(rename = "base_digests")]
    pub(super) digests: BTreeMap<String, Digest>,
}

impl Pin {
    pub fn digests(&self) -> &BTreeMap<String, Digest> {
        &self.digests
    }

    pub fn has_digests(&self) -> bool {
        !self.digests.is_empty()
    }

    /// The model's name at its recorded commit, if it has one.
    pub(super) fn apply_to(&self, model: &str) -> String {
        match (HubName::parse(model), self.commits.get(model)) {
            (Some(name), Some(commit)) => format!("{}@{commit}", name.repository),
            _ => model.to_owned(),
        }
    }

    /// The first recorded file that is gone or has changed.
    pub fn first_change(&self, now: &Self) -> Option<&str> {
        let mut recorded = self.digests.iter();
        let changed = recorded.find(|&(name, digest)| now.digests.get(name) != Some(digest));
        changed.map(|(name, _)| name.as_str())
    }
}
