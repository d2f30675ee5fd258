//! Every setting, as it stands in a config file. `docs/settings.md` lists the defaults.

mod checks;
mod layers;
mod retrieval;
mod sections;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use kr1_engine::{AdamW, Options, Sampling, Tuning};
pub(crate) use layers::{Layers, nested};
pub use retrieval::*;
pub use sections::*;
use serde::{Deserialize, Serialize};

use crate::data::ReadOptions;
use crate::method::Defaults;
use crate::model::exported_settings;
use crate::run::Run;
use crate::score::Scorer;
use crate::{Error, Method, Result, Style};

/// The version of configs and run folders that this release writes.
const FORMAT: u32 = 1;
/// What a variant may change. The rest belongs to the starting model, which all methods share.
const VARIANT_KEYS: [&str; 5] = ["method", "objective", "reward", "sampling", "train"];

/// All that decides a run or an evaluation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    pub format: u32,
    /// A Hugging Face name, a model folder or a run folder.
    pub model: String,
    /// Where `kr1 train` finds its rows.
    pub train_file: Option<PathBuf>,
    pub method: Method,
    /// What tables call the trained policy, if not its method's name.
    pub name: Option<String>,
    pub seed: u64,
    /// The share of wrong passages that you expect in use, for the verdict.
    pub wrong_share: Option<f64>,
    pub data: ReadOptions,
    pub retrieval: RetrievalSettings,
    pub prompt: PromptSettings,
    pub scoring: Scorer,
    pub reward: RewardSettings,
    pub sampling: SamplingSettings,
    pub objective: ObjectiveSettings,
    pub train: TrainSettings,
    pub validation: ValidationSettings,
    pub search: SearchSettings,
    pub warmup: WarmupSettings,
    pub tuning: TuningSettings,
    pub machine: MachineSettings,
    /// Methods of your own: each a name with the settings that it changes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) variants: BTreeMap<String, toml::Table>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            format: FORMAT,
            model: String::new(),
            train_file: None,
            method: Method::default(),
            name: None,
            seed: 0,
            wrong_share: None,
            data: ReadOptions::default(),
            retrieval: RetrievalSettings::default(),
            prompt: PromptSettings::default(),
            scoring: Scorer::default(),
            reward: RewardSettings::default(),
            sampling: SamplingSettings::default(),
            objective: ObjectiveSettings::default(),
            train: TrainSettings::default(),
            validation: ValidationSettings::default(),
            search: SearchSettings::default(),
            warmup: WarmupSettings::default(),
            tuning: TuningSettings::default(),
            machine: MachineSettings::default(),
            variants: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// The defaults for a model. A run folder brings the prompt and scoring that it was trained with.
    pub fn for_model(model: &str) -> Result<Self> {
        if let Some(exported) = exported_settings(model)? {
            return Ok(exported);
        }
        let mut settings = Self { model: model.to_owned(), ..Self::default() };
        if let Some(Run { settings: trained, .. }) = Run::named(model)? {
            settings.prompt = trained.prompt;
            settings.scoring = trained.scoring;
            settings.sampling.max_tokens = trained.sampling.max_tokens;
            settings.wrong_share = trained.wrong_share;
            settings.search = trained.search;
        }
        Ok(settings)
    }

    /// The defaults, changed by a TOML file.
    pub fn read(path: &Path) -> Result<Self> {
        Layers::default().with_file(path)?.over(&Self::default())
    }

    /// These settings under a method's name, or under one of the config's variants.
    pub fn with_method(&self, name: &str) -> Result<Self> {
        let Some(variant) = self.variants.get(name) else {
            let method = Method::from_str(name, false).map_err(|_| {
                let methods = Method::value_variants().iter().map(|method| method.name());
                let known: Vec<String> = methods.chain(self.variants.keys().cloned()).collect();
                Error::Input(layers::unknown("method", name, &known))
            })?;
            let settings = Self { method, name: None, ..self.clone() };
            return settings.check().map(|()| settings);
        };
        let origin = format!("the variant {name}");
        if let Some(key) = variant.keys().find(|key| !VARIANT_KEYS.contains(&key.as_str())) {
            let allowed = VARIANT_KEYS.join(", ");
            return Err(Error::Input(format!("{origin} sets {key}; it may set only {allowed}")));
        }
        let named = Self { name: Some(name.to_owned()), ..self.clone() };
        Layers::default().with(&origin, variant.clone()).over(&named)
    }

    /// What a run records: every default that depends on another setting is spelled out. A method's
    /// own stay unset, so that the config serves another method too.
    pub(crate) fn resolved(&self) -> Self {
        let mut all = self.clone();
        all.prompt.instruction = Some(self.prompt.instruction().to_owned());
        all.reward.format = Some(self.format_reward());
        all.sampling.max_tokens = Some(self.answer_tokens());
        all.train.learning_rate = Some(self.learning_rate());
        all.warmup.learning_rate = Some(self.warmup_learning_rate());
        all.variants.clear();
        all
    }

    pub(crate) fn system_name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.method.name())
    }

    fn method_defaults(&self) -> Defaults {
        self.method.defaults(self.reward.wrong_cost.is_some())
    }

    /// The objective's constants, with the method's own where none is given.
    pub(crate) fn objective(&self) -> ObjectiveSettings {
        let (given, own) = (self.objective, self.method_defaults());
        ObjectiveSettings {
            consistency: given.consistency.or(Some(own.consistency)),
            cases: given.cases.or(Some(own.cases)),
            // The mean over an answer's tokens would weigh the phrase less than a shorter answer.
            average: self.reward.wrong_cost.map_or(given.average, |_| Average::PerToken),
            ..given
        }
    }

    pub(crate) fn both_contexts(&self) -> bool {
        self.train.both_contexts.unwrap_or(self.method_defaults().both_contexts)
    }

    /// These settings under another instruction.
    pub(crate) fn instructed(&self, instruction: String) -> Self {
        let mut settings = self.clone();
        settings.prompt.instruction = Some(instruction);
        settings
    }

    /// These settings with a sentence after their instruction.
    pub(crate) fn also_instructed(&self, sentence: &str) -> Self {
        self.instructed(format!("{} {sentence}", self.prompt.instruction()).trim().to_owned())
    }

    fn reasons(&self) -> bool {
        self.prompt.style == Style::Reasoning
    }

    pub(crate) fn answer_tokens(&self) -> usize {
        self.sampling.max_tokens.unwrap_or(if self.reasons() { 512 } else { 16 })
    }

    pub(crate) fn format_reward(&self) -> f64 {
        self.reward.format.unwrap_or(f64::from(self.reasons()))
    }

    pub(crate) fn learning_rate(&self) -> f64 {
        self.train.learning_rate.unwrap_or(if self.tuning.full { 1e-5 } else { 4e-4 })
    }

    pub(crate) fn warmup_learning_rate(&self) -> f64 {
        self.warmup.learning_rate.unwrap_or(if self.tuning.full { 5e-5 } else { 5e-4 })
    }

    pub(crate) fn engine_options(&self, tuning: Tuning) -> Options {
        let mut options = Options::new(tuning);
        options.seed = self.seed;
        options.device = match self.machine.device {
            Device::Auto => kr1_engine::Device::Auto,
            Device::Cpu => kr1_engine::Device::Cpu,
            Device::Cuda => kr1_engine::Device::Cuda,
        };
        options.threads = self.machine.threads;
        options.activation_bytes =
            self.machine.activation_gib.map(|gib| (gib * f64::from(1 << 30)) as usize);
        options
    }

    /// How training samples, until it is given its stop tokens.
    pub(crate) fn engine_sampling(&self) -> Sampling {
        let mut sampling = Sampling::new(self.sampling.temperature as f32, self.answer_tokens());
        sampling.top_k = self.sampling.top_k;
        sampling.top_p = self.sampling.top_p as f32;
        sampling.will_learn = true;
        sampling
    }

    pub(crate) fn adamw(&self, learning_rate: f64) -> AdamW {
        let mut adamw = AdamW::new(learning_rate);
        adamw.betas = self.train.betas;
        adamw.weight_decay = self.train.weight_decay;
        adamw.max_gradient_norm = self.train.max_grad_norm;
        adamw
    }
}
