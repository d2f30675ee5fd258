//! The JSON files beside the weights.

use std::path::Path;

use kr1_engine::Dtype;
use serde_json::{Map, Value, json};

use crate::Result;
use crate::config::Settings;
use crate::model::ModelFiles;
use crate::util::files;

pub(super) fn write(path: &Path, config: &Value) -> Result<()> {
    files::write_text(path, &format!("{config:#}\n"))
}

/// Leaves out the paths and the access token that Transformers has been known to save.
fn read(path: &Path) -> Result<Map<String, Value>> {
    let mut config: Map<String, Value> = files::read_json(path)?;
    config.retain(|key, _| {
        !["name_or_path", "_file", "_dir", "auth_token"].iter().any(|end| key.ends_with(end))
            && key != "token"
    });
    Ok(config)
}

pub(super) fn write_model_config(source: &ModelFiles, dtype: Dtype, folder: &Path) -> Result<()> {
    let mut config = Value::Object(read(&source.config_file())?);
    config["tie_word_embeddings"] = json!(source.config()?.ties_embeddings());
    // Transformers 5 reads the first, and Transformers 4 the second.
    for key in ["dtype", "torch_dtype"] {
        config[key] = json!(dtype.torch_name());
    }
    spell_rope_for_transformers_4(&mut config);
    write(&folder.join("config.json"), &config)
}

/// Transformers 5 saves RoPE's settings in `rope_parameters` alone. Transformers 4 ignores that key
/// and silently takes its own defaults, so the same values are added under the keys that it reads.
fn spell_rope_for_transformers_4(config: &mut Value) {
    let given = config["rope_parameters"].clone();
    // A model with sliding windows may have settings for each kind of layer.
    let Some(mut rope) = given.get("full_attention").unwrap_or(&given).as_object().cloned() else {
        return;
    };
    let mut older = Map::new();
    for key in ["rope_theta", "partial_rotary_factor"] {
        older.extend(rope.shift_remove_entry(key));
    }
    if let Some(theta) = given["sliding_attention"].get("rope_theta") {
        older.insert("rope_local_base_freq".to_owned(), theta.clone());
    }
    match rope.get("rope_type").or(rope.get("type")).and_then(Value::as_str) {
        None | Some("default") => {}
        // Phi-3's reader wants the name as `type`, and the original length outside.
        Some("longrope") => {
            older.extend(rope.shift_remove_entry("original_max_position_embeddings"));
            rope.shift_remove("rope_type");
            rope.insert("type".to_owned(), json!("longrope"));
            older.insert("rope_scaling".to_owned(), rope.into());
        }
        Some(_) => {
            older.insert("rope_scaling".to_owned(), rope.into());
        }
    }
    for (key, value) in older {
        if config[&key].is_null() {
            config[key] = value;
        }
    }
}

/// The tokenizer, the template, and decoding as in evaluation: greedy, with none of the base
/// model's sampling or penalties.
pub(super) fn write_chat_files(
    source: &ModelFiles,
    settings: &Settings,
    folder: &Path,
) -> Result<()> {
    source.copy_chat_files(folder)?;
    let tokenizer = folder.join("tokenizer_config.json");
    write(&tokenizer, &read(&tokenizer)?.into())?;

    let mut stop_tokens = Vec::new();
    for token in source.chat()?.stop_tokens {
        if !stop_tokens.contains(&token) {
            stop_tokens.push(token);
        }
    }
    let path = folder.join("generation_config.json");
    let mut kept = if path.exists() { read(&path)? } else { Map::new() };
    kept.retain(|key, _| ["bos_token_id", "pad_token_id"].contains(&key.as_str()));
    let mut generation = Value::Object(kept);
    generation["eos_token_id"] = json!(stop_tokens);
    generation["do_sample"] = json!(false);
    generation["max_new_tokens"] = json!(settings.after_training().reply_tokens());
    write(&path, &generation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rope_is_also_written_as_transformers_4_reads_it() {
        let plain = |theta: f64| json!({"rope_type": "default", "rope_theta": theta});
        let linear = json!({"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6});
        for (parameters, mut expected) in [
            (Value::Null, json!({})),
            (plain(5e5), json!({"rope_theta": 5e5})),
            (
                json!({"full_attention": linear, "sliding_attention": plain(1e4)}),
                json!({"rope_theta": 1e6, "rope_local_base_freq": 1e4,
                    "rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
            ),
        ] {
            let mut config = json!({"rope_parameters": parameters});
            spell_rope_for_transformers_4(&mut config);
            expected["rope_parameters"] = parameters;
            assert_eq!(config, expected);
        }
    }
}
