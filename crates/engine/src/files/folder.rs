//! The files in a model's folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// The weights of a model that is not sharded.
pub const WEIGHTS_FILE: &str = "model.safetensors";
/// The list of a sharded model's files.
pub const WEIGHTS_INDEX_FILE: &str = "model.safetensors.index.json";

/// The files that a [`WEIGHTS_INDEX_FILE`] names. A name that leaves its folder is refused.
pub fn shard_names(index: &Path) -> Result<Vec<String>> {
    #[derive(serde::Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let text = std::fs::read(index).map_err(Error::reading(index))?;
    let parsed: Index = serde_json::from_slice(&text).map_err(Error::reading(index))?;
    let names: BTreeSet<String> = parsed.weight_map.into_values().collect();
    match names.iter().find(|name| Path::new(name).file_name() != Some(name.as_ref())) {
        Some(name) => Err(Error::reading(index)(format!("{name:?} is outside the model's folder"))),
        None => Ok(names.into_iter().collect()),
    }
}

/// The path of a model's file, refused if it is a link out of the model's folder. A snapshot in
/// Hugging Face's cache may link into the cache's `blobs`.
pub fn model_file(folder: &Path, name: &str) -> Result<PathBuf> {
    let path = folder.join(name);
    let target = path.canonicalize().map_err(Error::reading(&path))?;
    // Through ".", since an empty path means the working folder but has no canonical form.
    let folder = folder.join(".").canonicalize().map_err(Error::reading(folder))?;
    let mut allowed = vec![folder.clone()];
    if let Some(snapshots) = folder.ancestors().find(|it| it.ends_with("snapshots")) {
        // The blobs of the model, and those that the cache's models share.
        allowed.extend(snapshots.ancestors().skip(1).take(2).map(|owner| owner.join("blobs")));
    }
    if allowed.iter().any(|place| target.starts_with(place)) {
        Ok(path)
    } else {
        Err(Error::reading(&path)(
            "it leads outside the model's folder; put a copy of the file or a hard link there",
        ))
    }
}

/// The files that hold a model's weights.
pub(super) fn weight_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let names = if folder.join(WEIGHTS_FILE).exists() {
        vec![WEIGHTS_FILE.to_owned()]
    } else if folder.join(WEIGHTS_INDEX_FILE).exists() {
        shard_names(&model_file(folder, WEIGHTS_INDEX_FILE)?)?
    } else {
        return Err(Error::Model(format!(
            "{} holds neither {WEIGHTS_FILE} nor {WEIGHTS_INDEX_FILE}; save the model with \
             Transformers' save_pretrained",
            folder.display()
        )));
    };
    names.iter().map(|name| model_file(folder, name)).collect()
}
