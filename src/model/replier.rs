use crate::Result;
use crate::config::Settings;
use crate::grade::Generation;
use crate::model::prompt::Prompt;

/// A model that can be asked.
pub(crate) trait Replier {
    /// The likeliest reply to each prompt, in order. `label` names the progress bar.
    fn reply(
        &mut self,
        label: &str,
        prompts: &[Prompt],
        settings: &Settings,
    ) -> Result<Vec<Generation>>;
}
