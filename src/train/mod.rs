//! Training: from settings and rows to a run folder.

mod cues;
mod distill;
mod grade;
mod metrics;
pub(crate) mod objective;
mod plan;
mod question;
mod reinforce;
mod reward;
mod reward_command;
mod schedule;
mod supervise;
mod supervised_start;
mod thoughts;
pub(crate) mod trainer;
mod training_loop;
mod training_set;
mod validation;
mod warmup;

use std::path::{Path, PathBuf};

pub(crate) use grade::{Grade, RowGrader};
use kr1_engine::Ranks;
use plan::Plan;
pub(crate) use question::{Prompts, Question, questions};
pub(crate) use reinforce::{Batch, Reinforce, Task};
pub(crate) use reward_command::RewardCommand;
use reward_command::RewardProgram;
use training_loop::TrainingLoop;
use training_set::TrainingSet;
pub(crate) use validation::{at_most, hold_out};
pub(crate) use warmup::warm_up;

use crate::Result;
use crate::config::Settings;
use crate::data::Row;
use crate::model::ChatModel;
use crate::run::{Origin, Run, RunWriter};
use crate::search::rollouts::Rollouts;
use crate::util::console::note;

/// What a caller may add to the settings.
#[derive(Default)]
pub(crate) struct Options {
    pub resumes: bool,
    pub validation: Vec<Row>,
    pub reward: Option<Box<grade::RewardFunction>>,
    pub reward_command: Option<RewardCommand>,
    pub advantage: Option<Box<reinforce::AdvantageFunction>>,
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
    // It gets ready while the model loads.
    let program = match &options.reward_command {
        Some(command) => Some(RewardProgram::start(command, &options.ranks)?),
        None => None,
    };
    let mut model = plan.load_model()?;
    let rollout = rollouts.of(settings.recipe().rollout, &model, settings);
    let set = TrainingSet::new(&mut model, &*rollout, &plan.rows, &plan.validation, settings)?;
    plan.lock()?;

    let mut writer = resume_or_create(&plan, &mut model)?;
    supervised_start::take_if_needed(&mut model, &*rollout, &set, &writer)?;
    model.engine.set_reference();
    TrainingLoop { settings, options, set: &set, rollout: &*rollout, program: program.as_ref() }
        .run(&mut model, &mut writer)?;
    // The other ranks read what the first has written.
    options.ranks.gather(())?;
    tell_best(&writer.run);
    if writer.run.is_to_be_calibrated() {
        validation::calibrate(&mut model, &set.validation, &writer)?;
    }
    Ok(writer.run)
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
    writer.create(&model.engine, &plan.validation)?;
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
