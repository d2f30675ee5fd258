//! Finds the files that a run names, after they have moved together with it.

use std::path::{Component, Path, PathBuf};

use super::Run;
use crate::config::{RetrievalSettings, Settings};
use crate::model::peft::ADAPTER_CONFIG_FILE;

impl Run {
    /// Corrects the paths in the settings of the run in `folder`, where they lead nowhere.
    pub fn follow_moves(folder: &Path, settings: &mut Settings) {
        for file in [&mut settings.train_file, &mut settings.validation.file].into_iter().flatten()
        {
            if let Some(found) = find(file, folder, Path::is_file) {
                *file = found;
            }
        }
        let RetrievalSettings { index, wrong_index, .. } = &mut settings.retrieval;
        for index in [index, wrong_index, &mut settings.search.index].into_iter().flatten() {
            if let Some(found) = find_folder(index, folder, &["index.json"]) {
                *index = found;
            }
        }
        let as_run = || find_folder(&settings.model, folder, &[super::ORIGIN_FILE]);
        if let Some(found) = find_model(&settings.model, folder).or_else(as_run) {
            settings.model = found;
        }
    }
}

pub(super) fn find_model(recorded: &str, run: &Path) -> Option<String> {
    find_folder(recorded, run, &["config.json", ADAPTER_CONFIG_FILE])
}

/// A folder that holds one of `marks`. A folder is recorded by its whole path, so anything else is a
/// Hugging Face name or a server.
fn find_folder(recorded: &str, run: &Path, marks: &[&str]) -> Option<String> {
    let recorded = Some(Path::new(recorded)).filter(|path| path.is_absolute())?;
    let found = find(recorded, run, |folder| marks.iter().any(|mark| folder.join(mark).is_file()))?;
    Some(found.to_string_lossy().into_owned())
}

/// For a path that is gone, the longest end of it that stands under the run or a folder above it.
fn find(recorded: &Path, run: &Path, fits: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    if recorded.exists() {
        return None;
    }
    let run = run.canonicalize().ok()?;
    let names: Vec<_> =
        recorded.components().filter(|it| matches!(it, Component::Normal(_))).collect();
    (0..names.len()).find_map(|first| {
        let end = PathBuf::from_iter(&names[first..]);
        run.ancestors().map(|above| above.join(&end)).find(|path| *path != run && fits(path))
    })
}
