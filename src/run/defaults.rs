//! The settings that a run folder or an exported model brings with it.

use crate::Result;
use crate::config::Settings;
use crate::model::{exported_settings, hub_settings};
use crate::run::Run;

impl Settings {
    /// The defaults for a model. A run folder or an export, also one on Hugging Face, brings the
    /// prompt and scoring that it was trained with.
    pub fn for_model(model: &str) -> Result<Self> {
        hub_settings(model)?.map_or_else(|| Self::for_folder(model), Ok)
    }

    /// The same without asking the hub.
    pub(crate) fn for_folder(model: &str) -> Result<Self> {
        if let Some(exported) = exported_settings(model)? {
            return Ok(exported);
        }
        let mut settings = Self { model: model.to_owned(), ..Self::default() };
        if let Some(Run { settings: trained, .. }) = Run::named(model)? {
            let trained = trained.after_training();
            settings.prompt = trained.prompt;
            settings.scoring = trained.scoring;
            settings.sampling.max_tokens = trained.sampling.max_tokens;
            settings.wrong_share = trained.wrong_share;
            settings.search = trained.search;
        }
        Ok(settings)
    }
}
