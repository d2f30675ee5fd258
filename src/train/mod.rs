//! Training: opens or resumes a run, and then takes steps, checks and saves until it is done.

mod distill;
mod lesson;
mod metrics;
pub(crate) mod objective;
mod plan;
mod reward;
mod reward_command;
mod rl;
mod schedule;
mod sft;
pub(crate) mod trainer;
mod training_set;
mod validation;
mod warmup;

use std::path::{Path, PathBuf};
use std::time::Instant;

use kr1_engine::{AdamW, Model, Ranks};
pub(crate) use lesson::{Lesson, Question};
use metrics::{StallWatch, StepLog};
use objective::Objective;
use plan::Plan;
pub(crate) use reward::{Grade, RowGrader};
pub(crate) use reward_command::RewardCommand;
use reward_command::RewardProgram;
use rl::Reinforcement;
use training_set::TrainingSet;
pub(crate) use validation::{at_most, hold_out};
pub(crate) use warmup::warm_up;

use crate::config::Settings;
use crate::config::method::Learning;
use crate::data::Row;
use crate::model::ChatModel;
use crate::model::local::Local;
use crate::model::rollout::Rollout;
use crate::run::{BestCheckpoint, Origin, Run, RunWriter};
use crate::search::rollouts::Rollouts;
use crate::util::console::{Progress, note};
use crate::util::signals::GracefulStop;
use crate::{Error, Result};

/// What a caller may add to the settings.
#[derive(Default)]
pub(crate) struct Options {
    pub resumes: bool,
    pub validation: Vec<Row>,
    pub reward: Option<Box<reward::RewardFunction>>,
    pub reward_command: Option<RewardCommand>,
    pub advantage: Option<Box<rl::AdvantageFunction>>,
    /// A run whose starting model this one takes as its own.
    pub shared_start: Option<PathBuf>,
    pub ranks: Ranks,
}

/// Does whatever is left of the run in `folder`, which may be all of it.
pub(crate) fn train(
    settings: &Settings,
    options: &Options,
    rows: &[Row],
    folder: &Path,
) -> Result<Run> {
    let mut plan = Plan::new(settings, options, rows, folder)?;
    if let Some(run) = plan.complete_run()? {
        tell_best(&run);
        return Ok(run);
    }
    // Before the model loads, so that a second process is told at once. A new folder is made only
    // once the model and the rows have been accepted.
    if folder.exists() {
        plan.lock()?;
    }
    let settings = &plan.settings.clone();
    let rollouts = Rollouts::open([settings.recipe().rollout], settings)?;
    // The reward program gets ready while the model loads.
    let program = match &options.reward_command {
        Some(command) => Some(RewardProgram::start(command, &options.ranks)?),
        None => None,
    };
    let mut model = plan.load_model()?;
    let rollout = &*rollouts.of(settings.recipe().rollout, &model, settings);
    let count =
        (settings.train.steps * settings.train.questions).max(warmup::lessons_to_prime(settings));
    let set =
        TrainingSet::new(&mut model, rollout, [&plan.rows, &plan.validation], count, settings)?;
    plan.lock()?;

    let mut writer = resume_or_create(&plan, &mut model)?;
    warmup::prime(&mut model, rollout, &set.lessons, &writer)?;
    model.engine.set_reference();
    TrainingLoop { settings, options, set: &set, rollout, program: program.as_ref() }
        .run(&mut model, &mut writer)?;
    // The other ranks read what the first has written.
    options.ranks.gather(())?;
    tell_best(&writer.run);
    if writer.run.is_to_be_calibrated() {
        validation::calibrate(&mut model, &plan.validation, &writer)?;
    }
    Ok(writer.run)
}

struct TrainingLoop<'a> {
    settings: &'a Settings,
    options: &'a Options,
    set: &'a TrainingSet,
    rollout: &'a dyn Rollout,
    program: Option<&'a RewardProgram<'a>>,
}

impl TrainingLoop<'_> {
    /// From the last checkpoint to the last step.
    fn run(&self, model: &mut ChatModel, writer: &mut RunWriter) -> Result<()> {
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
        let mut learners = Learners::new(settings, self.rollout, &model.chat.stop_tokens);
        learners.reinforcement.advantage = self.options.advantage.as_deref();
        let mut order = schedule::order_from(done + 1, self.set.lessons.len(), settings);
        let mut progress = Progress::new("Training", train.steps - done);
        let mut watch = StallWatch::new(settings.reward.wrong_cost.is_some());

        for step in done + 1..=train.steps {
            let start = Instant::now();
            let lessons: Vec<_> =
                order.by_ref().take(train.questions).map(|at| &self.set.lessons[at]).collect();
            let adamw = settings.adamw(schedule::learning_rate(step, settings));
            let (reward, program) = (self.options.reward.as_deref(), self.program);
            let grader = &mut RowGrader { chat: &model.chat, settings, reward, program };
            let StepLog { mut metrics, samples } =
                learners.step(&mut model.engine, step, &lessons, grader, &adamw)?;
            metrics.seconds = start.elapsed().as_secs_f64();

            let is_checked = step % settings.validation.every == 0 || step == train.steps;
            if is_checked && !self.set.checks.is_empty() {
                let mut policy = Local { model, rollout: self.rollout };
                let score = validation::score(&mut policy, &self.set.checks, settings)?;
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

    fn device(&self, model: &ChatModel) -> String {
        match self.options.ranks.count() {
            1 => model.engine.device(),
            count => format!("{} of each of {count} ranks", model.engine.device()),
        }
    }
}

/// The reinforcement learner and the supervised one. Their gradients are summed.
pub(crate) struct Learners<'a> {
    reinforcement: Reinforcement<'a>,
    /// The weight of the supervised loss.
    example_weight: f32,
    /// Optimizer updates on each step's samples.
    updates: usize,
}

impl<'a> Learners<'a> {
    pub fn new(settings: &Settings, rollout: &'a dyn Rollout, stop_tokens: &[u32]) -> Self {
        let mut sampling = settings.engine_sampling();
        sampling.stop_tokens = stop_tokens.to_vec();
        let (objective, seed) = (Objective::new(settings), settings.seed);
        let reinforcement = Reinforcement { objective, sampling, seed, rollout, advantage: None };
        let (example_weight, updates) = match settings.recipe().learning {
            Learning::Reinforcement => (settings.distill.weight as f32, settings.train.updates),
            Learning::GoldAnswers | Learning::OwnReplies => (1.0, 1),
        };
        Self { reinforcement, example_weight, updates }
    }

    pub fn step(
        &self,
        model: &mut Model,
        step: usize,
        lessons: &[&Lesson],
        grader: &mut dyn Grade,
        adamw: &AdamW,
    ) -> Result<StepLog> {
        let rl = &self.reinforcement;
        let questions = rl.sample(model, step, lessons, grader)?;
        let advantages = rl.advantages(&questions)?;
        let mut sequences = rl.sequences(&questions, &advantages);
        rl.score_under_reference(model, &mut sequences)?;
        let examples: Vec<_> = lessons.iter().flat_map(|lesson| &lesson.examples).collect();

        let mut log = StepLog::new(step, &questions, &advantages);
        log.metrics.learning_rate = adamw.learning_rate;
        for update in 0..self.updates {
            let (mut reinforced, mut supervised) = (None, None);
            if !questions.is_empty() {
                reinforced = Some(rl.backward(model, &mut sequences, update == 0)?);
            }
            if !examples.is_empty() {
                supervised = Some(sft::backward(model, &examples, self.example_weight)?);
            }
            log.metrics.add_update(reinforced, supervised, &model.update(adamw)?, self.updates);
        }
        Ok(log)
    }
}

/// Leaves the model with the weights of the run's `reference_file`.
fn resume_or_create(plan: &Plan, model: &mut ChatModel) -> Result<RunWriter> {
    let ranks = &plan.options.ranks;
    if let Some(earlier) = plan.earlier_run()? {
        model.engine.load_parameters(&earlier.reference_file()?)?;
        let writer = RunWriter::new(earlier, ranks);
        // A finished run may have been given validation rows.
        if writer.run.is_finished() {
            writer.save_origin(&plan.validation)?;
        }
        return Ok(writer);
    }
    let warmed_up = reach_start(plan, model)?;
    let run = Run {
        folder: plan.folder.to_owned(),
        settings: plan.settings.clone(),
        origin: Origin { warmed_up, ..plan.origin.clone() },
        best: None,
    };
    let writer = RunWriter::new(run, ranks);
    writer.create(&model.engine, &plan.rows, &plan.validation)?;
    Ok(writer)
}

/// Makes the model the one that training starts from, and returns whether it was warmed up.
fn reach_start(plan: &Plan, model: &mut ChatModel) -> Result<bool> {
    if let Some(folder) = &plan.options.shared_start {
        let shared = Run::open(folder)?;
        model.engine.load_parameters(&shared.start_file()?)?;
        return Ok(shared.origin.warmed_up);
    }
    if let Some(parent) = &plan.parent {
        model.engine.load_parameters(&parent.policy_file()?)?;
    }
    warmup::prepare(model, &plan.rows, &plan.settings)
}

fn tell_best(run: &Run) {
    let Some(best) = run.best else { return };
    if run.saved_step() < run.settings.train.steps {
        note(&format!(
            "Stopped early at step {}; a higher --patience would go on.",
            run.saved_step()
        ));
    }
    note(&format!(
        "Keeping step {}, which scored {:.3} on the validation rows.",
        best.best_step, best.best_score
    ));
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
