//! Whoever is evaluated: a server's model, or a local one under any of a run's weights.

use std::path::PathBuf;

use kr1_engine::Tuning;
use serde::Serialize;

use crate::config::Settings;
use crate::config::method::RolloutKind;
use crate::grade::Generation;
use crate::model::ChatModel;
use crate::model::local::Local;
use crate::model::prompt::Prompt;
use crate::model::replier::{Asking, Replier};
use crate::model::rollout::Rollout;
use crate::run::Run;
use crate::search::rollouts::Rollouts;
use crate::{Error, Result};

/// Which of a run's weights answer. Anything else has only `Published` ones.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) enum Weights {
    Published,
    Start,
    /// At this step.
    Trained(usize),
}

/// One batch of prompts, and who is to reply to them in which way.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub label: &'a str,
    pub weights: Weights,
    pub rollout: RolloutKind,
    pub prompts: &'a [Prompt<'a>],
    pub asking: Asking<'a>,
    pub settings: &'a Settings,
}

pub(crate) enum Models<'a> {
    /// One that only replies: it has no other weights, and shows no logits.
    Served(Box<dyn Replier>),
    Local(Box<LocalModel<'a>>),
}

/// Loaded when it is first asked. A run's other weights then replace only the trainable ones.
pub(crate) struct LocalModel<'a> {
    run: Option<&'a Run>,
    rollouts: Rollouts,
    loaded: Option<(Weights, ChatModel)>,
}

/// Drops a prompt's worked examples if they pass its limit, or take the room that searches need.
fn with_room<'a>(
    prompts: &[Prompt<'a>],
    model: &ChatModel,
    rollout: &dyn Rollout,
    settings: &Settings,
) -> Result<Vec<Prompt<'a>>> {
    let prompter = model.prompter(settings.asking())?;
    let has_room = |prompt| {
        prompter.encode(prompt).is_ok_and(|encoded| {
            rollout.longest(encoded.ids.len(), settings.answer_tokens()) < model.max_positions
        })
    };
    let mut prompts = prompts.to_vec();
    for prompt in &mut prompts {
        if !prompt.earlier.is_empty() && !has_room(*prompt) {
            prompt.earlier = &[];
        }
    }
    Ok(prompts)
}

impl<'a> Models<'a> {
    pub fn local(run: Option<&'a Run>, rollouts: Rollouts) -> Self {
        Self::Local(Box::new(LocalModel { run, rollouts, loaded: None }))
    }

    pub(super) fn run(&self) -> Option<&'a Run> {
        match self {
            Self::Served(_) => None,
            Self::Local(local) => local.run,
        }
    }

    pub(super) fn reply(&mut self, request: Request) -> Result<Vec<Generation>> {
        let Request { label, prompts, asking, settings, .. } = request;
        match self {
            Self::Served(endpoint) => endpoint.reply(label, prompts, asking),
            Self::Local(local) => {
                let rollouts = local.rollouts.clone();
                let model = local.with(request.weights, settings)?;
                let rollout = rollouts.of(request.rollout, model, settings);
                let prompts = with_room(prompts, model, &*rollout, settings)?;
                Local { model, rollout: &*rollout }.reply(label, &prompts, asking)
            }
        }
    }

    /// See [`Local::contrasted`].
    pub(super) fn contrasted(
        &mut self,
        request: Request,
        contrasts: &[f32],
    ) -> Result<Vec<Vec<Generation>>> {
        let Self::Local(local) = self else {
            return Err(Error::Input(
                "cad needs a model's logits, which a server keeps".to_owned(),
            ));
        };
        let model = local.with(request.weights, request.settings)?;
        Local::new(model).contrasted(request.label, request.prompts, contrasts, request.asking)
    }
}

impl LocalModel<'_> {
    /// Ask for the published weights first: going back to them loads the whole model again.
    fn with(&mut self, weights: Weights, settings: &Settings) -> Result<&mut ChatModel> {
        let is_held = self.loaded.as_ref().is_some_and(|(held, _)| *held == weights);
        let file = if is_held { None } else { self.file_of(weights)? };
        let kept = self.loaded.take().filter(|_| is_held || file.is_some());
        let mut model = match (kept, self.run) {
            (Some((_, model)), _) => model,
            (None, Some(run)) => run.load_base(settings)?,
            (None, None) => ChatModel::load(settings, Tuning::Frozen, false)?,
        };
        model.chat.date = self.run.and_then(|run| run.origin.date);
        if let Some(file) = file {
            model.engine.load_parameters(&file)?;
        }
        Ok(&mut self.loaded.insert((weights, model)).1)
    }

    fn file_of(&self, weights: Weights) -> Result<Option<PathBuf>> {
        match (weights, self.run) {
            (Weights::Start, Some(run)) => run.start_file().map(Some),
            (Weights::Trained(_), Some(run)) => run.policy_file().map(Some),
            _ => Ok(None),
        }
    }
}
