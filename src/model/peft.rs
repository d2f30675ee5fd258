//! A LoRA adapter in PEFT's format: what we accept of its config, what we write, and what its
//! matrices add to a model's weights.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use kr1_engine::{
    Config, Dtype, Entry, TensorFiles, WEIGHTS_FILE, WEIGHTS_INDEX_FILE, write_tensors,
};
use rand::RngExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::download;
use super::folder::check_links;
pub(crate) use super::folder::{ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE};
use crate::config::TuningSettings;
use crate::util::files::{self, Digest};
use crate::util::random;
use crate::{Error, Result};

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
        check_links(folder)?;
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
    /// PEFT, or else beside the adapter. One that was exported on this machine finds its own.
    pub fn base_model(&self) -> Result<String> {
        let name = self.config.base_model_name_or_path.as_deref().filter(|it| !it.is_empty());
        let name = name.ok_or_else(|| self.fault("it has no base_model_name_or_path"))?;
        let recorded = base_record(&self.folder, name).and_then(|it| fs::read_to_string(it).ok());
        let usual = [PathBuf::from(name), self.folder.join("..").join(name)];
        let places = recorded.map(PathBuf::from).into_iter().chain(usual);
        let folder = places.filter_map(|it| it.canonicalize().ok()).find(|it| it.is_dir());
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

/// The name by which the adapter in `adapter` knows a base model that is a local folder. An export
/// is made to be shared, so it holds only the folder's name, and the path stays on this machine.
pub(crate) fn name_local_base(adapter: &Path, base: &Path) -> String {
    let name = base.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if let Some(record) = base_record(adapter, &name) {
        // Without the record, the base model is looked for by its name.
        let _ = files::write_text(&record, &base.to_string_lossy());
    }
    name
}

/// The file that holds the path of an exported adapter's base model.
fn base_record(adapter: &Path, name: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return None;
    }
    let weights = Digest::of(&adapter.join(ADAPTER_WEIGHTS_FILE)).ok()?;
    Some(download::home().join("kr1-base-models").join(files::fingerprint(&(name, weights))))
}

/// The config of an adapter that we trained, with only the keys that old releases of PEFT know.
pub(crate) fn adapter_config(base_model: &str, config: &Config, tuning: TuningSettings) -> Value {
    let TuningSettings { rank, alpha, .. } = tuning;
    let modules = config.lora_modules();
    // The part that reads images has modules of the same names.
    let targets = match config.text_part() {
        Some(_) => json!(format!(r".*language_model\..*\.({})", modules.join("|"))),
        None => json!(modules),
    };
    json!({
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base_model,
        "r": rank,
        "lora_alpha": if alpha.fract() == 0.0 { json!(alpha as u64) } else { json!(alpha) },
        "lora_dropout": 0.0,
        "target_modules": targets,
        "bias": "none",
        "inference_mode": true,
    })
}

/// PEFT's name for one of our adapter's tensors, which differs if the model also reads images.
pub(crate) fn tensor_name(ours: &str, config: &Config) -> String {
    match config.text_part() {
        Some(_) => ours.replacen(".layers.", ".language_model.layers.", 1),
        None => ours.to_owned(),
    }
}

/// Adds `alpha / rank · B A` to some of the weights.
pub(crate) struct Lora {
    pub tensors: TensorFiles,
    rank: usize,
    alpha: f64,
    /// Every weight of the base model that could have an adapter.
    projections: Vec<Entry>,
}

/// PEFT's names for a weight's `A` and `B`.
fn matrix_names(weight: &str) -> [String; 2] {
    let module = weight.trim_end_matches(".weight");
    ["A", "B"].map(|side| format!("base_model.model.{module}.lora_{side}.weight"))
}

fn is_projection(weight: &Entry, modules: &[&str]) -> bool {
    let module = weight.name.strip_suffix(".weight").and_then(|it| it.rsplit('.').next());
    weight.shape.len() == 2 && module.is_some_and(|it| modules.contains(&it))
}

impl Lora {
    /// Refuses a file with any tensor that would go unused.
    pub fn open(
        file: &Path,
        tuning: TuningSettings,
        base: &TensorFiles,
        config: &Config,
    ) -> Result<Self> {
        let (TuningSettings { rank, alpha, .. }, modules) = (tuning, config.lora_modules());
        let tensors = TensorFiles::of_file(file)?;
        let projections: Vec<_> =
            base.entries().into_iter().filter(|it| is_projection(it, &modules)).collect();
        let known: HashSet<_> = projections.iter().flat_map(|it| matrix_names(&it.name)).collect();
        let entries = tensors.entries();
        if entries.is_empty() {
            return Err(Error::reading(file)("it holds no tensors"));
        }
        if let Some(unused) = entries.iter().find(|it| !known.contains(&it.name)) {
            let modules = modules.join(", ");
            let rule = format!(
                "is not the lora_A or lora_B of one of the base model's {modules}; if that is the \
                 right base model, merge the adapter into it with PEFT's merge_and_unload"
            );
            return Err(tensors.fault(&unused.name, &rule).into());
        }
        Ok(Self { tensors, rank, alpha, projections })
    }

    /// The modules that it changes, such as `model.layers.0.mlp.up_proj`.
    pub(super) fn modules(&self) -> impl Iterator<Item = &str> {
        let weights = self.projections.iter().map(|it| it.name.as_str());
        weights.filter(|it| self.adapts(it)).map(|it| it.trim_end_matches(".weight"))
    }

    fn adapts(&self, weight: &str) -> bool {
        matrix_names(weight).iter().any(|name| self.tensors.holds(name))
    }

    /// `A` as `[rank, inputs]` and `B` as `[outputs, rank]`, unless the weight has no adapter.
    fn matrices(&self, weight: &str, shape: &[usize]) -> kr1_engine::Result<Option<[Vec<f32>; 2]>> {
        let (&[outputs, inputs], true) = (shape, self.adapts(weight)) else { return Ok(None) };
        let [a, b] = matrix_names(weight);
        let a = self.tensors.values(&a, &[self.rank, inputs])?;
        Ok(Some([a, self.tensors.values(&b, &[outputs, self.rank])?]))
    }

    /// One of the base model's tensors, with the adapter added in f32.
    pub fn merged(
        &self,
        base: &TensorFiles,
        Entry { name, shape }: &Entry,
    ) -> kr1_engine::Result<Vec<f32>> {
        let mut weight = base.values(name, shape)?;
        let Some([a, b]) = self.matrices(name, shape)? else { return Ok(weight) };
        let (scale, inputs) = ((self.alpha / self.rank as f64) as f32, shape[1].max(1));
        for (row, b_row) in weight.chunks_mut(inputs).zip(b.chunks(self.rank)) {
            for (a_row, b) in a.chunks(inputs).zip(b_row) {
                let factor = scale * b;
                row.iter_mut().zip(a_row).for_each(|(value, a)| *value += factor * a);
            }
        }
        Ok(weight)
    }

    /// Writes the same function as an adapter on every projection, of a rank that is no lower.
    /// What is new starts as a fresh adapter does, `A` random and `B` zero, and so can learn.
    pub(super) fn write_widened(
        &self,
        path: &Path,
        rank: usize,
        alpha: f32,
        seed: u64,
    ) -> kr1_engine::Result<()> {
        let rescale = (self.alpha as f32 / self.rank as f32) / (alpha / rank as f32);
        let mut rng = random::keyed("widened adapter", &[seed]);
        let (mut entries, mut values) = (Vec::new(), Vec::new());
        for Entry { name: weight, shape } in &self.projections {
            let (outputs, inputs) = (shape[0], shape[1]);
            let bound = (inputs as f32).sqrt().recip();
            let (mut a, mut b) = (Vec::new(), vec![0.0; outputs * rank]);
            if let Some([old_a, old_b]) = self.matrices(weight, shape)? {
                a = old_a;
                for (row, old_row) in b.chunks_mut(rank).zip(old_b.chunks(self.rank)) {
                    row.iter_mut().zip(old_row).for_each(|(new, old)| *new = rescale * old);
                }
            }
            a.resize_with(rank * inputs, || rng.random_range(-bound..bound));
            let shapes = [vec![rank, inputs], vec![outputs, rank]];
            entries.extend(
                matrix_names(weight)
                    .into_iter()
                    .zip(shapes)
                    .map(|(name, shape)| Entry { name, shape }),
            );
            values.extend([a, b]);
        }
        let mut values = values.into_iter();
        write_tensors(path, &entries, Dtype::F32, |_| {
            Ok(values.next().expect("each entry has its values"))
        })
    }
}
