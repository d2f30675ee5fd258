//! Builds a decoder from tensors under Transformers' names, and lays out the trainable ones.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::head::Head;
use super::layer::Layer;
use super::linear::{Adapter, Linear, Up};
use super::mlp::Mlp;
use super::residual::{Join, Residual};
use super::stack::Decoder;
use super::weight::{Matrix, Norm, PreNorm, Vector};
use crate::backend::Backend;
use crate::files::TensorFiles;
use crate::parameters::{Layout, Slot};
use crate::types::HostValues;
use crate::{Config, Options, Precision, Result, Tuning};

/// Where the weights come from.
pub(crate) enum WeightSource {
    Files(TensorFiles),
    /// bf16 noise of a usual size, for benchmarks.
    Random,
}

pub(crate) struct Loaded<B: Backend> {
    pub decoder: Decoder<B>,
    pub layout: Layout,
    /// This rank's shard of the trainable numbers.
    pub master: Vec<f32>,
}

pub(crate) fn load<B: Backend>(
    backend: &B,
    config: &Config,
    source: &WeightSource,
    options: &Options,
) -> Result<Loaded<B>> {
    let mut loader = Loader {
        backend,
        config,
        source,
        tuning: options.tuning,
        precision: options.precision,
        rng: ChaCha8Rng::seed_from_u64(options.seed),
        layout: Layout { ranks: options.ranks.clone(), ..Layout::default() },
        master: Vec::new(),
    };
    let mut table = |name: &str| {
        let parts = [Part { module: name.to_owned(), outputs: config.vocabulary }];
        loader.matrix(&parts, config.hidden, 0)
    };
    let embedding = table("model.embed_tokens")?;
    let last_stage = embedding.slot.into_iter().collect();
    let (embedding, weight) = if config.tied_embeddings {
        (None, embedding)
    } else {
        (Some(Arc::new(embedding)), table("lm_head")?)
    };
    let (mut layers, mut stages) = (Vec::new(), vec![last_stage]);
    for index in 0..config.layers {
        let first = loader.layout.slots.len();
        layers.push(Arc::new(loader.layer(index)?));
        stages.push(loader.layout.slots[first..].to_vec());
    }
    let first = loader.layout.slots.len();
    let head = Head {
        mlp: loader.mlp(config.layers - 1)?,
        norm: loader.norm("model.norm".to_owned(), config.hidden)?,
        weight,
        scale: config.multipliers.logits,
        real_tokens: options.tokens.unwrap_or(usize::MAX).min(config.vocabulary),
    };
    stages.push([head.weight.slot.as_slice(), &loader.layout.slots[first..]].concat());
    loader.layout.stages = stages.into_iter().rev().collect();
    let decoder = Decoder {
        embedding,
        embedding_scale: config.multipliers.embedding,
        layers,
        head: Arc::new(head),
    };
    Ok(Loaded { decoder, layout: loader.layout, master: loader.master })
}

/// One of the modules whose weights are stacked into one matrix or vector.
struct Part {
    module: String,
    outputs: usize,
}

impl Part {
    /// A layer's modules with these names. A single one has all the outputs.
    fn of_layer(layer: usize, names: &[&str], outputs: &[usize]) -> Vec<Self> {
        let outputs = if names.len() == 1 { &[outputs.iter().sum()] } else { outputs };
        let part = |(name, &outputs): (&&str, _)| Self { module: in_layer(layer, name), outputs };
        names.iter().zip(outputs).map(part).collect()
    }
}

fn in_layer(layer: usize, module: &str) -> String {
    format!("model.layers.{layer}.{module}")
}

/// The order in which it reads trainable tensors is that of the optimizer's state in checkpoints.
struct Loader<'a, B> {
    backend: &'a B,
    config: &'a Config,
    source: &'a WeightSource,
    tuning: Tuning,
    precision: Precision,
    rng: ChaCha8Rng,
    layout: Layout,
    master: Vec<f32>,
}

impl<B: Backend> Loader<'_, B> {
    fn layer(&mut self, index: usize) -> Result<Layer<B>> {
        let Config { hidden, heads, layers, qkv_bias, output_bias, .. } = *self.config;
        let names = &self.config.family.modules;
        let widths = [heads.query_width(), heads.key_width(), heads.key_width()];
        let normed = if names.head_norms_are_joint { widths } else { [heads.size; 3] };
        let head_norms = match names.head_norms {
            Some([query, key]) => Some([
                self.norm(in_layer(index, query), normed[0])?,
                self.norm(in_layer(index, key), normed[1])?,
            ]),
            None => None,
        };
        let output = Part::of_layer(index, &[names.attention_output], &[hidden]);
        Ok(Layer {
            heads,
            kind: self.config.kind_of_layer[index],
            attention_norm: self.pre_norm(index, names.attention_norm)?,
            qkv: self.linear(&Part::of_layer(index, names.qkv, &widths), hidden, qkv_bias)?,
            head_norms,
            output: Residual {
                projection: self.linear(&output, heads.query_width(), output_bias)?,
                join: self.join(index, names.attention_output_norm)?,
            },
            mlp: if index + 1 < layers { Some(self.mlp(index)?) } else { None },
        })
    }

    fn mlp(&mut self, index: usize) -> Result<Mlp<B>> {
        let Config { hidden, intermediate, activation, mlp_bias, .. } = *self.config;
        let names = &self.config.family.modules;
        let gate_up = Part::of_layer(index, names.gate_up, &[intermediate, intermediate]);
        let down = Part::of_layer(index, &[names.mlp_output], &[hidden]);
        Ok(Mlp {
            norm: self.pre_norm(index, names.mlp_norm)?,
            gate_up: self.linear(&gate_up, hidden, mlp_bias)?,
            activation,
            down: Residual {
                projection: self.linear(&down, intermediate, mlp_bias)?,
                join: self.join(index, names.mlp_output_norm)?,
            },
        })
    }

    fn pre_norm(&mut self, index: usize, name: Option<&str>) -> Result<PreNorm<B>> {
        let norm = name.map(|name| self.norm(in_layer(index, name), self.config.hidden));
        norm.transpose().map(PreNorm)
    }

    fn join(&mut self, index: usize, norm: Option<&str>) -> Result<Join<B>> {
        Ok(match (norm, self.config.multipliers.residual) {
            (Some(name), _) => Join::Normed(self.norm(in_layer(index, name), self.config.hidden)?),
            (None, 1.0) => Join::Plain,
            (None, factor) => Join::Scaled(factor),
        })
    }

    fn norm(&mut self, name: String, len: usize) -> Result<Norm<B>> {
        Ok(Norm {
            weight: self.vector(
                &[Part { module: name, outputs: len }],
                "weight",
                self.config.family.norm_offset,
            )?,
            epsilon: self.config.norm_epsilon,
        })
    }

    fn linear(&mut self, parts: &[Part], inputs: usize, has_bias: bool) -> Result<Linear<B>> {
        Ok(Linear {
            weight: self.matrix(parts, inputs, self.tuning.rank())?,
            bias: if has_bias { Some(self.vector(parts, "bias", 0.0)?) } else { None },
            adapter: match self.tuning {
                Tuning::Lora { rank, alpha } => Some(self.adapter(parts, inputs, rank, alpha)?),
                Tuning::Full | Tuning::Frozen => None,
            },
        })
    }

    /// Starts as PEFT does: `A` uniform within ±1/√inputs, and `B` zero.
    fn adapter(
        &mut self,
        parts: &[Part],
        inputs: usize,
        rank: usize,
        alpha: f32,
    ) -> Result<Adapter<B>> {
        let name =
            |module: &str, side: char| format!("base_model.model.{module}.lora_{side}.weight");
        let bound = (inputs as f32).sqrt().recip();
        let count = parts.len() * rank * inputs;
        let values = (0..count).map(|_| self.rng.random_range(-bound..bound)).collect();
        for Part { module, .. } in parts {
            self.layout.push(name(module, 'A'), vec![rank, inputs]);
        }
        let down = self.adapter_matrix(values, inputs)?;
        let mut ups: Vec<Up<B>> = Vec::new();
        for (part, Part { module, outputs }) in parts.iter().enumerate() {
            let first = ups.last().map_or(0, |up| up.outputs.end);
            self.layout.push(name(module, 'B'), vec![*outputs, rank]);
            ups.push(Up {
                weight: self.adapter_matrix(vec![0.0; outputs * rank], rank)?,
                ranks: part * rank..(part + 1) * rank,
                outputs: first..first + outputs,
            });
        }
        let scale = alpha / rank as f32;
        Ok(Adapter { down, ups, scale })
    }

    /// `rank` is that of its adapter, or 0.
    fn matrix(&mut self, parts: &[Part], inputs: usize, rank: usize) -> Result<Matrix<B>> {
        let (mut values, mut slot) = (self.stacked(parts, "weight", Some(inputs))?, None);
        if self.tuning == Tuning::Full {
            let master = values.into_f32();
            slot = Some(self.append(&master, inputs));
            values = HostValues::F32(master);
        }
        if self.precision == Precision::Int8 {
            values = values.into_int8(inputs);
        }
        let outputs = parts.iter().map(|part| part.outputs).sum();
        let value = Arc::new(self.backend.adapted_matrix(values, outputs, inputs, rank)?);
        Ok(Matrix { value, precision: self.precision, slot })
    }

    fn adapter_matrix(&mut self, values: Vec<f32>, inputs: usize) -> Result<Matrix<B>> {
        let slot = self.append(&values, inputs);
        let value = Arc::new(self.backend.matrix(HostValues::F32(values), slot.rows, inputs)?);
        Ok(Matrix { value, precision: Precision::Exact, slot: Some(slot) })
    }

    fn vector(&mut self, parts: &[Part], suffix: &str, offset: f32) -> Result<Vector<B>> {
        let values = self.stacked(parts, suffix, None)?.into_f32();
        let working: Vec<f32> = values.iter().map(|value| value + offset).collect();
        Ok(Vector {
            value: Arc::new(self.backend.upload(&working)?),
            offset,
            len: values.len(),
            slot: (self.tuning == Tuning::Full).then(|| self.append(&values, values.len())),
        })
    }

    fn append(&mut self, values: &[f32], cols: usize) -> Slot {
        self.master.extend(&values[self.layout.ranks.share(values.len())]);
        self.layout.push_slot(values.len() / cols, cols)
    }

    /// The parts' tensors, one under another. Under full tuning they also enter the layout.
    fn stacked(
        &mut self,
        parts: &[Part],
        suffix: &str,
        inputs: Option<usize>,
    ) -> Result<HostValues> {
        let mut all = HostValues::Bf16(Vec::new());
        for Part { module, outputs } in parts {
            let name = format!("{module}.{suffix}");
            let shape: Vec<usize> = std::iter::once(*outputs).chain(inputs).collect();
            all = match (all, self.read(&name, &shape)?) {
                (HostValues::Bf16(first), values) if first.is_empty() => values,
                (HostValues::Bf16(mut first), HostValues::Bf16(rest)) => {
                    first.extend(rest);
                    HostValues::Bf16(first)
                }
                (first, rest) => HostValues::F32([first.into_f32(), rest.into_f32()].concat()),
            };
            if self.tuning == Tuning::Full {
                self.layout.push(name, shape);
            }
        }
        Ok(all)
    }

    fn read(&mut self, name: &str, shape: &[usize]) -> Result<HostValues> {
        let len = shape.iter().product();
        match self.source {
            WeightSource::Files(files) => files.read(name, shape),
            WeightSource::Random if name.contains("norm") => Ok(HostValues::F32(vec![1.0; len])),
            WeightSource::Random => {
                let mut bits = vec![0u16; len];
                self.rng.fill(&mut bits[..]);
                // A random sign and mantissa under the exponent of 1/64.
                bits.iter_mut().for_each(|bits| *bits = (*bits & 0x807f) | 0x3c80);
                Ok(HostValues::Bf16(bits))
            }
        }
    }
}
