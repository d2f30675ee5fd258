//! The trained weights, as an adapter or as a whole model.

use std::path::Path;

use kr1_engine::{Dtype, Entry, TensorFiles, WEIGHTS_FILE, WEIGHTS_INDEX_FILE, write_tensors};
use serde_json::{Map, json};

use super::configs;
use crate::Result;
use crate::model::peft::ADAPTER_WEIGHTS_FILE;
use crate::model::{Lora, ModelFiles};
use crate::run::Run;
use crate::util::console::Progress;

/// Small enough for any hub or file system.
pub(super) const SHARD_BYTES: usize = 4_000_000_000;

pub(super) struct Policy {
    base: TensorFiles,
    trained: Trained,
    ties_embeddings: bool,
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
        Ok(Self { base, trained, ties_embeddings: config.ties_embeddings() })
    }

    pub fn base_dtype(&self) -> Result<Dtype> {
        Ok(self.base.dtype("model.embed_tokens.weight")?)
    }

    fn checkpoint(&self) -> &TensorFiles {
        match &self.trained {
            Trained::Adapter(lora) => &lora.tensors,
            Trained::All(tensors) => tensors,
        }
    }

    pub fn write_adapter(&self, dtype: Dtype, folder: &Path) -> Result<()> {
        let (path, tensors) = (folder.join(ADAPTER_WEIGHTS_FILE), self.checkpoint());
        Ok(write_tensors(&path, &tensors.entries(), dtype, |it| {
            tensors.values(&it.name, &it.shape)
        })?)
    }

    pub fn write_whole(&self, dtype: Dtype, shard_bytes: usize, folder: &Path) -> Result<()> {
        let mut entries = self.base.entries();
        // Some files keep a second copy of tied embeddings, which training has left behind, and
        // old ones keep RoPE's frequencies.
        entries.retain(|Entry { name, .. }| {
            !(name.ends_with("inv_freq") || self.ties_embeddings && name == "lm_head.weight")
        });
        let mut progress = Progress::new("Writing tensors", entries.len());
        write_shards(&entries, dtype, shard_bytes, folder, |entry| {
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
    configs::write(&folder.join(WEIGHTS_INDEX_FILE), &index)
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
}
