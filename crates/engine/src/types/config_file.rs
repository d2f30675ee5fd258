//! The `config.json` that Transformers writes, with its family's defaults filled in.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::family::{COMMON_KEYS, FAMILIES, Family};
use crate::{Error, Result};

/// A field is `None` when its family does not read it, or the file sets it to `null`.
#[derive(Deserialize)]
pub(super) struct ConfigFile {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub num_key_value_heads: Option<usize>,
    pub head_dim: Option<usize>,
    pub hidden_act: String,
    /// Gemma's name for `hidden_act`.
    pub hidden_activation: Option<String>,
    pub rms_norm_eps: f32,
    pub max_position_embeddings: usize,
    pub tie_word_embeddings: bool,
    pub attention_bias: Option<bool>,
    pub mlp_bias: Option<bool>,

    pub embedding_multiplier: Option<f32>,
    pub attention_multiplier: Option<f32>,
    pub query_pre_attn_scalar: Option<f32>,
    pub residual_multiplier: Option<f32>,
    pub logits_scaling: Option<f32>,

    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    layer_types: Option<Vec<LayerType>>,
    max_window_layers: Option<usize>,
    sliding_window_pattern: Option<usize>,

    pub rope_theta: f32,
    /// The base of the layers that have a window, where it differs.
    pub rope_local_base_freq: Option<f32>,
    /// Transformers 4's name for what Transformers 5 keeps in `rope_parameters`.
    pub rope_scaling: Option<RopeFile>,
    pub rope_parameters: Option<RopeFile>,
    pub partial_rotary_factor: Option<f64>,
    pub original_max_position_embeddings: Option<usize>,
    /// Despite its name, 1 for a layer that has RoPE and 0 for one that has none.
    no_rope_layers: Option<Vec<u8>>,
    no_rope_layer_interval: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LayerType {
    FullAttention,
    SlidingAttention,
}

#[derive(Clone, Default, Deserialize)]
pub(super) struct RopeFile {
    pub rope_type: Option<String>,
    pub r#type: Option<String>,
    pub rope_theta: Option<f32>,
    pub partial_rotary_factor: Option<f64>,
    pub factor: Option<f32>,
    pub original_max_position_embeddings: Option<usize>,
    pub attention_factor: Option<f32>,
    // Llama 3.
    pub low_freq_factor: Option<f32>,
    pub high_freq_factor: Option<f32>,
    // YaRN.
    pub beta_fast: Option<f64>,
    pub beta_slow: Option<f64>,
    pub mscale: Option<f32>,
    pub mscale_all_dim: Option<f32>,
    pub truncate: Option<bool>,
    /// Ministral 3 sharpens attention by this, past `original_max_position_embeddings`.
    pub llama_4_scaling_beta: Option<f32>,
    // LongRoPE.
    pub short_factor: Option<Vec<f32>>,
    pub long_factor: Option<Vec<f32>>,
    // Transformers 5 nests the settings where they differ by the type of layer.
    pub full_attention: Option<Box<RopeFile>>,
    pub sliding_attention: Option<Box<RopeFile>>,
}

/// Keys that ask, unless they are `null` or `false`, for an operation that the engine lacks.
const UNSUPPORTED_KEYS: [&str; 3] =
    ["attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention"];

impl ConfigFile {
    pub fn parse(given: &Map<String, Value>) -> Result<(&'static Family, Self)> {
        let family = family_of(given)?;
        let object =
            |text| serde_json::from_str::<Map<_, _>>(text).expect("a family's keys are JSON");
        let mut values = object(COMMON_KEYS);
        values.extend(object(family.keys));
        for (key, value) in &mut values {
            // Only for these two does `null` mean something else than the default.
            let is_nullable = ["sliding_window", "num_key_value_heads"].contains(&key.as_str());
            if let Some(own) = given.get(key).filter(|own| is_nullable || !own.is_null()) {
                value.clone_from(own);
            }
        }
        values.retain(|_, value| !value.is_null());
        for key in UNSUPPORTED_KEYS {
            if values.get(key).is_some_and(|value| value != false) {
                return Err(unsupported(key));
            }
        }
        Ok((family, Self::deserialize(Value::Object(values)).map_err(malformed)?))
    }

    pub fn has_rope(&self, layer: usize) -> Result<bool> {
        match (&self.no_rope_layers, self.no_rope_layer_interval) {
            (Some(layers), _) => Ok(entry_for(layer, layers, "no_rope_layers")? != 0),
            (None, Some(interval)) => Ok(!(layer + 1).is_multiple_of(interval)),
            (None, None) => Ok(true),
        }
    }

    /// How many of the latest tokens a layer attends to, where it does not attend to all.
    pub fn window(&self, layer: usize) -> Result<Option<usize>> {
        let slides = if let Some(types) = &self.layer_types {
            entry_for(layer, types, "layer_types")? == LayerType::SlidingAttention
        } else if let Some(first) = self.max_window_layers {
            layer >= first
        } else if let Some(period) = self.sliding_window_pattern {
            !(layer + 1).is_multiple_of(period)
        } else if self.no_rope_layer_interval.is_some() {
            !self.has_rope(layer)?
        } else {
            true
        };
        match self.sliding_window.filter(|_| slides && self.use_sliding_window != Some(false)) {
            Some(0) => Err(Error::Model("sliding_window is 0".to_owned())),
            window => Ok(window),
        }
    }
}

pub(super) fn malformed(cause: serde_json::Error) -> Error {
    Error::Model(cause.to_string())
}

/// If a model also reads images, the `config.json` that its text part would have alone.
pub(super) fn text_part(whole: &Map<String, Value>) -> Option<Map<String, Value>> {
    let (family, vision) = FAMILIES.iter().find_map(|family| {
        let vision = family.with_vision.as_ref()?;
        (*whole.get("model_type")? == vision.model_type).then_some((family, vision))
    })?;
    let mut text = whole.get("text_config")?.as_object()?.clone();
    if *text.entry("model_type").or_insert(family.model_type.into()) != family.model_type {
        return None;
    }
    text.insert("architectures".to_owned(), vec![vision.text_architecture].into());
    for key in ["tie_word_embeddings", "quantization_config", "bos_token_id", "eos_token_id"] {
        let Some(outer) = whole.get(key).filter(|it| !it.is_null()) else { continue };
        // Either side may have saved a default of `true`. Wrongly untied, a model fails to load;
        // wrongly tied, it would answer nonsense.
        if text.get(key).is_none_or(|own| own != false) {
            text.insert(key.to_owned(), outer.clone());
        }
    }
    Some(text)
}

fn entry_for<T: Copy>(layer: usize, list: &[T], key: &str) -> Result<T> {
    let missing = || Error::Model(format!("{key} has fewer entries than the model has layers"));
    list.get(layer).copied().ok_or_else(missing)
}

fn family_of(given: &Map<String, Value>) -> Result<&'static Family> {
    let model_type = given.get("model_type").and_then(Value::as_str).unwrap_or_default();
    let Some(family) = FAMILIES.iter().find(|family| family.model_type == model_type) else {
        let known: Vec<_> =
            FAMILIES.iter().map(|it| format!("{} ({})", it.name, it.model_type)).collect();
        return Err(Error::Model(format!(
            "the model type {model_type:?} is not supported; these are: {}",
            known.join(", ")
        )));
    };
    if given.get("quantization_config").is_some_and(|it| !it.is_null()) {
        return Err(Error::Model(
            "a quantized model is not supported; choose its unquantized original, which the \
             precision int8 holds in 8 bits"
                .to_owned(),
        ));
    }
    Ok(family)
}

pub(super) fn unsupported(what: &str) -> Error {
    Error::Model(format!(
        "{what} is not supported; choose another model, or give this one its original config.json"
    ))
}
