//! Training: from settings and rows to a run folder.

mod course;
mod cues;
mod metrics;
mod priming;
mod reinforce;
mod resume;
mod reward;
mod schedule;
mod steps;
mod supervise;
mod validation;
mod warmup;

use std::path::{Path, PathBuf};

use course::Course;
use kr1_engine::Ranks;
use reinforce::AdvantageFunction;
pub(crate) use reinforce::{Reinforce, Task};
pub(crate) use reward::graded;
pub(crate) use validation::{at_most, hold_out};
pub(crate) use warmup::warm_up;

use crate::console::note;
use crate::data::Row;
use crate::eval::Reply;
use crate::files;
use crate::model::{ChatModel, adapter_tuning};
use crate::run::{Origin, Run, Standing};
use crate::{Advantages, Error, Result, Rewards, Settings};

type RewardFunction = dyn Fn(&Row, &Reply) -> f64 + Send + Sync;

/// Trains a model and records the run in a folder.
pub struct Trainer {
    settings: Settings,
    resumes: bool,
    validation: Vec<Row>,
    reward: Option<Box<RewardFunction>>,
    advantage: Option<Box<AdvantageFunction>>,
    /// A run whose starting model this one takes as its own.
    shared_start: Option<PathBuf>,
    ranks: Ranks,
}

impl Trainer {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            resumes: false,
            validation: Vec::new(),
            reward: None,
            advantage: None,
            shared_start: None,
            ranks: Ranks::default(),
        }
    }

    /// Goes on from the folder's last checkpoint, if it holds a run with these settings and rows.
    #[must_use]
    pub fn resume(self, resumes: bool) -> Self {
        Self { resumes, ..self }
    }

    /// Keeps the checkpoint that does best on these rows, and calibrates its confidence on them.
    #[must_use]
    pub fn validate_on(self, rows: &[Row]) -> Self {
        Self { validation: rows.to_vec(), ..self }
    }

    /// Rewards replies with your own function instead of the `[reward]` weights.
    #[must_use]
    pub fn reward(self, reward: impl Fn(&Row, &Reply) -> f64 + Send + Sync + 'static) -> Self {
        Self { reward: Some(Box::new(reward)), ..self }
    }

    /// Lets your own function overwrite the advantages that the method gave a question's answers.
    #[must_use]
    pub fn advantage(
        self,
        advantage: impl Fn(&Rewards, &mut Advantages) + Send + Sync + 'static,
    ) -> Self {
        Self { advantage: Some(Box::new(advantage)), ..self }
    }

    /// Trains together with other processes, which must all be given the same.
    pub(crate) fn among(self, ranks: &Ranks) -> Self {
        Self { ranks: ranks.clone(), ..self }
    }

    pub(crate) fn share_start(self, run: &Path) -> Self {
        Self { shared_start: Some(run.to_owned()), ..self }
    }

    /// Warms the model up if it needs it, trains it, and writes the run into `folder`.
    pub fn run(&self, rows: &[Row], folder: &Path) -> Result<()> {
        self.settings.check()?;
        if rows.is_empty() {
            return Err(Error::Input("there are no rows to train on".to_owned()));
        }
        let (settings, parent) = self.resolve()?;
        let (train, validation) = validation::hold_out(rows, &self.validation, &settings)?;
        let origin = Origin {
            base_model: parent.as_ref().map_or(&settings.model, |it| &it.origin.base_model).clone(),
            rows_fingerprint: files::fingerprint(rows),
            validation_fingerprint: (!validation.is_empty())
                .then(|| files::fingerprint(&validation)),
            warmed_up: false,
        };
        let earlier = self.earlier_run(folder, &settings, &origin)?;
        let is_complete = earlier.as_ref().map(Run::is_complete).transpose()?;
        let seen =
            (origin.rows_fingerprint.clone(), earlier.as_ref().map(Run::saved_step), is_complete);
        if self.ranks.gather(seen.clone())?.iter().any(|other| *other != seen) {
            let rule = "every rank must see the same data file and the same --out folder";
            return Err(Error::Input(rule.to_owned()));
        }
        if is_complete == Some(true) {
            earlier.inspect(tell_standing);
            return Ok(());
        }
        // Before the model loads, so that a second process is told at once.
        let lock = || self.ranks.leads().then(|| files::lock(folder)).transpose();
        let held = folder.exists().then(lock).transpose()?;

        let base_model = &earlier.as_ref().map_or(&origin, |run| &run.origin).base_model;
        let base = Settings { model: base_model.clone(), ..settings.clone() };
        let mut model =
            ChatModel::load_among(&self.ranks, &base, settings.tuning.engine_tuning(), true)?;
        let in_use = course::rows_with_contexts(&train, &settings);
        let course = Course::new(&model, &in_use, &validation, &settings)?;
        let _lock = held.map_or_else(lock, Ok)?;
        // Asked again now that nobody else can change the answer.
        let run = match self.earlier_run(folder, &settings, &origin)? {
            Some(earlier) => {
                model.engine.load_parameters(&earlier.reference_file())?;
                // A finished run may have been given validation rows.
                if earlier.is_finished() {
                    earlier.save_origin(&validation)?;
                }
                earlier
            }
            None => {
                let warmed_up = self.reach_start(&mut model, &train, &settings, parent.as_ref())?;
                Run::create(
                    folder,
                    (settings, Origin { warmed_up, ..origin }),
                    &model.engine,
                    &validation,
                )?
            }
        };
        self.complete(run, &mut model, &course)
    }

    /// Does what is left of a run. The model holds the weights of its `reference_file`.
    fn complete(&self, mut run: Run, model: &mut ChatModel, course: &Course) -> Result<()> {
        if !run.is_primed() && run.settings.train.steps > 0 && priming::is_needed(&run.settings) {
            priming::prime(model, course, &run.settings)?;
            run.save_primed(&model.engine)?;
        }
        model.engine.set_reference();
        self.take_steps(&mut run, model, course)?;
        // The other ranks read what the first has written.
        self.ranks.gather(())?;
        tell_standing(&run);
        if run.is_to_be_calibrated() {
            validation::calibrate(model, course, &run)?;
        }
        run.writes.then(|| run.write_report(run.settings.wrong_share)).transpose().map(drop)
    }

    /// The settings as the run records them, and the run that `model` names, if it names one.
    fn resolve(&self) -> Result<(Settings, Option<Run>)> {
        let mut settings = self.settings.clone();
        let parent = Run::named(&settings.model)?;
        if let Some(parent) = &parent {
            settings.tuning = parent.settings.tuning;
        } else if let Some(tuning) =
            adapter_tuning(&settings.model)?.filter(|_| !settings.tuning.full)
        {
            settings.tuning = tuning;
        }
        // So that the run opens from any working directory.
        if let Ok(folder) = std::fs::canonicalize(&settings.model) {
            settings.model = folder.to_string_lossy().into_owned();
        }
        Ok((settings.resolved(), parent))
    }

    /// Makes the model the one that training starts from, and returns whether it was warmed up.
    fn reach_start(
        &self,
        model: &mut ChatModel,
        rows: &[Row],
        settings: &Settings,
        parent: Option<&Run>,
    ) -> Result<bool> {
        if let Some(folder) = &self.shared_start {
            let shared = Run::open(folder)?;
            model.engine.load_parameters(&shared.start_file())?;
            return Ok(shared.origin.warmed_up);
        }
        if let Some(parent) = parent {
            model.engine.load_parameters(&parent.policy_file())?;
        }
        warmup::prepare(model, rows, settings)
    }
}

fn tell_standing(run: &Run) {
    let Some(Standing { best_step, best_score, .. }) = run.standing else { return };
    if run.saved_step() < run.settings.train.steps {
        note(&format!(
            "Stopped early at step {}; a higher --patience would go on.",
            run.saved_step()
        ));
    }
    note(&format!(
        "Keeping step {best_step}, which scored {best_score:.3} on the validation rows."
    ));
}
