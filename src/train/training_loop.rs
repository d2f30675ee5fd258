//! The training loop: step, validate, log, save.

use std::time::Instant;

use super::grade::RowGrader;
use super::metrics::{StallWatch, StepLog};
use super::reinforce::{Batch, Reinforce, Task};
use super::reward_command::RewardProgram;
use super::supervise::{self, Example};
use super::training_set::TrainingSet;
use super::{Options, schedule, validation};
use crate::config::Settings;
use crate::config::method::Learning;
use crate::model::ChatModel;
use crate::model::local::Local;
use crate::model::rollout::Rollout;
use crate::run::{BestCheckpoint, RunWriter};
use crate::util::console::{Progress, note};
use crate::util::signals::GracefulStop;
use crate::{Error, Result};

pub(super) struct TrainingLoop<'a> {
    pub settings: &'a Settings,
    pub options: &'a Options,
    pub set: &'a TrainingSet,
    pub rollout: &'a dyn Rollout,
    pub program: Option<&'a RewardProgram<'a>>,
}

impl TrainingLoop<'_> {
    /// From the last checkpoint to the last step.
    pub fn run(&self, model: &mut ChatModel, writer: &mut RunWriter) -> Result<()> {
        let (settings, train) = (self.settings, &self.settings.train);
        let (done, mut best) = (writer.run.saved_step(), writer.run.best);
        writer.run.load_checkpoint(&mut model.engine)?;
        writer.rewind_logs()?;
        // A resumed run may have been given more steps.
        writer.save_settings()?;
        if writer.run.ends_at(done, best) {
            return writer.write_events();
        }
        writer.discard_report()?;
        let stop = GracefulStop::begin();
        note(&announcement(settings, done, &self.device(model)));
        let mut order = schedule::order_from(done + 1, self.set.questions.len(), settings);
        let mut progress = Progress::new("Training", train.steps - done);
        let mut watch = StallWatch::new(settings.reward.wrong_cost.is_some());

        for step in done + 1..=train.steps {
            let start = Instant::now();
            let batch = self.batch(step, order.by_ref());
            let StepLog { mut metrics, samples } = self.step(model, &batch)?;
            metrics.step = step;
            metrics.learning_rate = batch.adamw.learning_rate;
            metrics.seconds = start.elapsed().as_secs_f64();

            let is_checked = step % settings.validation.every == 0 || step == train.steps;
            if is_checked && !self.set.validation.is_empty() {
                let mut policy = Local { model, rollout: self.rollout };
                let score = validation::score(&mut policy, &self.set.validation, settings)?;
                metrics.validation = Some(score);
                best = Some(BestCheckpoint::after(best, step, score));
            }
            writer.log_step(&metrics, &samples)?;

            let is_last = writer.run.ends_at(step, best);
            let must_stop = self.options.ranks.gather(stop.is_asked())?.contains(&true);
            if is_last || must_stop || metrics.validation.is_some() || step % train.save_every == 0
            {
                writer.write_events()?;
                writer.save_checkpoint(step, best, &model.engine)?;
            }
            if must_stop {
                return Err(Error::Failed(format!(
                    "stopped after step {step}, which is saved; to go on, run the same command (`kr1 train` with --resume)"
                )));
            }
            progress.advance(1, &metrics.status());
            if let Some(warning) = watch.warning(&metrics) {
                progress.note(&warning);
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }

    fn batch(&self, step: usize, order: impl Iterator<Item = usize>) -> Batch<'_> {
        let mut tasks = Vec::new();
        for (slot, at) in order.take(self.settings.train.questions).enumerate() {
            tasks.extend(self.set.questions[at].iter().map(|question| Task { slot, question }));
        }
        let adamw = self.settings.adamw(schedule::learning_rate(step, self.settings));
        Batch { step, tasks, adamw }
    }

    fn step(&self, model: &mut ChatModel, batch: &Batch) -> Result<StepLog> {
        let ChatModel { engine, chat, .. } = model;
        let (settings, recipe) = (self.settings, self.settings.recipe());
        match recipe.learning {
            Learning::Reinforcement => {
                let reinforce = Reinforce {
                    settings,
                    rollout: self.rollout,
                    stop_tokens: &chat.stop_tokens,
                    advantage: self.options.advantage.as_deref(),
                };
                let reward = self.options.reward.as_deref();
                reinforce.step(
                    engine,
                    batch,
                    &mut RowGrader { chat, settings, reward, program: self.program },
                )
            }
            Learning::GoldAnswers | Learning::OwnReplies => {
                let examples = batch.tasks.iter().filter_map(|task| task.question.example.clone());
                let examples: Vec<Example> = examples.collect();
                let metrics = supervise::step(engine, &examples, &batch.adamw)?;
                Ok(StepLog { metrics, samples: Vec::new() })
            }
        }
    }

    fn device(&self, model: &ChatModel) -> String {
        match self.options.ranks.count() {
            1 => model.engine.device(),
            count => format!("{} of each of {count} ranks", model.engine.device()),
        }
    }
}

/// Shows the sampling settings, as a model's own `generation_config.json` is never used.
fn announcement(settings: &Settings, done: usize, device: &str) -> String {
    let (sampling, train) = (&settings.sampling, &settings.train);
    let mut text = format!(
        "Training {} on the {device}: steps {} to {} of {} questions each",
        settings.system_name(),
        done + 1,
        train.steps,
        train.questions
    );
    if settings.recipe().learning == Learning::Reinforcement {
        let replies = if settings.recipe().only.is_some() || sampling.cues.is_empty() {
            format!("{} replies", sampling.parametric + sampling.contextual)
        } else {
            "each cue's replies".to_owned()
        };
        text += &format!(
            ", with {replies} of up to {} tokens at temperature {}, top-k {} and top-p {}",
            settings.answer_tokens(),
            sampling.temperature,
            sampling.top_k.map_or("off".to_owned(), |k| k.to_string()),
            sampling.top_p
        );
    }
    text + "."
}
