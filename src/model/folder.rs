//! The files of a model's folder, under Hugging Face's names.

use std::path::Path;

use kr1_engine::{WEIGHTS_FILE, WEIGHTS_INDEX_FILE, model_file, shard_names};

use crate::Result;

pub(super) const CONFIG_FILE: &str = "config.json";
pub(super) const TOKENIZER_FILE: &str = "tokenizer.json";
pub(super) const TOKENIZER_CONFIG_FILE: &str = "tokenizer_config.json";
pub(super) const TEMPLATE_FILE: &str = "chat_template.jinja";
pub(super) const GENERATION_FILE: &str = "generation_config.json";
pub(crate) const ADAPTER_CONFIG_FILE: &str = "adapter_config.json";
pub(crate) const ADAPTER_WEIGHTS_FILE: &str = "adapter_model.safetensors";
/// Ours: how an exported model was asked in training.
pub(crate) const PROMPT_FILE: &str = "kr1.toml";

pub(super) const CHAT_FILES: [&str; 4] =
    [TOKENIZER_FILE, TOKENIZER_CONFIG_FILE, TEMPLATE_FILE, GENERATION_FILE];
/// kr1 only copies these into exports. llama.cpp's converter takes the vocabulary from them.
pub(super) const SENTENCEPIECE_FILES: [&str; 2] = ["tokenizer.model", "added_tokens.json"];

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
    let names = CHAT_FILES.into_iter().chain(SENTENCEPIECE_FILES).chain(others);
    for name in names.filter(|name| folder.join(name).exists()) {
        model_file(folder, name)?;
    }
    Ok(())
}

/// The files that hold a whole model's weights.
pub(super) fn weight_files(folder: &Path) -> Result<Vec<String>> {
    let index = folder.join(WEIGHTS_INDEX_FILE);
    let is_sharded = index.exists() && !folder.join(WEIGHTS_FILE).exists();
    Ok(if is_sharded { shard_names(&index)? } else { vec![WEIGHTS_FILE.to_owned()] })
}
