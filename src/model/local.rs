//! Replies from a model in this process.

use kr1_engine::{Contrast, Job, Request, Tuning};
use serde_json::{Value, json};

use crate::Result;
use crate::config::Settings;
use crate::grade::Generation;
use crate::model::prompt::Prompt;
use crate::model::replier::{Asking, Replier};
use crate::model::rollout::{Episode, OneTurn, Rollout};
use crate::model::{ChatModel, ModelFiles, Pin, adapter_tuning, greedy};
use crate::util::console::Progress;

/// Prompts answered together: enough to keep the cores busy, few enough for a lively bar.
const PROMPTS_PER_BATCH: usize = 128;
/// The same, where each is answered at several weights.
const CONTRASTS_PER_BATCH: usize = 32;

pub(crate) struct Local<'a> {
    pub model: &'a mut ChatModel,
    pub rollout: &'a dyn Rollout,
}

impl<'a> Local<'a> {
    /// A model that replies in one turn.
    pub fn new(model: &'a mut ChatModel) -> Self {
        Self { model, rollout: &OneTurn }
    }

    /// Context-aware decoding: logits of `(1 + weight) · with passages - weight · without`. For
    /// each prompt, a reply at each weight.
    pub fn contrasted(
        &mut self,
        label: &str,
        prompts: &[Prompt],
        weights: &[f32],
        asking: Asking,
    ) -> Result<Vec<Vec<Generation>>> {
        let bare: Vec<Prompt> = prompts.iter().map(|prompt| prompt.without_passages()).collect();
        let bare = self.model.encode(&bare, asking)?;
        let pairs: Vec<_> = self.model.encode(prompts, asking)?.into_iter().zip(bare).collect();
        let ChatModel { engine, chat, .. } = &mut *self.model;
        let mut progress = Progress::new(label, prompts.len());
        let mut all = Vec::new();
        for batch in pairs.chunks(CONTRASTS_PER_BATCH) {
            let mut jobs = Vec::new();
            for (with_passages, bare) in batch {
                for &weight in weights {
                    let mut job = Job::new(with_passages.clone(), greedy(chat, asking.max_tokens));
                    job.contrast = Some(Contrast::new(bare.clone(), weight));
                    jobs.push(job);
                }
            }
            for completions in engine.complete(jobs)?.chunks(weights.len()) {
                let texts = completions.iter().map(|it| Episode::from(it.clone()).decode(chat));
                all.push(texts.collect::<Result<_>>()?);
            }
            progress.advance(batch.len(), "");
        }
        Ok(all)
    }
}

impl Replier for Local<'_> {
    /// Each rank answers its share and is told the rest, so all ranks see the same replies even
    /// where their machines round differently.
    fn reply(
        &mut self,
        label: &str,
        prompts: &[Prompt],
        asking: Asking,
    ) -> Result<Vec<Generation>> {
        let ranks = self.model.engine.ranks().clone();
        let prompts = &prompts[ranks.share(prompts.len())];
        let encoded = self.model.encode(prompts, asking)?;
        let ChatModel { engine, chat, .. } = &mut *self.model;
        let mut progress = Progress::new(label, prompts.len());
        let (mut sampling, seed) = (greedy(chat, asking.max_tokens), asking.seed.unwrap_or(0));
        sampling.temperature = if asking.seed.is_some() { 1.0 } else { 0.0 };
        let mut generations = Vec::with_capacity(prompts.len());
        for batch in encoded.chunks(PROMPTS_PER_BATCH) {
            let requests: Vec<_> = batch.iter().map(|prompt| Request { prompt, seed }).collect();
            for episode in self.rollout.roll_out(engine, &requests, &sampling)? {
                generations.push(match asking.log_probs {
                    true => episode.decode_with_tokens(chat)?,
                    false => episode.decode(chat)?,
                });
            }
            progress.advance(batch.len(), "");
        }
        Ok(ranks.gather(generations)?.concat())
    }
}

/// `settings.model`, which is found and loaded only once there is something to ask it.
pub(crate) struct LazyModel {
    settings: Settings,
    pin: Option<Pin>,
    loaded: Option<ChatModel>,
}

impl LazyModel {
    pub fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone(), pin: None, loaded: None }
    }
}

impl Replier for LazyModel {
    fn reply(
        &mut self,
        label: &str,
        prompts: &[Prompt],
        asking: Asking,
    ) -> Result<Vec<Generation>> {
        let model = match &mut self.loaded {
            Some(model) => model,
            none => none.insert(ChatModel::load(&self.settings, Tuning::Frozen, false)?),
        };
        Local::new(model).reply(label, prompts, asking)
    }

    fn name(&self) -> &str {
        &self.settings.model
    }

    fn identity(&mut self) -> Result<Option<Value>> {
        let Settings { model, machine, .. } = &self.settings;
        let pin = match &mut self.pin {
            Some(pin) => pin,
            none => none.insert(ModelFiles::locate(model)?.pin()?),
        };
        let adapter = adapter_tuning(model, pin)?;
        Ok(Some(json!({"files": pin, "adapter": adapter, "precision": machine.precision})))
    }
}
