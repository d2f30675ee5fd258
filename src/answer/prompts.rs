//! From a question to the prompts that the model was trained with.

use kr1_engine::Sampling;

use crate::data::Passage;
use crate::model::{Chat, ChatModel, Turn};
use crate::prompt::Prompter;
use crate::retrieve::Retriever;
use crate::{Error, Result, Settings};

/// Needs no weights, so any thread can use it while the model decodes.
pub(crate) struct Poser {
    pub chat: Chat,
    /// The most tokens that the model holds, prompt and reply together.
    pub positions: usize,
    /// The most tokens in a prompt.
    limit: usize,
    settings: Settings,
    retriever: Option<Retriever>,
}

/// A question, ready for the model.
pub(crate) struct Posed {
    pub prompt: Vec<u32>,
    /// The question alone, if it was wanted and `prompt` is something else.
    pub own_prompt: Option<Vec<u32>>,
    pub passages: Vec<Passage>,
    pub passages_cut: bool,
}

impl Poser {
    pub(super) fn new(
        model: &ChatModel,
        settings: &Settings,
        retriever: Option<Retriever>,
    ) -> Result<Self> {
        let limit = model.prompter(settings)?.limit;
        let (chat, positions) = (model.chat.clone(), model.max_positions);
        Ok(Self { chat, positions, limit, settings: settings.clone(), retriever })
    }

    pub fn has_index(&self) -> bool {
        self.retriever.is_some()
    }

    pub fn retrieve(&self, question: &str) -> Result<Vec<Passage>> {
        let Some(retriever) = &self.retriever else { return Ok(Vec::new()) };
        let hits = retriever.search(&[question], self.settings.retrieval.top)?;
        Ok(hits.into_iter().flatten().map(|hit| hit.passage).collect())
    }

    /// Decoding as in evaluation.
    pub fn greedy(&self) -> Sampling {
        crate::model::greedy(&self.chat, &self.settings)
    }

    /// Only passages are ever cut: a conversation that is too long without them is refused.
    pub fn pose(
        &self,
        earlier: Vec<Turn>,
        question: &str,
        mut passages: Vec<Passage>,
        wants_own: bool,
    ) -> Result<Posed> {
        let question = question.trim();
        if question.is_empty() {
            return Err(Error::Input("the question is empty".to_owned()));
        }
        passages.retain(|passage| !passage.text.trim().is_empty());
        let turns = earlier.len();
        let chat = self.chat.after(earlier);
        let prompter = Prompter { chat: &chat, settings: &self.settings.prompt, limit: self.limit };
        let (bare, _) = prompter.prompt(question, &[]).map_err(|error| match error {
            Error::Input(cause) if turns > 0 => {
                Error::Input(format!("counting the earlier messages ({turns}), {cause}"))
            }
            other => other,
        })?;
        if passages.is_empty() {
            return Ok(Posed { prompt: bare, own_prompt: None, passages, passages_cut: false });
        }
        let (prompt, passages_cut) = prompter.prompt(question, &passages)?;
        Ok(Posed { prompt, own_prompt: wants_own.then_some(bare), passages, passages_cut })
    }
}
