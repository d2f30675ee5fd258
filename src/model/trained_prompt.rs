//! `kr1.toml`: how an exported model was asked and scored in training, as an ordinary config.

use std::path::Path;

use toml::Table;

use super::folder::{PROMPT_FILE, check_links};
use crate::Result;
use crate::config::{Settings, nested};

/// The defaults for an exported model or adapter, if `model` names one. A model may come from
/// anyone, so its file decides only the prompt, the scoring and the answer's length.
pub(crate) fn exported_settings(model: &str) -> Result<Option<Settings>> {
    let path = Path::new(model).join(PROMPT_FILE);
    if model.is_empty() || !path.is_file() {
        return Ok(None);
    }
    check_links(Path::new(model))?;
    let Settings { prompt, scoring, sampling, .. } = Settings::read(&path)?;
    let mut settings = Settings { model: model.to_owned(), prompt, scoring, ..Settings::default() };
    settings.sampling.max_tokens = sampling.max_tokens;
    Ok(Some(settings))
}

/// The same for a Hugging Face name, which may mean a download.
pub(crate) fn hub_settings(model: &str) -> Result<Option<Settings>> {
    let Some(folder) = super::hub::preview(model)? else { return Ok(None) };
    let exported = exported_settings(&folder.to_string_lossy())?;
    Ok(exported.map(|settings| Settings { model: model.to_owned(), ..settings }))
}

/// Whether a name or a folder is one of kr1's exports.
pub(crate) fn is_export(model: &str) -> Result<bool> {
    Ok(exported_settings(model)?.is_some() || hub_settings(model)?.is_some())
}

pub(crate) fn prompt_file_text(settings: &Settings) -> Result<String> {
    let mut table: Table = settings.resolved().to_table()?;
    table.retain(|key, _| ["format", "prompt", "scoring"].contains(&key));
    if let Some(tokens) = settings.after_training().sampling.max_tokens {
        table.extend(nested("sampling.max_tokens", (tokens as i64).into()));
    }
    Ok(table.to_string())
}
