//! The files that Transformers and PEFT load: the trained weights, and the JSON beside them.

use std::path::Path;

use kr1_engine::{
    Config, Dtype, Entry, TensorFiles, WEIGHTS_FILE, WEIGHTS_INDEX_FILE, write_tensors,
};
use serde_json::{Map, Value, json};

use crate::Result;
use crate::config::{Settings, TuningSettings};
use crate::model::peft::{self, ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE};
use crate::model::{Lora, ModelFiles};
use crate::run::Run;
use crate::util::console::Progress;
use crate::util::files;

/// Small enough for any hub or file system.
const SHARD_BYTES: usize = 4_000_000_000;

pub(super) struct Policy {
    base: TensorFiles,
    trained: Trained,
    config: Config,
}

enum Trained {
    Adapter(Lora),
    All(TensorFiles),
}

impl Policy {
    /// A run that began from an adapter holds it within its own weights, so only the whole model
    /// under that adapter is read.
    pub fn open(run: &Run, source: &ModelFiles) -> Result<Self> {
        let (base, file, tuning) =
            (source.base_weights()?, run.policy_file()?, run.settings.tuning);
        let config = source.config()?;
        let trained = if tuning.full {
            Trained::All(TensorFiles::of_file(&file)?)
        } else {
            Trained::Adapter(Lora::open(&file, tuning, &base, &config)?)
        };
        Ok(Self { base, trained, config })
    }

    fn checkpoint(&self) -> &TensorFiles {
        match &self.trained {
            Trained::Adapter(lora) => &lora.tensors,
            Trained::All(tensors) => tensors,
        }
    }

    pub fn write_adapter(&self, dtype: Dtype, folder: &Path) -> Result<()> {
        let (path, tensors) = (folder.join(ADAPTER_WEIGHTS_FILE), self.checkpoint());
        let own = tensors.entries();
        let rename =
            |it: &Entry| Entry { name: peft::tensor_name(&it.name, &self.config), ..it.clone() };
        let renamed: Vec<_> = own.iter().map(rename).collect();
        let mut own = own.iter();
        Ok(write_tensors(&path, &renamed, dtype, |_| {
            let Entry { name, shape } = own.next().expect("each entry is asked for in turn");
            tensors.values(name, shape)
        })?)
    }

    pub fn write_whole(&self, dtype: Dtype, folder: &Path) -> Result<()> {
        let mut entries = self.base.entries();
        // Some files keep a second copy of tied embeddings, which training has left behind, and
        // old ones keep RoPE's frequencies.
        entries.retain(|Entry { name, .. }| {
            !(name.ends_with("inv_freq")
                || self.config.ties_embeddings() && name == "lm_head.weight")
        });
        let mut progress = Progress::new("Writing tensors", entries.len());
        write_shards(&entries, dtype, SHARD_BYTES, folder, |entry| {
            progress.advance(1, "");
            match &self.trained {
                Trained::Adapter(lora) => lora.merged(&self.base, entry),
                Trained::All(tensors) => tensors.values(&entry.name, &entry.shape),
            }
        })
    }
}

/// One file where that stays within `limit` bytes, and otherwise several and their index.
fn write_shards(
    entries: &[Entry],
    dtype: Dtype,
    limit: usize,
    folder: &Path,
    mut values: impl FnMut(&Entry) -> kr1_engine::Result<Vec<f32>>,
) -> Result<()> {
    let bytes = |entries: &[Entry]| entries.iter().map(|it| dtype.bytes(&it.shape)).sum::<usize>();
    let (mut shards, mut rest) = (Vec::new(), entries);
    while !rest.is_empty() {
        let fitting = (2..=rest.len()).take_while(|&count| bytes(&rest[..count]) <= limit).last();
        shards.extend(rest.split_off(..fitting.unwrap_or(1)));
    }
    if shards.len() == 1 {
        return Ok(write_tensors(&folder.join(WEIGHTS_FILE), entries, dtype, values)?);
    }
    let mut places = Map::new();
    for (at, shard) in shards.iter().enumerate() {
        let file = format!("model-{:05}-of-{:05}.safetensors", at + 1, shards.len());
        write_tensors(&folder.join(&file), shard, dtype, &mut values)?;
        places.extend(shard.iter().map(|it| (it.name.clone(), json!(file))));
    }
    let index = json!({"metadata": {"total_size": bytes(entries)}, "weight_map": places});
    write_config(&folder.join(WEIGHTS_INDEX_FILE), &index)
}

fn write_config(path: &Path, config: &Value) -> Result<()> {
    files::write_text(path, &format!("{config:#}\n"))
}

/// Leaves out the paths and the access token that Transformers has been known to save.
fn read_config(path: &Path) -> Result<Map<String, Value>> {
    let mut config: Map<String, Value> = files::read_json(path)?;
    config.retain(|key, _| {
        !["name_or_path", "_file", "_dir", "auth_token"].iter().any(|end| key.ends_with(end))
            && key != "token"
    });
    Ok(config)
}

/// For the adapter whose weights are in `folder`.
pub(super) fn write_adapter_config(
    source: &ModelFiles,
    tuning: TuningSettings,
    folder: &Path,
) -> Result<()> {
    let base_model = match &source.base_commit {
        Some(_) => source.base_model.clone(),
        None => peft::name_local_base(folder, Path::new(&source.base_model)),
    };
    let mut config = peft::adapter_config(&base_model, &source.config()?, tuning);
    if let Some(commit) = &source.base_commit {
        config["revision"] = commit.as_str().into();
    }
    write_config(&folder.join(ADAPTER_CONFIG_FILE), &config)
}

pub(super) fn write_model_config(source: &ModelFiles, dtype: Dtype, folder: &Path) -> Result<()> {
    let (whole, parsed) = (read_config(&source.config_file())?, source.config()?);
    let mut config = Value::Object(parsed.text_part().cloned().unwrap_or(whole));
    config["tie_word_embeddings"] = json!(parsed.ties_embeddings());
    // Transformers 5 reads the first, and Transformers 4 the second.
    for key in ["dtype", "torch_dtype"] {
        config[key] = json!(dtype.torch_name());
    }
    spell_rope_for_transformers_4(&mut config);
    write_config(&folder.join("config.json"), &config)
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
    source.complete_for_export();
    source.copy_chat_files(folder)?;
    let tokenizer = folder.join("tokenizer_config.json");
    write_config(&tokenizer, &read_config(&tokenizer)?.into())?;

    let mut stop_tokens = Vec::new();
    for token in source.chat()?.stop_tokens {
        if !stop_tokens.contains(&token) {
            stop_tokens.push(token);
        }
    }
    let path = folder.join("generation_config.json");
    let mut kept = if path.exists() { read_config(&path)? } else { Map::new() };
    kept.retain(|key, _| ["bos_token_id", "pad_token_id"].contains(&key.as_str()));
    let mut generation = Value::Object(kept);
    generation["eos_token_id"] = json!(stop_tokens);
    generation["do_sample"] = json!(false);
    generation["max_new_tokens"] = json!(settings.after_training().reply_tokens());
    write_config(&path, &generation)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use kr1_engine::{Model, Options, Tuning, shard_names};

    use super::*;

    #[test]
    fn shards_keep_within_their_limit_and_load_as_the_same_model() {
        let original = Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/engine/fixtures/qwen3");
        let (base, folder) =
            (TensorFiles::of_model(&original).unwrap(), tempfile::tempdir().unwrap());
        let (folder, limit) = (folder.path(), 20_000);
        let copy = |it: &Entry| base.values(&it.name, &it.shape);
        write_shards(&base.entries(), Dtype::F32, limit, folder, copy).unwrap();
        let shards = shard_names(&folder.join(WEIGHTS_INDEX_FILE)).unwrap();
        assert_eq!(shards[0], format!("model-00001-of-{:05}.safetensors", shards.len()));
        for shard in shards {
            let entries = TensorFiles::of_file(&folder.join(shard)).unwrap().entries();
            let bytes: usize = entries.iter().map(|it| Dtype::F32.bytes(&it.shape)).sum();
            assert!(bytes <= limit || entries.len() == 1);
        }
        fs::copy(original.join("config.json"), folder.join("config.json")).unwrap();
        let [before, after] = [&original, folder].map(|folder| {
            Model::load(folder, &Options::new(Tuning::Frozen)).unwrap().logits(&[1, 2, 3]).unwrap()
        });
        assert_eq!(before, after);
    }

    #[test]
    fn a_weight_that_the_dtype_cannot_hold_is_refused() {
        let (folder, entries) =
            (tempfile::tempdir().unwrap(), [Entry { name: "big".to_owned(), shape: vec![1] }]);
        let write =
            |dtype, value| write_shards(&entries, dtype, 9, folder.path(), |_| Ok(vec![value]));
        assert!(write(Dtype::Bf16, 1e5).is_ok() && write(Dtype::F32, f32::NAN).is_err());
        assert!(write(Dtype::F16, 1e5).unwrap_err().to_string().contains("float16"));
    }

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
