//! Finds a model's folder, downloading it from Hugging Face when it is a name.

use std::env;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use hf_hub::Cache;
use hf_hub::api::sync::{ApiBuilder, ApiError, ApiRepo};
use kr1_engine::{Config, WEIGHTS_FILE, WEIGHTS_INDEX_FILE, shard_names};

use crate::console::note;
use crate::{Error, Result};

const CONFIG_FILE: &str = "config.json";
const REQUIRED_FILES: [&str; 2] = ["tokenizer.json", "tokenizer_config.json"];
const OPTIONAL_FILES: [&str; 2] = ["chat_template.jinja", "generation_config.json"];
const RETRIES: usize = 3;

pub(super) fn locate(model: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(model.into());
    }
    if !is_hub_name(model) {
        return Err(Error::Input(format!(
            "the model {model:?} is neither a folder nor a Hugging Face name such as \
             HuggingFaceTB/SmolLM2-135M-Instruct"
        )));
    }
    let cache =
        env::var_os("HF_HUB_CACHE").map_or_else(Cache::from_env, |path| Cache::new(path.into()));
    let cached = cache.model(model.to_owned()).get(CONFIG_FILE);
    if let Some(folder) = cached.as_deref().and_then(Path::parent).filter(|it| is_complete(it)) {
        return Ok(folder.to_owned());
    }
    if env::var("HF_HUB_OFFLINE")
        .is_ok_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
    {
        return Err(Error::Input(format!(
            "{model} is not in the cache and HF_HUB_OFFLINE is set; unset it, or give a model folder"
        )));
    }
    download(model, cache)
}

fn is_hub_name(model: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    model.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

fn is_complete(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).exists();
    let has_shards = || {
        shard_names(&folder.join(WEIGHTS_INDEX_FILE))
            .is_ok_and(|it| it.iter().all(|name| has(name)))
    };
    REQUIRED_FILES.into_iter().all(has) && (has(WEIGHTS_FILE) || has_shards())
}

/// The weights come last: an unsupported model is refused before them, and a cache that has them
/// has everything.
fn download(model: &str, cache: Cache) -> Result<PathBuf> {
    note(&format!("Downloading {model} to {}", cache.path().display()));
    // The cache's own token is found only beside an absolute path.
    let cache =
        Cache::new(std::path::absolute(cache.path()).map_err(Error::reading(cache.path()))?);
    let mut api = ApiBuilder::from_cache(cache)
        .with_token(env::var("HF_TOKEN").ok().or_else(|| Cache::from_env().token()))
        .with_retries(RETRIES)
        .with_progress(std::io::stderr().is_terminal());
    if let Ok(endpoint) = env::var("HF_ENDPOINT") {
        api = api.with_endpoint(endpoint);
    }
    let api = api.build().map_err(|cause| failure(model, CONFIG_FILE, &cause))?;
    let repository = Repository { model, api: api.model(model.to_owned()) };

    let config = repository.require(CONFIG_FILE)?;
    Config::read(&config)?;
    for name in OPTIONAL_FILES {
        repository.fetch(name)?;
    }
    for name in REQUIRED_FILES {
        repository.require(name)?;
    }
    let weights = match repository.fetch(WEIGHTS_INDEX_FILE)? {
        Some(index) => shard_names(&index)?,
        None => vec![WEIGHTS_FILE.to_owned()],
    };
    for name in weights {
        repository.require(&name)?;
    }
    Ok(config.with_file_name(""))
}

struct Repository<'a> {
    model: &'a str,
    api: ApiRepo,
}

impl Repository<'_> {
    fn require(&self, file: &str) -> Result<PathBuf> {
        self.api.get(file).map_err(|cause| failure(self.model, file, &cause))
    }

    /// `None` when the model has no such file.
    fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        match self.api.get(file) {
            Ok(path) => Ok(Some(path)),
            Err(cause) if status(&cause) == Some(404) => Ok(None),
            Err(cause) => Err(failure(self.model, file, &cause)),
        }
    }
}

fn status(error: &ApiError) -> Option<u16> {
    match error {
        ApiError::RequestError(request) => match **request {
            ureq::Error::Status(code, _) => Some(code),
            ureq::Error::Transport(_) => None,
        },
        _ => None,
    }
}

fn failure(model: &str, file: &str, cause: &ApiError) -> Error {
    match status(cause) {
        Some(code @ (401 | 403 | 404)) => Error::Input(format!(
            "there is no folder {model}, and Hugging Face does not give its {file} (status {code}); \
             check the name, and for a gated or private model accept its licence and set HF_TOKEN"
        )),
        // The client quotes a header that it rejects, and that may be the token.
        _ if cause.to_string().contains("Bearer") => {
            Error::Input("the Hugging Face token is malformed; check HF_TOKEN".to_owned())
        }
        _ => Error::Failed(format!(
            "cannot download {file} of {model}: {cause}; check the network and the free disk space \
             and run again (the download resumes), or give a model folder"
        )),
    }
}
