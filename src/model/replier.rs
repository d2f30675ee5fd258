//! The one interface to whatever answers: a local model, an endpoint or a program.

use serde::Serialize;
use serde_json::Value;

use crate::Result;
use crate::config::{PromptSettings, Settings};
use crate::grade::Generation;
use crate::model::prompt::Prompt;

/// How to ask: all that a request holds beside its prompt.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Asking<'a> {
    pub template: &'a PromptSettings,
    /// The longest reply.
    pub max_tokens: usize,
    /// Samples at temperature 1 with this seed. `None` takes the likeliest reply.
    pub seed: Option<u64>,
    /// Asks for [`Generation::tokens`], which not every replier can give.
    pub log_probs: bool,
}

impl Settings {
    pub(crate) fn asking(&self) -> Asking<'_> {
        let (template, max_tokens) = (&self.prompt, self.answer_tokens());
        Asking { template, max_tokens, seed: None, log_probs: false }
    }
}

pub(crate) trait Replier {
    /// A reply to each prompt, in order. `label` names the progress bar.
    fn reply(&mut self, label: &str, prompts: &[Prompt], asking: Asking)
    -> Result<Vec<Generation>>;

    /// For messages and reports.
    fn name(&self) -> &str {
        "the model"
    }

    /// All that decides its replies, apart from what it is asked. `None` if that cannot be told, as
    /// for weights that are being trained; its replies are then never cached.
    fn identity(&mut self) -> Result<Option<Value>> {
        Ok(None)
    }
}
