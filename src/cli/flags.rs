//! The flags that several commands share, each a change to the settings.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::ValueEnum;
use serde::Serialize;

use crate::config::{
    Device, Layers, Precision, Preset, Ranking, RetrievalSettings, Settings, nested,
};
use crate::data::{Column, ContextChoice, ReadOptions};
use crate::grade::{Matching, Style};
use crate::{Error, Result};

/// A flag's key in the config, and its value if the flag was given.
pub(super) type Flag = (&'static str, Option<toml::Value>);

pub(super) fn flag<T: Serialize>(key: &'static str, value: &Option<T>) -> Flag {
    (key, value.as_ref().and_then(|value| toml::Value::try_from(value).ok()))
}

pub(super) fn layers<'a>(flags: impl IntoIterator<Item = &'a Flag>) -> Layers {
    flags.into_iter().fold(Layers::default(), |layers, (key, value)| match value {
        Some(value) => layers.with("a flag", nested(key, value.clone())),
        None => layers,
    })
}

/// For the commands that take no config.
pub(super) fn retrieval_settings(flags: &[Flag]) -> Result<RetrievalSettings> {
    Ok(layers(flags).over(&Settings::default())?.retrieval)
}

#[derive(clap::Args, Debug)]
pub(super) struct ModelArgs {
    /// A Hugging Face name (with any @REVISION), a model folder or a run folder
    #[arg(long)]
    model: Option<String>,
    /// Settings in TOML, which flags override
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Any setting, as in objective.kl_weight=0.04. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<toml::Table>,
    #[command(flatten)]
    machine: MachineArgs,
    /// Set where the model is a server's, whose name must not reach the hub in search of defaults.
    #[arg(skip)]
    pub skips_hub: bool,
    /// Set where a run is resumed, which has its own defaults and does not ask the hub either.
    #[arg(skip)]
    pub resumes: bool,
}

#[derive(clap::Args, Debug)]
pub(super) struct MachineArgs {
    /// Where the model runs [default: auto]
    #[arg(long, help_heading = "Machine")]
    device: Option<Device>,
    /// How frozen weights are held and multiplied [default: auto]
    #[arg(long, help_heading = "Machine")]
    precision: Option<Precision>,
    /// Threads on the CPU [default: one per core]
    #[arg(long, value_name = "N", help_heading = "Machine")]
    threads: Option<u32>,
    /// Memory for activations; less means smaller micro-batches [default: up to half of what is
    /// free; on a GPU, all]
    #[arg(long, value_name = "GIB", help_heading = "Machine")]
    activation_gib: Option<f64>,
}

impl MachineArgs {
    pub fn flags(&self) -> Vec<Flag> {
        vec![
            flag("machine.device", &self.device),
            flag("machine.precision", &self.precision),
            flag("machine.threads", &self.threads),
            flag("machine.activation_gib", &self.activation_gib),
        ]
    }
}

/// The value is TOML where it reads as TOML, and otherwise plain text.
fn assignment(text: &str) -> std::result::Result<toml::Table, &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok(nested(key.trim(), value.parse().unwrap_or_else(|_| value.into())))
}

impl ModelArgs {
    /// The defaults, which `config` changes for a command or a preset, then the config file, then
    /// `method`'s own settings, then the flags.
    pub fn settings(
        &self,
        mut config: Layers,
        method: Option<&str>,
        flags: &[Flag],
    ) -> Result<Settings> {
        if let Some(path) = &self.config {
            config = config.with_file(path)?;
        }
        let own = [vec![flag("model", &self.model)], self.machine.flags()].concat();
        let flags = layers(own.iter().chain(flags));
        let flags =
            self.set.iter().fold(flags, |layers, table| layers.with("--set", table.clone()));
        let resolve = |base: &Settings| {
            let configured = config.over(base)?;
            flags.over(&method.map_or(Ok(configured.clone()), |name| configured.with_method(name))?)
        };
        // Twice, because a run folder brings defaults of its own and any layer may name it.
        let model = resolve(&Settings::default())?.model;
        let is_offline = self.skips_hub || self.resumes;
        let defaults = if is_offline { Settings::for_folder } else { Settings::for_model };
        let mut defaults = defaults(&model)?;
        // A served model knows the mark of trust only if its export's folder or config says so.
        if self.skips_hub && !std::path::Path::new(&model).is_dir() {
            defaults.prompt.forget_default_trust_turn();
        }
        defaults.changed(resolve)
    }
}

#[derive(clap::Args, Debug)]
pub(super) struct ScoringArgs {
    /// How a reply is compared with the true answers [default: contains]
    #[arg(long, help_heading = "Scoring")]
    pub matching: Option<Matching>,
    /// Also count an answer as right when its F1 reaches this, in rewards and metrics alike
    #[arg(long, value_name = "F1", help_heading = "Scoring")]
    pub f1_threshold: Option<f64>,
}

impl ScoringArgs {
    pub fn flags(&self) -> [Flag; 3] {
        [
            flag("scoring.matching", &self.matching),
            flag("eval.read_sentences", &self.matching.map(|_| false)),
            flag("scoring.f1_threshold", &self.f1_threshold),
        ]
    }
}

#[derive(clap::Args, Debug)]
pub(super) struct RetrievalArgs {
    /// Retrieve passages from this folder of `kr1 index`, or from this retrieval server
    #[arg(long, value_name = "DIR_OR_URL", help_heading = "Retrieval")]
    index: Option<String>,
    /// Passages for each question [default: 5]
    #[arg(long, value_name = "K", help_heading = "Retrieval")]
    top: Option<u32>,
    /// How passages are ranked [default: as the index was built]
    #[arg(long, help_heading = "Retrieval")]
    retriever: Option<Ranking>,
    /// How long a retrieval server may take over one request [default: 60]
    #[arg(long, value_name = "SECONDS", help_heading = "Retrieval")]
    index_timeout: Option<f64>,
}

impl RetrievalArgs {
    pub fn flags(&self) -> Vec<Flag> {
        vec![
            flag("retrieval.index", &self.index),
            flag("retrieval.top", &self.top),
            flag("retrieval.retriever", &self.retriever),
            flag("retrieval.timeout_seconds", &self.index_timeout),
        ]
    }

    /// Refuses flags that would do nothing under the settings that came of them.
    pub fn check(&self, settings: &RetrievalSettings) -> Result<()> {
        let has_index = settings.index.is_some() || settings.wrong_index.is_some();
        if !has_index && (self.top.is_some() || self.retriever.is_some()) {
            let problem = "--top and --retriever need --index; \
                           --top-passages keeps the best of a row's own passages";
            return Err(Error::Input(problem.to_owned()));
        }
        Ok(())
    }
}

#[derive(clap::Args, Debug)]
pub(super) struct WrongIndexArgs {
    /// Take wrong contexts from this index of outdated documents. Only the rows to which it gives
    /// another answer are kept
    #[arg(long, value_name = "DIR_OR_URL", help_heading = "Retrieval")]
    wrong_index: Option<String>,
}

impl WrongIndexArgs {
    pub fn flag(&self) -> Flag {
        flag("retrieval.wrong_index", &self.wrong_index)
    }
}

/// For the commands that put a user's rows to a model.
#[derive(clap::Args, Debug)]
pub(super) struct TaskArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// How the model is asked to answer [default: natural]
    #[arg(long)]
    style: Option<Style>,
    /// The share of wrong passages that you expect in use. Guards and checkpoints are chosen for 0.25 without it
    #[arg(long, value_name = "SHARE")]
    wrong_share: Option<f64>,
    #[command(flatten)]
    scoring: ScoringArgs,
    #[command(flatten)]
    read: ReadArgs,
    #[command(flatten)]
    retrieval: RetrievalArgs,
    #[command(flatten)]
    wrong_index: WrongIndexArgs,
}

impl TaskArgs {
    /// The config to use where none was given.
    pub fn default_config(&mut self, path: PathBuf) {
        self.model.config.get_or_insert(path);
    }

    pub fn settings(
        &self,
        defaults: Layers,
        method: Option<&str>,
        flags: &[Flag],
    ) -> Result<Settings> {
        let own = [
            flag("prompt.style", &self.style),
            flag("wrong_share", &self.wrong_share),
            self.wrong_index.flag(),
        ];
        let flags = [&own[..], &self.scoring.flags(), &self.retrieval.flags(), flags].concat();
        let mut settings = self.model.settings(defaults, method, &flags)?;
        self.read.apply(&mut settings.data);
        self.retrieval.check(&settings.retrieval)?;
        settings.anchor_indexes();
        Ok(settings)
    }
}

#[derive(clap::Args, Debug)]
pub(super) struct TrainingArgs {
    /// Built-in settings, which --config and flags override [default: none]
    #[arg(long, help_heading = "Training")]
    pub preset: Option<Preset>,
    /// Steps to train for [default: 80; 60 in the other styles, and 160 in the demo]
    #[arg(long, value_name = "N", help_heading = "Training")]
    steps: Option<u32>,
    /// Decides the order of the rows and every sample [default: 0]
    #[arg(long, value_name = "S", help_heading = "Training")]
    seed: Option<u32>,
    /// The rate at the start [default: 7e-4 for LoRA, 1e-5 for all weights]
    #[arg(long, value_name = "RATE", help_heading = "Training")]
    learning_rate: Option<f64>,
    /// Train all weights instead of a LoRA adapter
    #[arg(long, help_heading = "Training")]
    full: bool,
    /// Steps between checkpoints [default: 10]
    #[arg(long, value_name = "N", help_heading = "Training")]
    save_every: Option<u32>,
}

impl TrainingArgs {
    /// The command's own defaults, and any preset over them.
    pub fn defaults(&self, own: &[Flag]) -> Layers {
        match self.preset {
            Some(preset) => layers(own).with_preset(preset),
            None => layers(own),
        }
    }

    pub fn flags(&self) -> Vec<Flag> {
        vec![
            flag("train.steps", &self.steps),
            flag("seed", &self.seed),
            flag("train.learning_rate", &self.learning_rate),
            flag("tuning.full", &self.full.then_some(true)),
            flag("train.save_every", &self.save_every),
        ]
    }
}

// A doc comment here would become the help text of the commands that flatten it.
#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct ReadArgs {
    /// Which passages to take where a file offers several [default: half]
    #[arg(long, help_heading = "Data")]
    context: Option<ContextChoice>,
    /// Seed of the draw of contexts [default: 0]
    #[arg(long, value_name = "SEED", help_heading = "Data")]
    data_seed: Option<u64>,
    #[command(flatten)]
    columns: ColumnArgs,
    /// Keep each row's best K passages by BM25 [default: all]
    #[arg(long, value_name = "K|all", value_parser = passage_count, help_heading = "Data")]
    top_passages: Option<PassageCount>,
    /// Report rows with a missing or malformed field and go on, instead of stopping
    #[arg(long, help_heading = "Data")]
    skip_bad_rows: bool,
}

impl ReadArgs {
    /// Lays the flags that were given over `options`.
    pub(crate) fn apply(&self, options: &mut ReadOptions) {
        options.context = self.context.unwrap_or(options.context);
        options.seed = self.data_seed.unwrap_or(options.seed);
        self.columns.apply(options);
        options.top_passages = self.top_passages.map_or(options.top_passages, |count| count.0);
        options.skip_bad_rows |= self.skip_bad_rows;
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct ColumnArgs {
    /// Name your own column, as in answers=key_phrase. PART is id, question, answers, passages,
    /// title, label, wrong_answers or subject. May be repeated
    #[arg(long = "column", value_name = "PART=NAME", value_parser = column, help_heading = "Data")]
    columns: Vec<(Column, String)>,
}

impl ColumnArgs {
    pub(crate) fn apply(&self, options: &mut ReadOptions) {
        options.columns.extend(self.columns.iter().cloned());
    }
}

/// `None` is all of them.
#[derive(Clone, Copy, Debug)]
struct PassageCount(Option<NonZeroUsize>);

fn passage_count(text: &str) -> std::result::Result<PassageCount, &'static str> {
    if text == "all" {
        return Ok(PassageCount(None));
    }
    let count = text.parse().map_err(|_| "give a number from 1 up, or all")?;
    Ok(PassageCount(Some(count)))
}

fn column(text: &str) -> std::result::Result<(Column, String), String> {
    let pair = text.split_once('=').filter(|(_, name)| !name.trim().is_empty());
    let parsed =
        pair.and_then(|(part, name)| Some((Column::from_str(part, true).ok()?, name.into())));
    parsed.ok_or_else(|| {
        let parts: Vec<_> = Column::value_variants().iter().map(|part| part.name()).collect();
        format!("write PART=NAME, where PART is one of {}", parts.join(", "))
    })
}
