//! The tables of a config file.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::method::{CaseWeights, Transfer};
use crate::grade::Style;
use crate::util::http;
use crate::{Error, Result};

/// Declares a table, with each key's default beside it.
macro_rules! section {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $key:ident: $kind:ty = $default:expr,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name { $($(#[$doc])* pub $key: $kind,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

section! {
    /// `[prompt]`: the two messages that the model sees.
    PromptSettings {
        style: Style = Style::Natural,
        /// The style's own when `None`.
        instruction: Option<String> = None,
        /// May hold `{instruction}`, `{context}` and `{question}`. Left out when it comes to
        /// nothing.
        system: String = "{instruction}".into(),
        /// As `system`.
        user: String = "{context}{question}".into(),
        /// What `{context}` is when there are `{passages}`; it is nothing when there are none.
        context: String = "Context: {passages}\n".into(),
        /// Each of `{passages}`, from `{text}` and any of `{number}`, `{title}` and `{source}`. When
        /// `None`, its text after any title and a colon.
        #[serde(skip_serializing_if = "Option::is_none")]
        passage: Option<String> = None,
        /// What stands between them. When `None`, a line break.
        #[serde(skip_serializing_if = "Option::is_none")]
        separator: Option<String> = None,
        /// The user's turn before trusted passages, which follow as the assistant's reply.
        trusted: String = "Which facts have been verified?".into(),
        /// Passages are cut to keep a prompt within this.
        max_tokens: usize = 4096,
    }
}

impl PromptSettings {
    pub(crate) fn instruction(&self) -> &str {
        self.instruction.as_deref().unwrap_or(self.style.instruction())
    }
}

section! {
    /// `[reward]`: the weights of a reply's three scores, each from 0 to 1.
    RewardSettings {
        exact_match: f64 = 1.0,
        f1: f64 = 0.0,
        /// When `None`, 1 for the reasoning style and 0 for the direct one.
        format: Option<f64> = None,
        /// When set, the model may answer "I don't know", and a wrong answer loses this much.
        wrong_cost: Option<f64> = None,
    }
}

section! {
    /// `[sampling]`: how training draws its answers. Evaluation is greedy.
    SamplingSettings {
        /// Answers to the question alone: the paper's n1.
        parametric: usize = 4,
        /// Answers with the passages: the paper's n2.
        contextual: usize = 4,
        temperature: f64 = 1.0,
        top_k: Option<usize> = None,
        top_p: f64 = 0.9,
        /// The longest reply, in evaluation too. When `None`, 16 direct and 512 reasoning; in the
        /// natural style, 24 while training and 64 otherwise.
        max_tokens: Option<usize> = None,
        /// The prompts to sample from. When empty, the paper's two: no passages, and all of them.
        cues: Vec<CueSettings> = Vec::new(),
    }
}

section! {
    /// One of `sampling.cues`. As it stands by default, it is the prompt that will be deployed.
    CueSettings {
        passages: Shown = Shown::All,
        /// In place of `prompt.instruction`.
        instruction: Option<String> = None,
        /// When `None`, `sampling.parametric` without passages and `sampling.contextual` with them.
        samples: Option<usize> = None,
    }
}

/// Which of a row's passages a cue shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Shown {
    None,
    All,
    /// One at a time: each passage makes a prompt, with samples of its own.
    Each,
}

section! {
    /// `[objective]`: the constants of the loss.
    #[derive(Copy)]
    ObjectiveSettings {
        /// Scales the transfer term's positive advantages.
        alpha: f64 = 2.0,
        /// Scales its negative ones.
        beta: f64 = 0.05,
        /// The transfer term weighs a token by its probability, but by no less than this. When
        /// `None`, 0.25 with `train.balance`, and otherwise 0, as in the paper.
        floor: Option<f64> = None,
        clip: f64 = 0.2,
        kl_weight: f64 = 0.0,
        average: Average = Average::PerToken,
        /// An answer is transferred only if this share of its group gave it. When `None`, the
        /// method's own.
        consistency: Option<f64> = None,
        /// When `None`, the method's own.
        cases: Option<CaseWeights> = None,
        /// When `None`, the method's own.
        transfer: Option<Transfer> = None,
    }
}

/// What counts equally in a step's loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Average {
    PerAnswer,
    PerToken,
}

section! {
    /// `[train]`: the loop and the optimizer.
    TrainSettings {
        steps: usize = 80,
        /// Questions a step.
        questions: usize = 4,
        /// Chooses questions by what the model knows, varies their passages, and adds the supervised
        /// examples of `[distill]`. Only in the natural style, for a method that reads passages.
        balance: bool = true,
        /// Shows each question with right passages and with wrong ones, making whichever its row
        /// lacks. When `None`, the method's own.
        both_contexts: Option<bool> = None,
        /// Optimizer updates on each step's samples.
        updates: usize = 1,
        /// When `None`, 7e-4 for LoRA (4e-4 outside the natural style) and 1e-5 for all weights.
        learning_rate: Option<f64> = None,
        schedule: Schedule = Schedule::Cosine,
        /// Steps over which the learning rate first rises.
        ramp_steps: usize = 4,
        betas: (f64, f64) = (0.9, 0.999),
        weight_decay: f64 = 0.0,
        max_grad_norm: f64 = 1.0,
        /// Steps between checkpoints. The last step always has one.
        save_every: usize = 10,
    }
}

/// How the learning rate falls after its ramp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Schedule {
    Constant,
    Linear,
    Cosine,
}

section! {
    /// `[distill]`: what `train.balance` makes of the rows. All but `weight` are shares of a step's questions.
    #[derive(Copy)]
    DistillSettings {
        /// At most, questions that the model can answer alone. It learns to keep those answers.
        known: f64 = 0.8,
        /// Of the known questions, those that also come as a trusted update.
        updates: f64 = 0.6,
        /// Of the known questions, those that also come with an invented subject.
        invented: f64 = 0.25,
        /// Of the known questions, those that come with an example of an unknown fact.
        unknown: f64 = 1.0,
        /// Of the unknown facts, those that also come without their passage, to be declined.
        declining: f64 = 0.3,
        /// Built-in fictional passages, each with three questions.
        reading: f64 = 0.12,
        /// Built-in listings of invented one-line facts, each with four or five questions.
        listings: f64 = 0.5,
        /// Built-in chat prompts, whose replies are to stay as they are.
        rehearsal: f64 = 0.4,
        /// Questions that are asked under another application's prompt than `[prompt]`.
        varied_prompts: f64 = 0.6,
        /// Questions whose passage may be cut, reworded, or set among passages on other subjects.
        varied_passages: f64 = 1.0,
        /// The weight of the supervised examples' loss beside that of the rewards.
        weight: f64 = 0.18,
    }
}

section! {
    /// `[eval]`: how replies are read.
    #[derive(Copy)]
    EvalSettings {
        /// Where a model replies in sentences, whatever it was asked for, look for the answer in
        /// them. `--matching` switches this off.
        read_sentences: bool = true,
    }
}

section! {
    /// `[validation]`: rows that choose the checkpoint, and calibrate its confidence.
    ValidationSettings {
        /// Where the commands find them. The library takes them by `Trainer::validate_on`.
        file: Option<PathBuf> = None,
        /// Without a file, this share of the training rows is held out.
        share: f64 = 0.1,
        max_rows: usize = 300,
        /// Steps between checks. The last step always has one.
        every: usize = 20,
        /// Training stops after so many checks in a row without a new best.
        patience: Option<usize> = None,
    }
}

section! {
    /// `[search]`: for `search-r1` and `search-o1`, which search while they answer.
    SearchSettings {
        /// When `None`, `retrieval.index`.
        index: Option<String> = None,
        /// Passages that a search returns.
        top: usize = 3,
        /// When `None`, 4 for `search-r1` and 10 for `search-o1`.
        max_searches: Option<usize> = None,
        /// Added to `sampling.max_tokens` in each turn, to leave room for a query.
        query_tokens: usize = 48,
        /// A search's passages are cut to this.
        result_tokens: usize = 500,
        /// The longest digest that `search-o1` makes of them.
        digest_tokens: usize = 128,
    }
}

section! {
    /// `[warmup]`: supervised steps that teach the reply's format before training.
    WarmupSettings {
        when: When = When::Auto,
        /// Steps in a round.
        steps: usize = 8,
        /// Rows a step, each under both prompts.
        rows: usize = 4,
        /// When `None`, 5e-4 for LoRA and 5e-5 for all weights.
        learning_rate: Option<f64> = None,
    }
}

/// Whether to warm up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum When {
    /// Round after round, while the model does not keep the format on a few rows.
    Auto,
    /// One round.
    Always,
    Never,
}

section! {
    /// `[tuning]`: which weights learn.
    #[derive(Copy)]
    TuningSettings {
        /// Trains every weight instead of a LoRA adapter.
        full: bool = false,
        rank: usize = 16,
        alpha: f64 = 32.0,
    }
}

section! {
    /// `[machine]`: where the work runs. It changes no result beyond rounding.
    MachineSettings {
        device: Device = Device::Auto,
        precision: Precision = Precision::Auto,
        /// One per core when `None`.
        threads: Option<usize> = None,
        /// Memory for activations, which sets the size of micro-batches. Chosen when `None`.
        activation_gib: Option<f64> = None,
    }
}

/// How a model's frozen weights are held and multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Precision {
    /// The fastest to train and to write questions, and exact to measure and to serve
    Auto,
    /// As they are on disk
    Exact,
    /// In 8 bits, on the CPU: half the memory, faster, and slightly rounded
    Int8,
    /// int8 on an x86 CPU, unless all weights are trained, and otherwise exact
    Fastest,
}

/// Where a model runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Device {
    /// An NVIDIA GPU if one works, and otherwise the CPU
    Auto,
    Cpu,
    /// An NVIDIA GPU, or an error
    Cuda,
}

/// The most passages for one query, far past what fits in a prompt.
pub(crate) const MAX_TOP: usize = 1000;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

section! {
    /// `[retrieval]`: where passages come from, if not from the rows.
    RetrievalSettings {
        /// A folder made by `kr1 index`, or the URL of a retrieval server.
        index: Option<String> = None,
        /// Passages for each question.
        top: usize = 5,
        /// The one that the index was built for when `None`.
        retriever: Option<Ranking> = None,
        /// As `index`, of outdated documents, which supply wrong contexts.
        wrong_index: Option<String> = None,
        /// How long a retrieval server may take over one request.
        timeout_seconds: f64 = 60.0,
    }
}

/// How passages are ranked for a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ranking {
    /// By the words that they share with it
    Bm25,
    /// By the cosine of their embeddings
    Dense,
    /// By both, with the two ranks fused
    Hybrid,
}

pub(crate) fn is_url(index: &str) -> bool {
    let scheme = index.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

/// Settings are written into run folders, so an address may hold no credentials.
pub(super) fn check_address(index: &Option<String>) -> Result<()> {
    if index.as_deref().is_some_and(http::may_hold_secret) {
        Err(Error::Input(
        "an index is a folder, or a retrieval server's URL with no user name, password or query".to_owned(),
    ))
    } else {
        Ok(())
    }
}

impl RetrievalSettings {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { top, timeout_seconds: seconds, .. } = self;
        let problem = if !(1..=MAX_TOP).contains(top) {
            format!("retrieval.top is {top}; it must be from 1 to {MAX_TOP}")
        } else if !(0.001..=MAX_TIMEOUT_SECONDS).contains(seconds) {
            format!(
                "retrieval.timeout_seconds is {seconds}; it must be from 0.001 to {MAX_TIMEOUT_SECONDS}"
            )
        } else {
            return [&self.index, &self.wrong_index].into_iter().try_for_each(check_address);
        };
        Err(Error::Input(problem))
    }
}
