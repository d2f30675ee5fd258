//! Dense retrieval. A BERT model embeds each text, as the mean of its last layer at unit length.
//! The passages' vectors are stored row after row as little-endian f32, and searched exactly.

use std::fs;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config};
use kr1_engine::{WEIGHTS_FILE, model_file};
use memmap2::Mmap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokenizers::{Tokenizer, TruncationParams};

use super::store::{Output, Store, map};
use super::{Ranked, keep_best};
use crate::data::Passage;
use crate::util::console::Progress;
use crate::util::{files, parallel};
use crate::{Error, Result};

pub(crate) const DEFAULT_ENCODER: &str = "intfloat/e5-small-v2";
/// Enough rows to pay for packing a weight matrix, few enough for a batch to stay in the cache.
const BATCH_TOKENS: usize = 512;
/// Room for the special tokens and some text.
const MIN_POSITIONS: usize = 8;

/// A model, and what it expects before each kind of text.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Embedding {
    /// A Hugging Face name or a model folder.
    pub model: String,
    pub query_prefix: String,
    pub passage_prefix: String,
}

/// What made an index's vectors. Queries must be embedded by the same.
#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    #[serde(flatten)]
    embedding: Embedding,
    weights_crc32c: u32,
}

pub(super) struct Encoder {
    model: BertModel,
    tokenizer: Tokenizer,
    pub dimensions: usize,
    pub origin: Origin,
}

impl Encoder {
    pub fn load(embedding: &Embedding) -> Result<Self> {
        let folder = crate::model::locate_encoder(&embedding.model, DEFAULT_ENCODER, |config| {
            read_config(config).map(drop)
        })?;
        let config = read_config(&model_file(&folder, "config.json")?)?;

        let path = model_file(&folder, "tokenizer.json")?;
        let mut tokenizer = Tokenizer::from_file(&path).map_err(Error::reading(&path))?;
        let max_length = config.max_position_embeddings;
        let truncation = TruncationParams { max_length, ..TruncationParams::default() };
        tokenizer.with_padding(None);
        tokenizer.with_truncation(Some(truncation)).map_err(Error::reading(&path))?;
        // A text that spells [SEP] stays text.
        tokenizer.set_encode_special_tokens(true);

        let path = model_file(&folder, WEIGHTS_FILE)?;
        let weights = fs::read(&path).map_err(Error::reading(&path))?;
        let mut origin =
            Origin { embedding: embedding.clone(), weights_crc32c: crc32c::crc32c(&weights) };
        let model = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)
            .and_then(|weights| BertModel::load(weights, &config))
            .map_err(Error::reading(&path))?;
        // So that the index opens from any working directory.
        if let Ok(folder) = fs::canonicalize(&embedding.model) {
            origin.embedding.model = folder.to_string_lossy().into_owned();
        }
        Ok(Self { model, tokenizer, dimensions: config.hidden_size, origin })
    }

    /// The encoder that an index was built with.
    pub fn reload(origin: &Origin, index: &Path) -> Result<Self> {
        let refusal = |problem: String| {
            Error::Input(format!(
                "{} needs the encoder that it was built with, but {problem}. Make the index \
                 again, or search it with --retriever bm25",
                index.display()
            ))
        };
        match Self::load(&origin.embedding) {
            Ok(encoder) if encoder.origin.weights_crc32c == origin.weights_crc32c => Ok(encoder),
            Ok(_) => Err(refusal(format!("{} has other weights now", origin.embedding.model))),
            Err(Error::Input(problem)) => Err(refusal(problem)),
            failure => failure,
        }
    }

    pub fn embed_queries(&self, queries: &[&str]) -> Result<Vec<Vec<f32>>> {
        let prefix = &self.origin.embedding.query_prefix;
        let texts: Vec<_> = queries.iter().map(|query| format!("{prefix}{query}")).collect();
        self.embed(&texts, parallel::cores(), &|_| {})
    }

    /// `advance` is told the size of each batch that is done.
    pub fn embed_passages(
        &self,
        passages: &[Passage],
        threads: usize,
        advance: &(dyn Fn(usize) + Sync),
    ) -> Result<Vec<Vec<f32>>> {
        let prefix = &self.origin.embedding.passage_prefix;
        let text = |Passage { title, text, .. }: &Passage| match title {
            Some(title) => format!("{prefix}{title}\n{text}"),
            None => format!("{prefix}{text}"),
        };
        self.embed(&passages.iter().map(text).collect::<Vec<_>>(), threads, advance)
    }

    /// A batch holds texts of one length, so nothing is padded. Each thread takes whole batches,
    /// because candle shares only its matrix products among cores.
    fn embed(
        &self,
        texts: &[String],
        threads: usize,
        advance: &(dyn Fn(usize) + Sync),
    ) -> Result<Vec<Vec<f32>>> {
        let ids = parallel::map(texts, threads, |text| {
            let encoding = self.tokenizer.encode_fast(text.as_str(), true);
            Ok(encoding.map_err(|cause| self.failure(cause))?.get_ids().to_vec())
        })?;
        let mut order: Vec<_> = (0..texts.len()).collect();
        // The longest first, so that the time left is never underestimated.
        order.sort_by_key(|&at| std::cmp::Reverse(ids[at].len()));
        let batches: Vec<_> = order
            .chunk_by(|&a, &b| ids[a].len() == ids[b].len())
            .flat_map(|same| same.chunks(BATCH_TOKENS.div_ceil(ids[same[0]].len().max(1))))
            .collect();
        let embedded = parallel::map(&batches, threads, |batch| {
            let vectors = self.forward(batch.iter().map(|&at| ids[at].as_slice()).collect());
            advance(batch.len());
            vectors.map_err(|cause| self.failure(cause))
        })?;
        let mut vectors: Vec<_> = order.iter().zip(embedded.into_iter().flatten()).collect();
        vectors.sort_by_key(|&(&at, _)| at);
        Ok(vectors.into_iter().map(|(_, vector)| vector).collect())
    }

    fn forward(&self, batch: Vec<&[u32]>) -> candle_core::Result<Vec<Vec<f32>>> {
        let ids = Tensor::from_vec(batch.concat(), (batch.len(), batch[0].len()), &Device::Cpu)?;
        let mean = self.model.forward(&ids, &ids.zeros_like()?, None)?.mean(1)?;
        mean.broadcast_div(&mean.sqr()?.sum_keepdim(1)?.sqrt()?)?.to_vec2()
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::Failed(format!("cannot embed with {}: {cause}", self.origin.embedding.model))
    }
}

fn read_config(path: &Path) -> Result<Config> {
    let fields: Value = files::read_json(path)?;
    if fields["model_type"] != "bert" {
        return Err(Error::reading(path)(format!(
            "its model_type is {}, and an encoder must be a BERT model such as {DEFAULT_ENCODER}",
            fields["model_type"]
        )));
    }
    let config = Config::deserialize(fields).map_err(Error::reading(path))?;
    let has_heads = (1..=config.hidden_size).contains(&config.num_attention_heads);
    if has_heads && config.max_position_embeddings >= MIN_POSITIONS {
        Ok(config)
    } else {
        Err(Error::reading(path)("its sizes are too small for a model"))
    }
}

const VECTORS_FILE: &str = "vectors.f32";
/// Passages held at once: enough for many of each length, which makes full batches.
const WINDOW: usize = 8192;
/// Queries that share one pass over the file.
const QUERIES_PER_PASS: usize = 16;
/// Separate sums, which the compiler turns into SIMD.
const LANES: usize = 16;

pub(super) struct Vectors {
    bytes: Mmap,
    dimensions: usize,
}

impl Vectors {
    pub fn open(files: &Path, count: usize, dimensions: usize) -> Result<Self> {
        let length = count.saturating_mul(dimensions * size_of::<f32>());
        Ok(Self { bytes: map(&files.join(VECTORS_FILE), length)?, dimensions })
    }

    pub fn search(&self, queries: &[Vec<f32>], top: usize) -> Result<Vec<Ranked>> {
        let passes: Vec<_> = queries.chunks(QUERIES_PER_PASS).collect();
        Ok(parallel::map(&passes, parallel::cores(), |pass| Ok(self.scan(pass, top)))?.concat())
    }

    fn scan(&self, queries: &[Vec<f32>], top: usize) -> Vec<Ranked> {
        // Each query's candidates, and the score that a passage must beat to join them.
        let mut best = vec![(Ranked::new(), f32::NEG_INFINITY); queries.len()];
        for (number, vector) in self.bytes.as_chunks().0.chunks(self.dimensions).enumerate() {
            for (query, (ranked, bar)) in queries.iter().zip(&mut best) {
                let score = dot(query, vector);
                if score > *bar {
                    ranked.push((number, score));
                }
                if ranked.len() == 2 * top {
                    keep_best(ranked, top);
                    *bar = ranked[top - 1].1;
                }
            }
        }
        best.iter_mut().for_each(|(ranked, _)| keep_best(ranked, top));
        best.into_iter().map(|(ranked, _)| ranked).collect()
    }
}

fn dot(query: &[f32], vector: &[[u8; 4]]) -> f32 {
    let mut sums = [0.0; LANES];
    let mut add = |query: &[f32], vector: &[[u8; 4]]| {
        for ((sum, a), &b) in sums.iter_mut().zip(query).zip(vector) {
            *sum += a * f32::from_le_bytes(b);
        }
    };
    let (query, vector) = (query.as_chunks::<LANES>(), vector.as_chunks::<LANES>());
    query.0.iter().zip(vector.0).for_each(|(query, vector)| add(query, vector));
    add(query.1, vector.1);
    sums.iter().sum()
}

pub(super) fn write_vectors(
    files: &Path,
    store: &Store,
    encoder: &Encoder,
    threads: usize,
) -> Result<()> {
    let mut output = Output::create(files.join(VECTORS_FILE))?;
    let progress = Mutex::new(Progress::new("Embedding passages", store.count()));
    let advance = |done| progress.lock().unwrap_or_else(PoisonError::into_inner).advance(done, "");
    for start in (0..store.count()).step_by(WINDOW) {
        let window = start..store.count().min(start + WINDOW);
        let passages = window.map(|number| store.get(number)).collect::<Result<Vec<_>>>()?;
        for value in encoder.embed_passages(&passages, threads, &advance)?.iter().flatten() {
            output.write(&value.to_le_bytes())?;
        }
    }
    output.finish()
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::model::fixture;

    #[derive(Deserialize)]
    struct Expected {
        texts: Vec<String>,
        vectors: Vec<Vec<f32>>,
    }

    /// Transformers embedded the texts as one padded batch. One is longer than the model's limit.
    #[test]
    fn vectors_equal_those_of_transformers() {
        let Expected { texts, vectors } = files::read_json(&fixture("bert/expected.json")).unwrap();
        let model = fixture("bert").display().to_string();
        let embedding = Embedding { model, query_prefix: "".into(), passage_prefix: "".into() };
        let ours = Encoder::load(&embedding).unwrap().embed(&texts, 2, &|_| {}).unwrap().concat();
        assert_eq!(ours.len(), vectors.concat().len());
        for (ours, theirs) in ours.iter().zip(vectors.concat()) {
            assert!((ours - theirs).abs() < 1e-5, "{ours} is not {theirs}");
        }
    }

    #[test]
    fn the_scan_finds_what_sorting_every_score_finds() {
        let (count, dimensions, top) = (200, 37, 7);
        let random = &mut crate::util::random::keyed("vectors", &[0]);
        // Small whole numbers, so that sums are exact and many are equal.
        let mut vector = |_| (0..dimensions).map(|_| random.random_range(-1..=1) as f32).collect();
        let vectors: Vec<Vec<f32>> = (0..count).map(&mut vector).collect();
        let queries: Vec<Vec<f32>> = (0..20).map(&mut vector).collect();
        let folder = tempfile::tempdir().unwrap();
        let bytes: Vec<_> = vectors.iter().flatten().flat_map(|it| it.to_le_bytes()).collect();
        std::fs::write(folder.path().join(VECTORS_FILE), bytes).unwrap();
        let stored = Vectors::open(folder.path(), count, dimensions).unwrap();
        let sorted = |query: &Vec<f32>| {
            let score = |it: &Vec<f32>| it.iter().zip(query).map(|(a, b)| a * b).sum();
            let mut all = vectors.iter().map(score).enumerate().collect();
            keep_best(&mut all, top);
            all
        };
        let expected: Vec<Ranked> = queries.iter().map(sorted).collect();
        assert_eq!(stored.search(&queries, top).unwrap(), expected);
    }
}
