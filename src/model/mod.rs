//! A model as the product uses it: the engine's decoder, with its tokenizer and chat template.

#[cfg(test)]
mod adapter_tests;
mod chat;
mod download;
mod hub;
mod lora;
pub(crate) mod peft;
mod source;
pub(crate) mod tensors;
#[cfg(test)]
mod tests;
mod trained_prompt;

use std::sync::Once;

pub(crate) use chat::{Chat, Speaker, Spelling, Turn};
pub(crate) use hub::locate_encoder;
use kr1_engine::{Completion, Config, Model, Ranks, Request, Sampling, Tuning};
pub(crate) use lora::Lora;
pub(crate) use peft::adapter_tuning;
pub(crate) use source::Source;
pub(crate) use trained_prompt::{PROMPT_FILE, exported_settings, prompt_file_text};

use crate::console::{Progress, note};
use crate::data::Row;
use crate::eval::Reply;
use crate::method::Cue;
use crate::prompt::{Prompter, Question};
use crate::{Error, Result, Settings};

/// Questions answered together: enough to keep the cores busy, few enough for a lively bar.
const QUESTIONS_PER_BATCH: usize = 128;

pub(crate) struct ChatModel {
    pub engine: Model,
    pub chat: Chat,
    pub max_positions: usize,
}

impl ChatModel {
    /// Loads `settings.model`, a Hugging Face name, a model folder or a PEFT adapter's folder.
    /// An adapter is applied whatever the tuning, and is what LoRA goes on training.
    pub fn load(settings: &Settings, tuning: Tuning, learns: bool) -> Result<Self> {
        Self::load_among(&Ranks::default(), settings, tuning, learns)
    }

    pub fn load_among(
        ranks: &Ranks,
        settings: &Settings,
        tuning: Tuning,
        learns: bool,
    ) -> Result<Self> {
        if settings.model.is_empty() {
            return Err(Error::Input("no model was named; give --model".to_owned()));
        }
        // Rank 0 goes first, so that a model is downloaded once.
        let found = ranks.leads().then(|| Source::locate(&settings.model)).transpose()?;
        ranks.gather(())?;
        let source = found.map_or_else(|| Source::locate(&settings.model), Ok)?;
        let max_positions = Config::read(&source.config_file())?.max_positions();
        let chat = source.chat()?;
        let mut options = settings.engine_options(tuning);
        options.learns = learns;
        options.tokens = Some(chat.token_count());
        options.ranks = ranks.clone();
        let engine = source.engine(options)?;
        explain_device(&engine);
        Ok(Self { engine, chat, max_positions })
    }

    /// Makes prompts that leave room for a reply.
    pub fn prompter<'a>(&'a self, settings: &'a Settings) -> Result<Prompter<'a>> {
        let (positions, answer) = (self.max_positions, settings.answer_tokens());
        if answer >= positions {
            return Err(Error::Input(format!(
                "sampling.max_tokens is {answer}, and the model holds only {positions} tokens in all"
            )));
        }
        let limit = settings.prompt.max_tokens.min(positions - answer);
        Ok(Prompter { chat: &self.chat, settings: &settings.prompt, limit })
    }

    /// Encodes the rows' prompts, and refuses at once any that would not fit in memory.
    pub fn questions<'a>(
        &self,
        rows: &[&'a Row],
        settings: &Settings,
        learning: bool,
    ) -> Result<Vec<Question<'a>>> {
        let questions = self.prompter(settings)?.questions(rows)?;
        let longest = questions.iter().map(|it| it.prompts.with_passages.len()).max().unwrap_or(0);
        self.engine.check_length(longest + settings.answer_tokens(), learning)?;
        Ok(questions)
    }

    /// The likeliest reply to each question, scored.
    pub fn answer(
        &mut self,
        label: &str,
        questions: &[Question],
        cue: Cue,
        settings: &Settings,
    ) -> Result<Vec<Reply>> {
        let greedy = greedy(&self.chat, settings);
        let mut progress = Progress::new(label, questions.len());
        let mut replies = Vec::with_capacity(questions.len());
        for batch in questions.chunks(QUESTIONS_PER_BATCH) {
            let requests: Vec<_> =
                batch.iter().map(|it| Request { prompt: it.prompts.of(cue), seed: 0 }).collect();
            for (question, completion) in batch.iter().zip(self.engine.sample(&requests, &greedy)?)
            {
                replies.push(grade(&self.chat, &completion, question.row, settings)?);
            }
            progress.advance(batch.len(), "");
        }
        Ok(replies)
    }
}

pub(crate) fn greedy(chat: &Chat, settings: &Settings) -> Sampling {
    let mut greedy = Sampling::new(0.0, settings.answer_tokens());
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

/// Only the model's own tokens are searched for an answer, never its prompt.
pub(crate) fn grade(
    chat: &Chat,
    completion: &Completion,
    row: &Row,
    settings: &Settings,
) -> Result<Reply> {
    let (Completion { log_probs, stopped, .. }, text) =
        (completion, chat.decode_reply(completion)?);
    let reply = settings.prompt.style.grade(text, *stopped, &row.answers, &settings.scoring);
    Ok(Reply { log_prob: Some(crate::reliability::total(log_probs)), ..reply })
}

#[cfg(test)]
pub(crate) fn fixture(name: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}
