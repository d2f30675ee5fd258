//! The training loop.

use std::time::Instant;

use kr1_engine::AdamW;
use serde::Serialize;

use super::course::Course;
use super::metrics::{StepMetrics, Watch};
use super::supervise::{self, Example};
use super::{Reinforce, Task, Trainer, reward, schedule, validation};
use crate::console::{Progress, note};
use crate::method::{Cue, Learning};
use crate::model::ChatModel;
use crate::prompt::Question;
use crate::run::{Run, Standing};
use crate::stop::Deferral;
use crate::{Error, Result, Settings};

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
        run: &mut Run,
        model: &mut ChatModel,
        course: &Course,
    ) -> Result<()> {
        let settings = run.settings.clone();
        let train = &settings.train;
        let (done, mut standing) = (run.restore(&mut model.engine)?, run.standing);
        // A resumed run may have been given more steps.
        run.save_settings()?;
        if run.ends_at(done, standing) {
            return run.write_events();
        }
        run.discard_report()?;
        let device = match self.ranks.count() {
            1 => model.engine.device(),
            count => format!("{} of each of {count} ranks", model.engine.device()),
        };
        let stop = Deferral::begin();
        note(&announcement(&settings, done, &device));
        let mut order = schedule::order_from(done + 1, course.questions.len(), &settings);
        let mut progress = Progress::new("Training", train.steps - done);
        let mut watch = Watch::new(settings.reward.wrong_cost.is_some());
        for step in done + 1..=train.steps {
            let start = Instant::now();
            let slots = order.by_ref().take(train.questions).enumerate();
            let batch: Vec<_> = slots
                .flat_map(|(slot, at)| course.questions[at].iter().map(move |it| (slot, it)))
                .collect();
            let adamw = settings.adamw(schedule::learning_rate(step, &settings));
            let (mut metrics, samples) =
                self.take_step(&settings, (model, course), (step, &batch), &adamw)?;
            (metrics.step, metrics.learning_rate) = (step, adamw.learning_rate);
            metrics.seconds = start.elapsed().as_secs_f64();

            let is_checked = step % settings.validation.every == 0 || step == train.steps;
            if is_checked && !course.validation.is_empty() {
                let score = validation::score(model, course, &settings)?;
                (metrics.validation, standing) =
                    (Some(score), Some(Standing::after(standing, step, score)));
            }
            run.log_step(&metrics, &samples)?;
            let is_last = run.ends_at(step, standing);
            let must_stop = self.ranks.gather(stop.is_asked())?.contains(&true);
            if is_last || must_stop || metrics.validation.is_some() || step % train.save_every == 0
            {
                run.write_events()?;
                run.save_checkpoint(step, standing, &model.engine)?;
            }
            if must_stop {
                return Err(Error::Failed(format!(
                    "stopped after step {step}, which is saved; to go on, run the same command (`kr1 train` with --resume)"
                )));
            }
            progress.advance(1, &metrics.status());
            watch.warning(&metrics).inspect(|warning| progress.note(warning));
            if is_last {
                break;
            }
        }
        Ok(())
    }

    fn take_step<'a>(
        &self,
        settings: &Settings,
        (model, course): (&mut ChatModel, &Course),
        (step, batch): (usize, &[(usize, &Question<'a>)]),
        adamw: &AdamW,
    ) -> Result<(StepMetrics, Vec<Sample<'a>>)> {
        let ChatModel { engine, chat, .. } = model;
        let mut samples = Vec::new();
        let metrics = match settings.method.learning() {
            Learning::Supervised(cue) => {
                let example = |(_, it): &(usize, &Question)| {
                    let gold = settings.prompt.style.demonstration("", &it.row.answers[0]);
                    Example::new(chat, it.prompts.of(cue), &gold)
                };
                supervise::step(
                    engine,
                    &batch.iter().map(example).collect::<Result<Vec<_>>>()?,
                    adamw,
                )?
            }
            Learning::Reinforcement(terms) => {
                let searcher = course.searcher(chat, settings);
                let mut reinforce = Reinforce::new(settings, terms, &chat.stop_tokens);
                (reinforce.advantage, reinforce.searcher) =
                    (self.advantage.as_deref(), searcher.as_ref());
                let tasks: Vec<_> = batch
                    .iter()
                    .map(|&(slot, it)| Task { slot, prompts: &it.prompts, context: it.row.context })
                    .collect();
                reinforce.step(engine, (step, &tasks), adamw, &mut |answer| {
                    let row = batch[answer.task].1.row;
                    let reply = answer.episode.grade(chat, row, settings)?;
                    let mut graded = reward::graded(&reply, settings);
                    graded.reward =
                        self.reward.as_ref().map_or(graded.reward, |own| own(row, &reply));
                    let (id, question) = (row.id.as_deref(), row.question.as_str());
                    let (group, text, reward) = (answer.cue, reply.text, graded.reward);
                    samples.push(Sample { step, id, question, group, text, reward });
                    Ok(graded)
                })?
            }
        };
        Ok((metrics, samples))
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
    if let Learning::Reinforcement(terms) = settings.method.learning() {
        let replies = match terms.only.is_some() || sampling.cues.is_empty() {
            true => format!("{} replies", sampling.parametric + sampling.contextual),
            false => "each cue's replies".to_owned(),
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
