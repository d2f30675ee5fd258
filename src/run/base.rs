//! A run's base model: the very files that it was trained on, or a refusal.

use std::path::Path;

use kr1_engine::Ranks;

use super::Run;
use crate::config::Settings;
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
