//! A model's shape, read from the `config.json` that Transformers writes.

use std::path::Path;

use serde_json::{Map, Value};

use super::config_file::{ConfigFile, malformed, text_part, unsupported};
use super::family::Family;
use super::heads::Heads;
use super::rope::Rope;
use super::tree::Tree;
use crate::{Error, Result};

/// Far above any real model, and low enough that no product of sizes overflows.
const MAX_SIZE: usize = 1 << 20;
const MAX_LAYERS: usize = 1024;

/// The shape of a decoder, and the operations that its layers use.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub(crate) family: &'static Family,
    pub(crate) vocabulary: usize,
    pub(crate) hidden: usize,
    pub(crate) intermediate: usize,
    pub(crate) layers: usize,
    pub(crate) heads: Heads,
    /// The different ways in which its layers attend.
    pub(crate) attention_kinds: Vec<AttentionKind>,
    /// Each layer's index into `attention_kinds`.
    pub(crate) kind_of_layer: Vec<usize>,
    pub(crate) activation: Activation,
    pub(crate) multipliers: Multipliers,
    pub(crate) norm_epsilon: f32,
    pub(crate) tied_embeddings: bool,
    pub(crate) qkv_bias: bool,
    pub(crate) output_bias: bool,
    pub(crate) mlp_bias: bool,
    max_positions: usize,
    text_part: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AttentionKind {
    /// How many of the latest tokens a token attends to, itself included. `None` for all.
    pub window: Option<usize>,
    pub rope: Option<Rope>,
}

/// What the MLP applies to its gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activation {
    Silu,
    /// In its approximation by tanh.
    Gelu,
}

/// Constant factors on the way from tokens to logits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Multipliers {
    pub embedding: f32,
    /// Of the product of a query and a key.
    pub attention: f32,
    /// Of what attention and the MLP add to the residual stream.
    pub residual: f32,
    pub logits: f32,
}

impl Config {
    /// Reads a model folder's `config.json`, refusing what the engine cannot run exactly.
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(Error::reading(path))?;
        Self::parse(&text).map_err(|cause| Error::Model(format!("{}: {cause}", path.display())))
    }

    /// As [`Config::read`], from the file's text.
    pub fn parse(text: &str) -> Result<Self> {
        let whole = serde_json::from_str(text).map_err(malformed)?;
        let text_part = text_part(&whole);
        let (family, file) = ConfigFile::parse(text_part.as_ref().unwrap_or(&whole))?;
        let heads = checked_heads(&file)?;
        let (mut attention_kinds, mut kind_of_layer) = (Vec::new(), Vec::new());
        let mut max_positions = 0;
        for layer in 0..file.num_hidden_layers {
            let window = file.window(layer)?;
            let rope = Rope::of_layer(&file, heads.size, window.is_some())?;
            max_positions = max_positions.max(rope.max_positions);
            let kind = AttentionKind { window, rope: file.has_rope(layer)?.then_some(rope) };
            let known = attention_kinds.iter().position(|it| *it == kind);
            kind_of_layer.push(known.unwrap_or(attention_kinds.len()));
            if known.is_none() {
                attention_kinds.push(kind);
            }
        }
        let attention_bias = file.attention_bias == Some(true);
        Ok(Self {
            family,
            vocabulary: file.vocab_size,
            hidden: file.hidden_size,
            intermediate: file.intermediate_size,
            layers: file.num_hidden_layers,
            heads,
            attention_kinds,
            kind_of_layer,
            activation: Activation::of(&file)?,
            multipliers: Multipliers::of(family, &file, heads)?,
            norm_epsilon: file.rms_norm_eps,
            tied_embeddings: file.tie_word_embeddings,
            qkv_bias: family.has_qkv_bias || attention_bias,
            output_bias: attention_bias,
            mlp_bias: file.mlp_bias == Some(true),
            max_positions,
            text_part,
        })
    }

    /// The engine runs only the text part of a model that also reads images. For such a model, this
    /// is the `config.json` of that part alone.
    pub fn text_part(&self) -> Option<&Map<String, Value>> {
        self.text_part.as_ref()
    }

    /// The longest prompt and answer, together, that the model was made for.
    pub fn max_positions(&self) -> usize {
        self.max_positions
    }

    /// Whether the embedding's weight serves as the output layer's too.
    pub fn ties_embeddings(&self) -> bool {
        self.tied_embeddings
    }

    /// The modules of each layer that LoRA adapts, as PEFT's `target_modules` names them.
    pub fn lora_modules(&self) -> Vec<&'static str> {
        let names = &self.family.modules;
        let all =
            [names.qkv, &[names.attention_output], names.gate_up, &[names.mlp_output]].concat();
        all.into_iter().filter_map(|path| path.rsplit('.').next()).collect()
    }

    /// An empty tree that keeps short and long texts apart where this model's RoPE does.
    pub(crate) fn new_tree(&self) -> Tree {
        let mut ropes = self.attention_kinds.iter().flat_map(|kind| &kind.rope);
        Tree::new(ropes.find_map(Rope::short_limit))
    }

    pub(crate) fn qkv_width(&self) -> usize {
        self.heads.query_width() + 2 * self.heads.key_width()
    }

    /// The numbers in the matrices; norms and biases are too few to matter.
    pub(crate) fn weight_count(&self) -> usize {
        let layer = self.qkv_width() + self.heads.query_width() + 3 * self.intermediate;
        let embeddings = if self.tied_embeddings { 1 } else { 2 } * self.vocabulary;
        (self.layers * layer + embeddings) * self.hidden
    }

    pub(crate) fn adapter_count(&self, rank: usize) -> usize {
        let sides = self.qkv_width() + self.heads.query_width() + 3 * self.intermediate;
        // Every module has one side as wide as the residual stream.
        self.layers * rank * (sides + self.lora_modules().len() * self.hidden)
    }
}

/// Refuses sizes that no model has.
fn checked_heads(file: &ConfigFile) -> Result<Heads> {
    let query = file.num_attention_heads;
    let key_value = file.num_key_value_heads.unwrap_or(query);
    let size = file.head_dim.unwrap_or(file.hidden_size.checked_div(query).unwrap_or(0));
    let sizes = [
        ("vocab_size", file.vocab_size, MAX_SIZE),
        ("hidden_size", file.hidden_size, MAX_SIZE),
        ("intermediate_size", file.intermediate_size, MAX_SIZE),
        ("num_hidden_layers", file.num_hidden_layers, MAX_LAYERS),
        ("num_attention_heads", query, MAX_LAYERS),
        ("num_key_value_heads", key_value, query),
        ("head_dim", size, MAX_LAYERS),
    ];
    for (name, value, max) in sizes {
        if !(1..=max).contains(&value) {
            return Err(Error::Model(format!("{name} is {value}, not from 1 to {max}")));
        }
    }
    if !query.is_multiple_of(key_value) || !size.is_multiple_of(2) {
        let rule = "num_key_value_heads must divide num_attention_heads, and head_dim be even";
        return Err(Error::Model(rule.to_owned()));
    }
    Ok(Heads { query, key_value, size })
}

impl Activation {
    fn of(file: &ConfigFile) -> Result<Self> {
        match file.hidden_activation.as_ref().unwrap_or(&file.hidden_act).as_str() {
            "silu" => Ok(Self::Silu),
            "gelu_pytorch_tanh" => Ok(Self::Gelu),
            other => Err(unsupported(&format!("the activation {other:?}"))),
        }
    }
}

impl Multipliers {
    fn of(family: &Family, file: &ConfigFile, heads: Heads) -> Result<Self> {
        let embedding = if family.scales_embeddings {
            (file.hidden_size as f32).sqrt()
        } else {
            file.embedding_multiplier.unwrap_or(1.0)
        };
        let query_scalar = file.query_pre_attn_scalar.unwrap_or(heads.size as f32);
        let attention = file.attention_multiplier.unwrap_or(query_scalar.sqrt().recip());
        let residual = file.residual_multiplier.unwrap_or(1.0);
        let logits = file.logits_scaling.unwrap_or(1.0).recip();
        if ![embedding, attention, residual, logits].iter().all(|it| it.is_finite()) {
            let rule = "logits_scaling, query_pre_attn_scalar and the multipliers must be positive";
            return Err(Error::Model(rule.to_owned()));
        }
        Ok(Self { embedding, attention, residual, logits })
    }
}
