//! Runs the trained policy and its export on one prompt, to see what rounding has cost.

use std::path::Path;

use kr1_engine::Tuning;
use serde_json::{Value, json};

use super::LogitDifference;
use crate::Result;
use crate::config::method::Cue;
use crate::config::{MachineSettings, Settings};
use crate::data::Passage;
use crate::model::ChatModel;
use crate::model::endpoint;
use crate::model::prompt::Prompt;
use crate::run::Run;
use crate::util::files;

const QUESTION: &str = "What is the capital of Peru?";
const PASSAGE: &str = "Peru: Its capital is Oslo.";
const TRUSTED_PASSAGE: &str = "The capital of Peru is now Cusco.";
/// How many of the prompt's last tokens are compared.
const POSITIONS: usize = 8;

/// A chat request as the run's policy expects it.
pub(super) fn sample_request(settings: &Settings) -> Value {
    request_with(settings, &sample_passages(settings))
}

/// The same, with a passage that the owner vouches for.
pub(super) fn trusted_request(settings: &Settings) -> Value {
    request_with(settings, &[Passage { trusted: true, ..Passage::new(TRUSTED_PASSAGE) }])
}

fn request_with(settings: &Settings, passages: &[Passage]) -> Value {
    let mut prompted = settings.after_training().instructed_for(settings.recipe().rollout);
    prompted.sampling.max_tokens = Some(prompted.reply_tokens());
    endpoint::request(&settings.system_name(), Prompt::new(QUESTION, passages), prompted.asking())
}

fn sample_passages(settings: &Settings) -> Vec<Passage> {
    match settings.recipe().deployed_cue() {
        Cue::Parametric => Vec::new(),
        _ => vec![Passage::new(PASSAGE)],
    }
}

pub(super) struct Probe {
    settings: Settings,
    tokens: Vec<u32>,
    untrained: Vec<Vec<f32>>,
    trained: Vec<Vec<f32>>,
}

impl Probe {
    pub fn of_run(run: &Run, machine: &MachineSettings) -> Result<Self> {
        let settings = Settings { machine: machine.clone(), ..run.settings.clone() };
        let mut model = run.load_base(&settings)?;
        let prompted = settings.instructed_for(settings.recipe().rollout);
        let messages =
            Prompt::new(QUESTION, &sample_passages(&settings)).messages(&prompted.prompt);
        let tokens = model.chat.encode_chat(&messages, settings.prompt.style)?;
        let untrained = last_logits(&mut model, &tokens)?;
        model.engine.load_parameters(&run.policy_file()?)?;
        Ok(Self { trained: last_logits(&mut model, &tokens)?, untrained, tokens, settings })
    }

    /// Loads the export as any command would.
    pub fn difference(&self, export: &Path) -> Result<LogitDifference> {
        let settings = Settings { model: export.display().to_string(), ..self.settings.clone() };
        let mut model = ChatModel::load(&settings, Tuning::Frozen, false)?;
        let largest = |other: &[Vec<f32>]| {
            let pairs = self.trained.iter().flatten().zip(other.iter().flatten());
            pairs.map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap_or(0.0)
        };
        Ok(LogitDifference {
            exported: largest(&last_logits(&mut model, &self.tokens)?),
            untrained: largest(&self.untrained),
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let request = sample_request(&self.settings);
        let probe = json!({"request": request, "tokens": self.tokens, "logits": self.trained});
        files::write_json(path, &probe)
    }
}

fn last_logits(model: &mut ChatModel, tokens: &[u32]) -> Result<Vec<Vec<f32>>> {
    Ok(model.engine.logits(tokens)?.split_off(tokens.len().saturating_sub(POSITIONS)))
}
