//! The training loop.

use std::time::Instant;

use kr1_engine::AdamW;
use serde::Serialize;

use super::metrics::{StepMetrics, Watch};
use super::{Reinforce, Trainer, schedule, supervise};
use crate::console::{Progress, note};
use crate::data::Row;
use crate::eval::Reply;
use crate::method::{Cue, Learning};
use crate::model::{ChatModel, grade};
use crate::prompt::Question;
use crate::run::Run;
use crate::{Result, Settings};

/// A line of `samples.jsonl`.
#[derive(Serialize)]
struct Sample<'a> {
    step: usize,
    id: Option<&'a str>,
    question: &'a str,
    group: Cue,
    text: String,
    reward: f64,
}

impl Trainer {
    pub(super) fn take_steps(
        &self,
        run: &Run,
        model: &mut ChatModel,
        questions: &[Question],
    ) -> Result<()> {
        let (settings, train) = (&run.settings, &run.settings.train);
        let (done, leads) = (run.restore(&mut model.engine)?, self.ranks.leads());
        // A resumed run may have been given more steps.
        leads.then(|| run.save_settings()).transpose()?;
        if done == train.steps {
            return if leads { run.write_events() } else { Ok(()) };
        }
        let device = match self.ranks.count() {
            1 => model.engine.device(),
            count => format!("{} of each of {count} ranks", model.engine.device()),
        };
        note(&announcement(settings, done, &device));
        let mut order = schedule::order_from(done + 1, questions.len(), settings);
        let mut progress = Progress::new("Training", train.steps - done);
        let mut watch = Watch::default();
        for step in done + 1..=train.steps {
            let start = Instant::now();
            let batch: Vec<_> =
                order.by_ref().take(train.questions).map(|at| &questions[at]).collect();
            let adamw = settings.adamw(schedule::learning_rate(step, settings));
            let (mut metrics, samples) = self.take_step(settings, model, (step, &batch), &adamw)?;
            (metrics.step, metrics.learning_rate) = (step, adamw.learning_rate);
            metrics.seconds = start.elapsed().as_secs_f64();

            leads.then(|| run.log_step(&metrics, &samples)).transpose()?;
            if step % train.save_every == 0 || step == train.steps {
                leads.then(|| run.write_events()).transpose()?;
                run.save_checkpoint(step, &model.engine)?;
            }
            progress.advance(1, &metrics.status());
            watch.warning(&metrics).inspect(|warning| progress.note(warning));
        }
        Ok(())
    }

    fn take_step<'a>(
        &self,
        settings: &Settings,
        model: &mut ChatModel,
        (step, batch): (usize, &[&Question<'a>]),
        adamw: &AdamW,
    ) -> Result<(StepMetrics, Vec<Sample<'a>>)> {
        let mut samples = Vec::new();
        let metrics = match settings.method.learning() {
            Learning::Supervised(cue) => {
                let gold = |row: &Row| settings.prompt.style.demonstration("", &row.answers[0]);
                let examples: Vec<_> =
                    batch.iter().map(|it| (it.prompts.of(cue), gold(it.row))).collect();
                supervise::step(model, &examples, adamw)?
            }
            Learning::Reinforcement(terms) => {
                let mut reinforce = Reinforce::new(settings, terms, &model.chat.stop_tokens);
                reinforce.advantage = self.advantage.as_deref();
                let prompts: Vec<_> = batch.iter().map(|question| &question.prompts).collect();
                reinforce.step(&mut model.engine, (step, &prompts), adamw, &mut |answer| {
                    let row = batch[answer.question].row;
                    let reply = grade(&model.chat, &answer.completion, row, settings)?;
                    let reward = self.reward_for(row, &reply, settings);
                    let (id, question) = (row.id.as_deref(), row.question.as_str());
                    samples.push(Sample {
                        step,
                        id,
                        question,
                        group: answer.cue,
                        text: reply.text,
                        reward,
                    });
                    Ok(reward)
                })?
            }
        };
        Ok((metrics, samples))
    }

    fn reward_for(&self, row: &Row, reply: &Reply, settings: &Settings) -> f64 {
        match &self.reward {
            Some(reward) => reward(row, reply),
            None => {
                settings.reward.exact_match * f64::from(reply.correct)
                    + settings.reward.f1 * reply.f1
                    + settings.format_reward() * f64::from(reply.well_formed)
            }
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
    if let Learning::Reinforcement(_) = settings.method.learning() {
        text += &format!(
            ", with {} replies of up to {} tokens at temperature {}, top-k {} and top-p {}",
            sampling.parametric + sampling.contextual,
            settings.answer_tokens(),
            sampling.temperature,
            sampling.top_k.map_or("off".to_owned(), |k| k.to_string()),
            sampling.top_p
        );
    }
    text + "."
}
