//! PEFT's folder for a LoRA adapter: what we accept of it, and what we write.

use std::path::{Path, PathBuf};

use kr1_engine::{Config, TensorFiles, WEIGHTS_FILE, WEIGHTS_INDEX_FILE};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::lora::Lora;
use super::{Pin, hub};
use crate::config::TuningSettings;
use crate::util::files;
use crate::{Error, Result};

pub(crate) const ADAPTER_CONFIG_FILE: &str = "adapter_config.json";
pub(crate) const ADAPTER_WEIGHTS_FILE: &str = "adapter_model.safetensors";
const MAX_RANK: usize = 1024;

#[derive(Deserialize)]
struct ConfigFile {
    base_model_name_or_path: Option<String>,
    /// Of the base model.
    revision: Option<String>,
    r: usize,
    lora_alpha: f64,
    use_rslora: Option<bool>,
    #[serde(default)]
    target_modules: Value,
    #[serde(default)]
    exclude_modules: Value,
    #[serde(default)]
    layers_to_transform: Value,
}

/// Whether an option leaves the adapter plain LoRA. PEFT gains variants with every release, so
/// an option that is not known here must be switched off.
fn is_plain(key: &str, value: &Value) -> bool {
    match key {
        "peft_type" => value == "LORA",
        "task_type" => value.is_null() || value == "CAUSAL_LM",
        // The others, such as PiSSA, also change the base model's weights.
        "init_lora_weights" => {
            !value.is_string() || ["gaussian", "orthogonal", "eva"].iter().any(|it| value == it)
        }
        // Those that `ConfigFile` reads.
        "base_model_name_or_path" | "revision" | "r" | "lora_alpha" | "use_rslora" => true,
        "target_modules" | "exclude_modules" | "layers_to_transform" => true,
        // Those that change no logit on their own.
        "auto_mapping" | "peft_version" | "inference_mode" | "runtime_config" => true,
        "lora_dropout" | "layers_pattern" | "fan_in_fan_out" | "ensure_weight_tying" => true,
        "megatron_core" | "qalora_group_size" | "eva_config" => true,
        _ => [json!(null), json!(false), json!("none"), json!([]), json!({})].contains(value),
    }
}

pub(super) struct Adapter {
    pub folder: PathBuf,
    config: ConfigFile,
}

impl Adapter {
    pub fn in_folder(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(ADAPTER_CONFIG_FILE);
        if !path.is_file() {
            return Ok(None);
        }
        super::source::check_links(folder)?;
        let options: Map<String, Value> = files::read_json(&path)?;
        if let Some((key, value)) = options.iter().find(|(key, value)| !is_plain(key, value)) {
            return Err(Error::Input(format!(
                "{} sets {key:?} to {value}, and only plain LoRA and rsLoRA are supported; merge the \
                 adapter into its base model with PEFT's merge_and_unload, and give that folder",
                path.display()
            )));
        }
        let config =
            ConfigFile::deserialize(Value::Object(options)).map_err(Error::reading(&path))?;
        if !(1..=MAX_RANK).contains(&config.r) || config.lora_alpha <= 0.0 {
            let rule = format!("r must be from 1 to {MAX_RANK}, and lora_alpha above 0");
            return Err(Error::reading(&path)(rule));
        }
        if [WEIGHTS_FILE, WEIGHTS_INDEX_FILE].iter().any(|name| folder.join(name).exists()) {
            return Err(Error::reading(folder)(
                "it holds both an adapter and a whole model, which may or may not include the \
                 adapter; give each a folder of its own",
            ));
        }
        if !folder.join(ADAPTER_WEIGHTS_FILE).exists() {
            return Err(Error::reading(folder)(format!(
                "it has no {ADAPTER_WEIGHTS_FILE}; save the adapter with safe_serialization=True"
            )));
        }
        Ok(Some(Self { folder: folder.to_owned(), config }))
    }

    /// A Hugging Face name or a folder. A relative path starts from the working directory, as in
    /// PEFT, or else beside the adapter.
    pub fn base_model(&self) -> Result<String> {
        let name = self.config.base_model_name_or_path.as_deref().filter(|it| !it.is_empty());
        let name = name.ok_or_else(|| self.fault("it has no base_model_name_or_path"))?;
        let places = [PathBuf::from(name), self.folder.join("..").join(name)];
        let folder = places.iter().filter_map(|it| it.canonicalize().ok()).find(|it| it.is_dir());
        Ok(match (folder, &self.config.revision) {
            (Some(folder), _) => folder.to_string_lossy().into_owned(),
            (None, Some(revision)) => format!("{name}@{revision}"),
            (None, None) => name.to_owned(),
        })
    }

    /// rsLoRA scales by `alpha / √rank`, which is plain LoRA with a larger alpha.
    pub fn tuning(&self) -> TuningSettings {
        let ConfigFile { r: rank, lora_alpha, use_rslora, .. } = self.config;
        let boost = if use_rslora == Some(true) { (rank as f64).sqrt() } else { 1.0 };
        TuningSettings { full: false, rank, alpha: lora_alpha * boost }
    }

    pub fn lora(&self, base: &TensorFiles, config: &Config) -> Result<Lora> {
        let lora =
            Lora::open(&self.folder.join(ADAPTER_WEIGHTS_FILE), self.tuning(), base, config)?;
        if let Some(module) = lora.modules().find(|it| self.leaves_out(it)) {
            return Err(self.fault(&format!("it leaves out {module}, which has weights")));
        }
        Ok(lora)
    }

    /// Whether the config's lists tell PEFT to skip a module. Patterns are taken on trust.
    fn leaves_out(&self, module: &str) -> bool {
        let lists = |names: &Value| {
            let mut names = names.as_array()?.iter().filter_map(Value::as_str);
            Some(names.any(|name| module == name || module.ends_with(&format!(".{name}"))))
        };
        let layer = json!(module.split('.').find_map(|part| part.parse::<u64>().ok()));
        let in_layers = match &self.config.layers_to_transform {
            Value::Array(layers) => layers.is_empty() || layers.contains(&layer),
            one => one.is_null() || *one == layer,
        };
        lists(&self.config.target_modules) == Some(false)
            || lists(&self.config.exclude_modules) == Some(true)
            || !in_layers
    }

    pub fn fault(&self, what: &str) -> Error {
        Error::Input(format!("{}: {what}", self.folder.join(ADAPTER_CONFIG_FILE).display()))
    }
}

/// The rank and alpha with which training continues the adapter that `model` names, if any.
pub(crate) fn adapter_tuning(model: &str, pin: &Pin) -> Result<Option<TuningSettings>> {
    let Some(folder) = hub::preview(&pin.apply_to(model))? else { return Ok(None) };
    Ok(Adapter::in_folder(&folder)?.map(|adapter| adapter.tuning()))
}

/// The config of an adapter that we trained, with only the keys that old releases of PEFT know.
pub(crate) fn adapter_config(base_model: &str, config: &Config, tuning: TuningSettings) -> Value {
    let TuningSettings { rank, alpha, .. } = tuning;
    json!({
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base_model,
        "r": rank,
        "lora_alpha": if alpha.fract() == 0.0 { json!(alpha as u64) } else { json!(alpha) },
        "lora_dropout": 0.0,
        "target_modules": config.lora_modules(),
        "bias": "none",
        "inference_mode": true,
    })
}
