//! Finds a model's folder: where the user said, or in the Hugging Face cache, which is filled as needed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kr1_engine::{Config, WEIGHTS_FILE, WEIGHTS_INDEX_FILE};

use super::download::{HubName, Patience, Repository, Snapshot, is_offline};
use super::folder::{
    ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE, CONFIG_FILE, GENERATION_FILE, PROMPT_FILE,
    SENTENCEPIECE_FILES, TEMPLATE_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE, weight_files,
};
use crate::util::console::note;
use crate::util::http;
use crate::{Error, Result};

/// Refuses a config that cannot be used.
type Check = fn(&Path) -> Result<()>;

/// The files of one kind of model.
#[derive(Clone, Copy)]
struct Layout {
    required: &'static [&'static str],
    optional: &'static [&'static str],
    /// Only for a whole model, which also needs its weights.
    check: Option<Check>,
}

const CHAT_MODEL: Layout = Layout {
    required: &[CONFIG_FILE, TOKENIZER_FILE, TOKENIZER_CONFIG_FILE],
    optional: &[TEMPLATE_FILE, GENERATION_FILE, PROMPT_FILE],
    check: Some(|config| Ok(Config::read(config).map(drop)?)),
};
const ADAPTER: Layout = Layout {
    required: &[ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE],
    optional: &[TOKENIZER_FILE, TOKENIZER_CONFIG_FILE, TEMPLATE_FILE, GENERATION_FILE, PROMPT_FILE],
    check: None,
};

/// What a caller is looking for.
struct Wanted {
    layout: Layout,
    takes_adapter: bool,
    /// Whether a whole model's weights are downloaded now.
    weights: bool,
    example: &'static str,
}

const TO_CHAT: Wanted = Wanted {
    layout: CHAT_MODEL,
    takes_adapter: true,
    weights: true,
    example: "HuggingFaceTB/SmolLM2-135M-Instruct",
};

pub(super) struct Located {
    pub folder: PathBuf,
    /// `None` for a folder of the user's.
    pub commit: Option<String>,
}

/// A chat model or an adapter.
pub(super) fn locate(model: &str) -> Result<Located> {
    find(model, &TO_CHAT)
}

/// The same folder, to read its small files: a whole model's weights may not be there yet. `None`
/// where there is no such model, which loading it will explain.
pub(super) fn preview(model: &str) -> Result<Option<PathBuf>> {
    match find(model, &Wanted { weights: false, ..TO_CHAT }) {
        Err(Error::Input(_)) => Ok(None),
        found => Ok(Some(found?.folder)),
    }
}

/// An embedding model's folder. `check` sees the config before any weights are downloaded.
pub(crate) fn locate_encoder(model: &str, example: &'static str, check: Check) -> Result<PathBuf> {
    let layout =
        Layout { required: &[CONFIG_FILE, TOKENIZER_FILE], optional: &[], check: Some(check) };
    Ok(find(model, &Wanted { layout, takes_adapter: false, weights: true, example })?.folder)
}

fn find(model: &str, wanted: &Wanted) -> Result<Located> {
    if model.is_empty() {
        return Err(Error::Input("no model was named; give --model".to_owned()));
    }
    if Path::new(model).is_dir() {
        return Ok(Located { folder: model.into(), commit: None });
    }
    let Some(name) = HubName::parse(model) else {
        let quoted =
            if http::may_hold_secret(model) { String::new() } else { format!(" {model:?}") };
        return Err(Error::Input(format!(
            "the model{quoted} is neither a folder nor a Hugging Face name such as {}",
            wanted.example
        )));
    };
    let snapshot = match from_cache(name, wanted)? {
        Some(snapshot) => snapshot,
        None => download(name, wanted)?,
    };
    Ok(Located { folder: snapshot.folder(), commit: Some(snapshot.commit) })
}

/// A snapshot that has its required files. Offline, the lack of one is an error.
fn from_cache(name: HubName, wanted: &Wanted) -> Result<Option<Snapshot>> {
    let mut problem = "it is not in the cache".to_owned();
    if let Some(snapshot) = Snapshot::cached(name) {
        let layout = match first_missing(wanted.layout, &snapshot) {
            None => Some(wanted.layout),
            Some(file) => {
                problem = format!("the cache lacks its {file}");
                Some(ADAPTER)
                    .filter(|&it| wanted.takes_adapter && first_missing(it, &snapshot).is_none())
            }
        };
        if let Some(layout) = layout {
            complete(name, layout, &snapshot)?;
            return Ok(Some(snapshot));
        }
    }
    if is_offline() {
        return Err(Error::Input(format!(
            "there is no folder {name}, {problem}, and HF_HUB_OFFLINE is set"
        )));
    }
    Ok(None)
}

fn first_missing(layout: Layout, snapshot: &Snapshot) -> Option<String> {
    let mut files: Vec<String> = layout.required.iter().map(|&file| file.to_owned()).collect();
    if layout.check.is_some() {
        files.extend(weight_files(&snapshot.folder()).unwrap_or(vec![WEIGHTS_FILE.to_owned()]));
    }
    files.into_iter().find(|file| !snapshot.has(file))
}

/// Asks for the optional files that whoever filled the cache did not want.
fn complete(name: HubName, layout: Layout, snapshot: &Snapshot) -> Result<()> {
    // A command looks for its model several times, and should wait and warn only once.
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let unknown = || layout.optional.iter().copied().filter(|file| !snapshot.knows_of(file));
    let fetch = |patience| {
        let repository =
            Repository::open(HubName { revision: &snapshot.commit, ..name }, patience)?;
        let _lock = snapshot.lock()?;
        unknown().try_for_each(|file| repository.fetch_if_any(file, snapshot))
    };
    if unknown().next().is_none() {
        return Ok(());
    }
    if layout.required.contains(&TOKENIZER_CONFIG_FILE) && may_lack_template(snapshot) {
        if is_offline() {
            return Err(Error::Input(format!(
                "the cache lacks the {TEMPLATE_FILE} of {name}; run once without HF_HUB_OFFLINE"
            )));
        }
        return fetch(Patience::FULL);
    }
    if !is_offline() && !HAS_FAILED.load(Relaxed) && fetch(Patience::LITTLE).is_err() {
        HAS_FAILED.store(true, Relaxed);
        note(&format!(
            "Using {name} as it is cached: whether it also has {} could not be checked. \
             HF_HUB_OFFLINE=1 skips the check.",
            unknown().collect::<Vec<_>>().join(" or ")
        ));
    }
    Ok(())
}

fn may_lack_template(snapshot: &Snapshot) -> bool {
    let config = fs::read_to_string(snapshot.folder().join(TOKENIZER_CONFIG_FILE));
    !snapshot.knows_of(TEMPLATE_FILE) && !config.is_ok_and(|it| it.contains("\"chat_template\""))
}

/// For an export, from a cache that was filled without these files.
pub(super) fn fetch_sentencepiece_files(repository: &str, commit: &str) -> Result<()> {
    let snapshot = Snapshot::new(repository, commit);
    if is_offline() || SENTENCEPIECE_FILES.iter().all(|file| snapshot.knows_of(file)) {
        return Ok(());
    }
    let repository = Repository::open(HubName { repository, revision: commit }, Patience::LITTLE)?;
    let _lock = snapshot.lock()?;
    SENTENCEPIECE_FILES.iter().try_for_each(|file| repository.fetch_if_any(file, &snapshot))
}

/// The weights come last, so that an unsupported model is refused before them.
fn download(name: HubName, wanted: &Wanted) -> Result<Snapshot> {
    let repository = Repository::open(name, Patience::FULL)?;
    let is_adapter = wanted.takes_adapter
        && repository.has(ADAPTER_CONFIG_FILE)?
        && !repository.has(WEIGHTS_FILE)?
        && !repository.has(WEIGHTS_INDEX_FILE)?;
    let layout = if is_adapter { ADAPTER } else { wanted.layout };
    let snapshot = Snapshot::new(name.repository, &repository.commit);
    let _lock = snapshot.lock()?;
    if wanted.weights || is_adapter {
        note(&format!("Downloading {name} to {}", snapshot.root.display()));
    }
    if let Some(check) = layout.check {
        repository.fetch(CONFIG_FILE, &snapshot)?;
        check(&snapshot.folder().join(CONFIG_FILE))?;
    }
    layout.required.iter().try_for_each(|file| repository.fetch(file, &snapshot))?;
    layout.optional.iter().try_for_each(|file| repository.fetch_if_any(file, &snapshot))?;
    if wanted.takes_adapter {
        SENTENCEPIECE_FILES.iter().try_for_each(|file| repository.fetch_if_any(file, &snapshot))?;
    }
    if !is_adapter {
        if !wanted.weights {
            return Ok(snapshot);
        }
        repository.fetch_if_any(WEIGHTS_INDEX_FILE, &snapshot)?;
        for file in weight_files(&snapshot.folder())? {
            repository.fetch(&file, &snapshot)?;
        }
    }
    snapshot.remember_as(name.revision)?;
    Ok(snapshot)
}
