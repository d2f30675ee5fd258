//! The files that a `--model` stands for: a whole model, or one with an adapter on top.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use kr1_engine::{
    Config, Dtype, Model, Options, TensorFiles, Tuning, WEIGHTS_FILE, WEIGHTS_INDEX_FILE,
    model_file, write_tensors,
};
use tempfile::TempDir;

use super::cache::HubName;
use super::hub::{self, CONFIG_FILE};
use super::peft::{ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE, Adapter};
use super::template::TEMPLATE_FILE;
use super::{Chat, PROMPT_FILE, Pin};
use crate::util::digest::Digest;
use crate::{Error, Result};

const TOKENIZER_CONFIG_FILE: &str = "tokenizer_config.json";
const CHAT_FILES: [&str; 4] =
    ["tokenizer.json", TOKENIZER_CONFIG_FILE, TEMPLATE_FILE, "generation_config.json"];

/// Refuses a folder in which a file that we would read, or copy into an export, leads outside it.
pub(super) fn check_links(folder: &Path) -> Result<()> {
    let others = [
        CONFIG_FILE,
        WEIGHTS_FILE,
        WEIGHTS_INDEX_FILE,
        ADAPTER_CONFIG_FILE,
        ADAPTER_WEIGHTS_FILE,
        PROMPT_FILE,
    ];
    for name in CHAT_FILES.into_iter().chain(others).filter(|name| folder.join(name).exists()) {
        model_file(folder, name)?;
    }
    Ok(())
}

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
        for name in hub::weight_files(&self.folder)? {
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

    /// Copies the tokenizer, the chat template and the generation config: the adapter's where it
    /// brings its own, since it was trained with those.
    pub fn copy_chat_files(&self, to: &Path) -> Result<()> {
        let own = |name| Some(self.adapter.as_ref()?.folder.join(name)).filter(|it| it.exists());
        // The base model's template file would outrank one in the adapter's tokenizer config.
        let has_template = own(TOKENIZER_CONFIG_FILE).is_some_and(|path| {
            fs::read_to_string(path).is_ok_and(|text| text.contains("\"chat_template\""))
        });
        for name in CHAT_FILES {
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

fn scratch() -> Result<TempDir> {
    TempDir::with_prefix("kr1-").map_err(Error::writing(&env::temp_dir()))
}

/// Unlike `fs::copy`, leaves the original's permissions behind, and says which side failed.
fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::write(to, fs::read(from).map_err(Error::reading(from))?).map_err(Error::writing(to))
}
