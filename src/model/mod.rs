//! A model as the product uses it: the engine's decoder, with its tokenizer and chat template.

#[cfg(test)]
mod adapter_tests;
mod chat;
mod download;
pub(crate) mod endpoint;
mod folder;
mod hub;
pub(crate) mod local;
pub(crate) mod peft;

use std::collections::HashSet;
use std::sync::Once;

use kr1_engine::{AdamW, Model, Options, Ranks, Sampling, Tuning};

use crate::config::{Device, Precision, Settings, TuningSettings};
use crate::data::counted_rows;
use crate::model::prompt::Prompt;
use crate::model::replier::Asking;
use crate::util::console::{Progress, note};
use crate::{Error, Result};

#[allow(dead_code)]
pub(crate) mod program;
pub(crate) mod prompt;
mod prompter;
mod python_json;
pub(crate) mod replier;
pub(crate) mod reply_cache;
pub(crate) mod rollout;
mod source;
mod template;
#[cfg(test)]
mod template_tests;
#[cfg(test)]
mod tests;
mod trained_prompt;

pub(crate) use chat::{Chat, Spelling};
pub(crate) use folder::PROMPT_FILE;
pub(crate) use hub::locate_encoder;
pub(crate) use peft::Lora;
pub(crate) use prompter::Prompter;
pub(crate) use source::{ModelFiles, Pin, adapter_tuning};
pub(crate) use trained_prompt::{exported_settings, hub_settings, is_export, prompt_file_text};

pub(crate) struct ChatModel {
    pub engine: Model,
    pub chat: Chat,
    pub max_positions: usize,
    /// So that asking the same rows again repeats no note.
    notes_given: HashSet<String>,
}

impl ChatModel {
    /// Loads `settings.model`, a Hugging Face name, a model folder or a PEFT adapter's folder.
    /// An adapter is applied whatever the tuning, and is what LoRA goes on training.
    pub fn load(settings: &Settings, tuning: Tuning, learns: bool) -> Result<Self> {
        let source = ModelFiles::locate(&settings.model)?;
        Self::of_files(&source, &Ranks::default(), settings, tuning, learns)
    }

    pub fn of_files(
        source: &ModelFiles,
        ranks: &Ranks,
        settings: &Settings,
        tuning: Tuning,
        learns: bool,
    ) -> Result<Self> {
        let max_positions = source.config()?.max_positions();
        let chat = source.chat()?.for_style(settings.prompt.style);
        let mut options = settings.engine_options(tuning, learns);
        options.tokens = Some(chat.token_count());
        options.ranks = ranks.clone();
        let engine = source.engine(options)?;
        explain_device(&engine);
        Ok(Self { engine, chat, max_positions, notes_given: HashSet::new() })
    }

    /// Makes prompts that leave room for a reply.
    pub fn prompter<'a>(&'a self, asking: Asking<'a>) -> Result<Prompter<'a>> {
        let (positions, answer) = (self.max_positions, asking.max_tokens);
        if answer >= positions {
            return Err(Error::Input(format!(
                "sampling.max_tokens is {answer}, and the model holds only {positions} tokens in all"
            )));
        }
        let limit = asking.template.max_tokens.min(positions - answer);
        Ok(Prompter { chat: &self.chat, settings: asking.template, limit })
    }

    /// Encodes prompts, says how many were cut, and refuses at once any that would not fit in
    /// memory for answering.
    pub fn encode(&mut self, prompts: &[Prompt], asking: Asking) -> Result<Vec<Vec<u32>>> {
        let prompter = self.prompter(asking)?;
        let mut progress = Progress::new("Preparing prompts", prompts.len());
        let (mut all, mut cuts) = (Vec::with_capacity(prompts.len()), 0);
        for &prompt in prompts {
            let encoded = prompter.encode(prompt)?;
            cuts += usize::from(encoded.passages_cut);
            all.push(encoded.ids);
            progress.advance(1, "");
        }
        let text = format!(
            "The passages of {} were cut to fit prompts of {} tokens (prompt.max_tokens).",
            counted_rows(cuts),
            prompter.limit
        );
        if cuts > 0 && self.notes_given.insert(text.clone()) {
            progress.note(&text);
        }
        let longest = all.iter().map(Vec::len).max().unwrap_or(0);
        self.engine.check_length(longest + asking.max_tokens, false)?;
        Ok(all)
    }
}

pub(crate) fn greedy(chat: &Chat, max_tokens: usize) -> Sampling {
    let mut greedy = Sampling::new(0.0, max_tokens);
    greedy.stop_tokens.clone_from(&chat.stop_tokens);
    greedy
}

/// Says what `--device auto` chose and why, once however many models a command loads.
pub(crate) fn explain_device(model: &Model) {
    static EXPLAINED: Once = Once::new();
    if let Some(reason) = model.device_reason() {
        EXPLAINED.call_once(|| note(&format!("Using the {}: {reason}.", model.device())));
    }
}

#[cfg(test)]
pub(crate) fn fixture(name: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

impl TuningSettings {
    pub(crate) fn engine_tuning(self) -> Tuning {
        if self.full {
            Tuning::Full
        } else {
            Tuning::Lora { rank: self.rank, alpha: self.alpha as f32 }
        }
    }
}

impl Settings {
    pub(crate) fn engine_options(&self, tuning: Tuning, learns: bool) -> Options {
        let mut options = Options::new(tuning);
        options.learns = learns;
        options.seed = self.seed;
        options.device = match self.machine.device {
            Device::Auto => kr1_engine::Device::Auto,
            Device::Cpu => kr1_engine::Device::Cpu,
            Device::Cuda => kr1_engine::Device::Cuda,
        };
        options.precision = match self.machine.precision {
            Precision::Auto if learns => kr1_engine::Precision::Fastest,
            Precision::Fastest => kr1_engine::Precision::Fastest,
            Precision::Auto | Precision::Exact => kr1_engine::Precision::Exact,
            Precision::Int8 => kr1_engine::Precision::Int8,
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
