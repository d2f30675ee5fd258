//! Every setting, as it stands in a config file. `docs/settings.md` lists the defaults.

mod checks;
mod layers;
pub(crate) mod method;
mod presets;
mod sections;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::ValueEnum;
pub(crate) use layers::{Layers, nested};
pub(crate) use presets::Preset;
pub use sections::*;
use serde::{Deserialize, Serialize};

pub use crate::config::method::{Baseline, CaseWeights, Gain, Shaping, Transfer};
use crate::config::method::{Cue, Learning, Method, Recipe, RolloutKind};
use crate::data::ReadOptions;
use crate::grade::{Grader, Scorer, Style};
use crate::{Error, Result};

/// The version of configs and run folders that this release writes.
pub(crate) const FORMAT: u32 = 2;
/// Enough for a sentence to reach its answer, which is all that a reward looks at.
const NATURAL_TRAINING_TOKENS: usize = 24;
/// Most supervised examples teach following a passage. With no floor they can outweigh the transfer
/// term from the start, and a run then never learns to overrule one.
const BALANCED_FLOOR: f64 = 0.25;
/// Test rows are made to be half wrong, and passages in use are not. At this share, an answer lost
/// from a correct passage costs three that are kept beside wrong ones.
const USUAL_WRONG_SHARE: f64 = 0.25;
const ORDINARY_REPLY_TOKENS: usize = 512;
/// What a variant may change. The rest belongs to the starting model, which all methods share.
const VARIANT_KEYS: [&str; 6] = ["distill", "method", "objective", "reward", "sampling", "train"];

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
    /// The share of wrong passages that you expect in use, for verdicts, guards and checkpoints.
    pub wrong_share: Option<f64>,
    pub data: ReadOptions,
    pub retrieval: RetrievalSettings,
    pub prompt: PromptSettings,
    pub scoring: Scorer,
    pub reward: RewardSettings,
    pub sampling: SamplingSettings,
    pub objective: ObjectiveSettings,
    pub train: TrainSettings,
    pub distill: DistillSettings,
    pub validation: ValidationSettings,
    pub eval: EvalSettings,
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
            distill: DistillSettings::default(),
            validation: ValidationSettings::default(),
            eval: EvalSettings::default(),
            search: SearchSettings::default(),
            warmup: WarmupSettings::default(),
            tuning: TuningSettings::default(),
            machine: MachineSettings::default(),
            variants: BTreeMap::new(),
        }
    }
}

impl Settings {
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
        all.scoring = self.grader().scorer;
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

    /// The method's recipe.
    pub(crate) fn recipe(&self) -> Recipe {
        self.method.recipe()
    }

    pub(crate) fn grader(&self) -> Grader {
        let grader = Grader { style: self.prompt.style, scorer: self.scoring };
        // A natural reply is a sentence, and would never equal its answer.
        if grader.style == Style::Natural && self.eval.read_sentences {
            grader.for_sentences()
        } else {
            grader
        }
    }

    /// The objective's constants, with the method's own where none is given.
    pub(crate) fn objective(&self) -> ObjectiveSettings {
        let (given, recipe) = (self.objective, self.recipe());
        // Uneven weights would change the cost that the user put on a wrong answer.
        let cases =
            if self.reward.wrong_cost.is_some() { CaseWeights::default() } else { recipe.cases };
        ObjectiveSettings {
            consistency: given.consistency.or(Some(recipe.consistency)),
            cases: given.cases.or(Some(cases)),
            floor: given.floor.or(self.balances_rows().then_some(BALANCED_FLOOR)),
            // A method without the term has no answers to transfer.
            transfer: recipe.transfer.map(|own| given.transfer.unwrap_or(own)),
            // A mean over each answer's tokens would weigh "I don't know" less than a shorter answer.
            average: self.reward.wrong_cost.map_or(given.average, |_| Average::PerToken),
            ..given
        }
    }

    /// What a guard or a checkpoint is chosen for.
    pub(crate) fn expected_wrong_share(&self) -> f64 {
        self.wrong_share.unwrap_or(USUAL_WRONG_SHARE)
    }

    pub(crate) fn both_contexts(&self) -> bool {
        self.train.both_contexts.unwrap_or(self.recipe().both_contexts)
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

    /// These settings, with the instruction that a way to roll out needs.
    pub(crate) fn instructed_for(&self, rollout: RolloutKind) -> Self {
        match rollout.instruction() {
            Some(sentence) => self.also_instructed(sentence),
            None => self.clone(),
        }
    }

    fn reasons(&self) -> bool {
        self.prompt.style == Style::Reasoning
    }

    pub(crate) fn answer_tokens(&self) -> usize {
        self.sampling.max_tokens.unwrap_or(self.prompt.style.usual_tokens())
    }

    /// The longest reply to a person, who reads more than the answer.
    pub(crate) fn reply_tokens(&self) -> usize {
        self.sampling.max_tokens.unwrap_or(ORDINARY_REPLY_TOKENS)
    }

    /// These settings as training uses them.
    pub(crate) fn for_training(mut self) -> Self {
        if self.prompt.style == Style::Natural {
            self.sampling.max_tokens.get_or_insert(NATURAL_TRAINING_TOKENS);
        }
        self
    }

    /// These settings for a model that writes questions, of which no verdict is given.
    pub(crate) fn for_writer(&self, model: String) -> Self {
        let mut settings = Self { model, ..self.clone() };
        if self.machine.precision == Precision::Auto {
            settings.machine.precision = Precision::Fastest;
        }
        settings
    }

    /// These settings as the model is used after training. A natural reply was cut short in
    /// training only to save time.
    pub(crate) fn after_training(&self) -> Self {
        let mut settings = self.clone();
        if self.prompt.style == Style::Natural {
            settings.sampling.max_tokens = None;
        }
        settings
    }

    /// Whether `train.balance` is in force. `self-distill` has nothing else to learn from.
    pub(crate) fn balances_rows(&self) -> bool {
        let recipe = self.recipe();
        let is_possible =
            self.prompt.style == Style::Natural && recipe.deployed_cue() == Cue::Contextual;
        recipe.learning == Learning::OwnReplies || (self.train.balance && is_possible)
    }

    /// Whether training teaches the model to follow trusted passages.
    pub(crate) fn teaches_trust(&self) -> bool {
        self.balances_rows() && self.distill.updates > 0.0
    }

    pub(crate) fn teaches_declining(&self) -> bool {
        self.balances_rows() && self.distill.declining > 0.0
    }

    pub(crate) fn format_reward(&self) -> f64 {
        self.reward.format.unwrap_or(f64::from(self.reasons()))
    }

    pub(crate) fn learning_rate(&self) -> f64 {
        let for_lora = if self.prompt.style == Style::Natural { 7e-4 } else { 4e-4 };
        self.train.learning_rate.unwrap_or(if self.tuning.full { 1e-5 } else { for_lora })
    }

    pub(crate) fn warmup_learning_rate(&self) -> f64 {
        self.warmup.learning_rate.unwrap_or(if self.tuning.full { 5e-5 } else { 5e-4 })
    }
}
