//! From a question to the prompts that the model was trained with.

use std::sync::Once;

use kr1_engine::Sampling;

use crate::config::Settings;
use crate::data::Passage;
use crate::model::prompt::{Message, Prompt};
use crate::model::{Chat, ChatModel, Prompter, greedy};
use crate::retrieve::Retriever;
use crate::util::console::note;
use crate::{Error, Result};

/// Needs no weights, so any thread can use it while the model decodes.
pub(crate) struct PromptBuilder {
    pub chat: Chat,
    /// The most tokens that the model holds, prompt and reply together.
    pub positions: usize,
    /// The most tokens in a prompt.
    limit: usize,
    settings: Settings,
    retriever: Option<Retriever>,
    trust_warning: Option<Once>,
}

/// A question, ready for the model.
pub(crate) struct PreparedPrompt {
    pub prompt: Vec<u32>,
    /// The question alone, if it was wanted and `prompt` is something else.
    pub own_prompt: Option<Vec<u32>>,
    pub question: String,
    pub passages: Vec<Passage>,
    pub passages_cut: bool,
}

impl PromptBuilder {
    pub(super) fn new(
        model: &ChatModel,
        settings: &Settings,
        retriever: Option<Retriever>,
    ) -> Result<Self> {
        let limit = model.prompter(settings.asking())?.limit;
        let (chat, positions) = (model.chat.clone(), model.max_positions);
        Ok(Self {
            chat,
            positions,
            limit,
            settings: settings.clone(),
            retriever,
            trust_warning: None,
        })
    }

    pub fn has_index(&self) -> bool {
        self.retriever.is_some()
    }

    pub fn retrieve(&self, question: &str) -> Result<Vec<Passage>> {
        let Some(retriever) = &self.retriever else { return Ok(Vec::new()) };
        let hits = retriever.search(&[question], self.settings.retrieval.top)?;
        Ok(hits.into_iter().flatten().map(|hit| hit.passage).collect())
    }

    /// For a run that was never taught the mark: the first trusted passage brings a warning.
    pub(super) fn warn_of_trusted_passages(&mut self) {
        self.trust_warning = Some(Once::new());
    }

    /// The likeliest reply, as long as the settings and the room after this prompt allow.
    pub fn greedy(&self, prompt: &[u32]) -> Sampling {
        greedy(&self.chat, self.settings.reply_tokens().min(self.positions - prompt.len()))
    }

    /// Only passages are ever cut: a conversation that is too long without them is refused.
    pub fn prepare(
        &self,
        earlier: &[Message],
        question: &str,
        mut passages: Vec<Passage>,
        wants_own: bool,
    ) -> Result<PreparedPrompt> {
        let question = question.trim();
        if question.is_empty() {
            return Err(Error::Input("the question is empty".to_owned()));
        }
        passages.retain(|passage| !passage.text.trim().is_empty());
        if let Some(warning) = &self.trust_warning
            && passages.iter().any(|it| it.trusted)
        {
            warning.call_once(|| note("warning: this run was never taught to follow trusted passages, and may overrule them; train with --preset assistant"));
        }
        let prompt = Prompt { earlier, question, passages: &passages };
        let prompter =
            Prompter { chat: &self.chat, settings: &self.settings.prompt, limit: self.limit };
        let bare = prompter.encode(prompt.without_passages()).map_err(|error| match error {
            Error::Input(cause) if !earlier.is_empty() => {
                Error::Input(format!("counting the earlier messages ({}), {cause}", earlier.len()))
            }
            other => other,
        })?;
        if passages.is_empty() {
            return Ok(PreparedPrompt {
                prompt: bare.ids,
                own_prompt: None,
                question: question.to_owned(),
                passages,
                passages_cut: false,
            });
        }
        let whole = prompter.encode(prompt)?;
        let own_prompt = wants_own.then_some(bare.ids);
        Ok(PreparedPrompt {
            prompt: whole.ids,
            own_prompt,
            question: question.to_owned(),
            passages: whole.passages.begun(passages),
            passages_cut: whole.passages_cut,
        })
    }
}
