//! Training: from settings and rows to a run folder.

mod metrics;
mod reinforce;
mod schedule;
mod steps;
mod supervise;
mod warmup;

use std::path::{Path, PathBuf};

use kr1_engine::Ranks;
use reinforce::AdvantageFunction;
pub(crate) use reinforce::Reinforce;
pub(crate) use warmup::warm_up;

use crate::console::note;
use crate::data::{Row, counted_rows};
use crate::eval::Reply;
use crate::model::ChatModel;
use crate::prompt::Question;
use crate::run::{Origin, Run, files};
use crate::settings::Schedule;
use crate::{Advantages, Error, Result, Rewards, Settings};

type RewardFunction = dyn Fn(&Row, &Reply) -> f64 + Send + Sync;

/// Trains a model and records the run in a folder.
pub struct Trainer {
    settings: Settings,
    resumes: bool,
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
        let origin = Origin {
            base_model: parent.as_ref().map_or(&settings.model, |it| &it.origin.base_model).clone(),
            rows_fingerprint: files::fingerprint(rows),
            warmed_up: false,
        };
        let earlier = self.earlier_run(folder, &settings, &origin)?;
        let seen = (origin.rows_fingerprint.clone(), earlier.as_ref().map(Run::saved_step));
        if self.ranks.gather(seen.clone())?.iter().any(|other| *other != seen) {
            let rule = "every rank must see the same data file and the same --out folder";
            return Err(Error::Input(rule.to_owned()));
        }
        if earlier.as_ref().is_some_and(|run| run.saved_step() == settings.train.steps) {
            return Ok(());
        }

        let base_model = &earlier.as_ref().map_or(&origin, |run| &run.origin).base_model;
        let base = Settings { model: base_model.clone(), ..settings.clone() };
        let mut model =
            ChatModel::load_among(&self.ranks, &base, settings.tuning.engine_tuning(), true)?;
        let questions =
            model.questions(&schedule::rows_in_use(rows, &settings), &settings, true)?;
        warn_of_hopeless_rows(&model, &questions, &settings)?;
        let leads = self.ranks.leads();
        let _lock = leads.then(|| files::lock(folder)).transpose()?;
        // Asked again now that nobody else can change the answer.
        let run = match self.earlier_run(folder, &settings, &origin)? {
            Some(earlier) => {
                model.engine.load_parameters(&earlier.start_file())?;
                Run { settings, ..earlier }
            }
            None => {
                let warmed_up = self.reach_start(&mut model, rows, &settings, parent.as_ref())?;
                Run::create(folder, settings, Origin { warmed_up, ..origin }, &model.engine)?
            }
        };
        model.engine.set_reference();
        self.take_steps(&run, &mut model, &questions)?;
        leads.then(|| run.write_report(run.settings.wrong_share)).transpose().map(drop)
    }

    /// The settings as the run records them, and the run that `model` names, if it names one.
    fn resolve(&self) -> Result<(Settings, Option<Run>)> {
        let mut settings = self.settings.clone();
        let parent = Run::named(&settings.model)?;
        if let Some(parent) = &parent {
            settings.tuning = parent.settings.tuning;
        }
        // So that the run opens from any working directory.
        if let Ok(folder) = std::fs::canonicalize(&settings.model) {
            settings.model = folder.to_string_lossy().into_owned();
        }
        Ok((settings.resolved(), parent))
    }

    /// The run to go on with. Anything else in the folder is an error, never overwritten.
    fn earlier_run(
        &self,
        folder: &Path,
        settings: &Settings,
        origin: &Origin,
    ) -> Result<Option<Run>> {
        let refuse = |why: &str| Err(Error::Input(format!("{} {why}", folder.display())));
        if files::is_vacant(folder) || Run::was_abandoned(folder) {
            return Ok(None);
        }
        if !Run::exists(folder) {
            return refuse("is not empty; choose another --out");
        }
        if !self.resumes {
            return refuse(
                "already holds a run; add --resume to go on with it, or choose another --out",
            );
        }
        let run = Run::open(folder)?;
        let mut before = run.settings.clone();
        // These change no step that was already taken.
        if before.train.schedule == Schedule::Constant {
            before.train.steps = settings.train.steps;
        }
        before.train.save_every = settings.train.save_every;
        (before.wrong_share, before.machine) = (settings.wrong_share, settings.machine.clone());
        before.train_file.clone_from(&settings.train_file);
        if let Some(change) = before.first_difference(settings)? {
            return refuse(&format!("holds a run with other settings: {change}"));
        }
        if run.origin.rows_fingerprint != origin.rows_fingerprint {
            return refuse("holds a run on other rows: the data has changed since it began");
        }
        if run.saved_step() > settings.train.steps {
            return refuse(&format!("holds a run that is already at step {}", run.saved_step()));
        }
        Ok(Some(run))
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
            model.engine.load_parameters(&parent.latest_file())?;
        }
        warmup::prepare(model, rows, settings)
    }
}

fn warn_of_hopeless_rows(
    model: &ChatModel,
    questions: &[Question],
    settings: &Settings,
) -> Result<()> {
    let mut too_long = 0;
    for question in questions {
        let replies =
            question.row.answers.iter().map(|it| settings.prompt.style.demonstration("", it));
        let lengths = replies.map(|reply| Ok(model.chat.encode_reply(&reply)?.len()));
        let shortest = lengths.collect::<Result<Vec<_>>>()?.into_iter().min();
        too_long += usize::from(shortest > Some(settings.answer_tokens()));
    }
    if too_long > 0 {
        note(&format!(
            "warning: the answers of {} are longer than a reply may be; raise sampling.max_tokens from {}",
            counted_rows(too_long),
            settings.answer_tokens()
        ));
    }
    if !questions.is_empty() && questions.iter().all(|it| it.row.passages.is_empty()) {
        note("warning: no row has passages, so there is nothing for the model to weigh");
    }
    Ok(())
}
