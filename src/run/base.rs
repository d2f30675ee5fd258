//! Finds the files that a run names, even after a move: the very ones that it was trained on, or none.

use std::path::{Component, Path, PathBuf};

use kr1_engine::Ranks;

use super::Run;
use crate::config::{RetrievalSettings, Settings};
use crate::model::peft::ADAPTER_CONFIG_FILE;
use crate::model::{ChatModel, ModelFiles, Pin};
use crate::util::console::note;
use crate::{Error, Result};

impl Run {
    /// The base model, ready to answer with any of the run's trainable weights.
    pub fn load_base(&self, settings: &Settings) -> Result<ChatModel> {
        let tuning = self.settings.tuning.engine_tuning();
        ChatModel::of_files(&self.base_files()?, &Ranks::default(), settings, tuning, false)
    }

    pub fn base_files(&self) -> Result<ModelFiles> {
        let (model, pin) = (&self.origin.base_model, &self.origin.pin);
        let files = ModelFiles::locate_at(model, pin).map_err(|error| match error {
            Error::Input(cause) => Error::Input(format!(
                "{cause}. It is the base model of {}; if it has moved, change base_model in {}",
                self.folder.display(),
                self.origin_file().display()
            )),
            other => other,
        })?;
        if pin.has_digests() {
            self.compare_base(&files, &files.pin()?)?;
        } else if let Some(recorded) = &self.origin.moved_from {
            note(&format!(
                "warning: {recorded} is gone, so the base model is taken to be {model}; this run \
                 has no digest to prove that they are the same"
            ));
        }
        Ok(files)
    }

    /// For work that reuses stored results and may load no model. Those results still hold for a
    /// commit, and for a folder that is gone, but not for a folder that now has another model.
    pub fn check_base_folder(&self) -> Result<()> {
        let (model, pin) = (&self.origin.base_model, &self.origin.pin);
        if pin.has_digests()
            && Path::new(model).is_dir()
            && let Ok(files) = ModelFiles::locate_at(model, pin)
            && let Ok(now) = files.pin()
        {
            return self.compare_base(&files, &now);
        }
        Ok(())
    }

    fn compare_base(&self, files: &ModelFiles, now: &Pin) -> Result<()> {
        let Some(file) = self.origin.pin.first_change(now) else { return Ok(()) };
        let record = self.origin_file();
        let cure = match files.base_commit {
            Some(_) => format!("delete {} so that it is downloaded again", files.folder.display()),
            None => format!(
                "restore it, or set base_model in {} to a copy of the old model",
                record.display()
            ),
        };
        Err(Error::Input(format!(
            "{file} of {} is not the one that {} was trained on; {cure}. To use the run on these \
             files all the same, remove base_digests from {}",
            self.origin.base_model,
            self.folder.display(),
            record.display()
        )))
    }
}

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
