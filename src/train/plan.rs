//! What a run is to be: its settings, its rows and its base model's files.

use std::borrow::Cow;
use std::path::Path;

use super::Options;
use super::validation::{hold_out, without};
use crate::config::method::Learning;
use crate::config::{Precision, Settings};
use crate::data::{self, ReadOptions, Row};
use crate::model::{ChatModel, ModelFiles, Pin, adapter_tuning};
use crate::run::{Origin, Run};
use crate::util::console::note;
use crate::util::files;
use crate::{Error, Result};

pub(super) struct Plan<'a> {
    pub options: &'a Options,
    pub folder: &'a Path,
    /// As the run records them.
    pub settings: Settings,
    pub origin: Origin,
    /// The run that `settings.model` names, if it names one.
    pub parent: Option<Run>,
    /// The training rows, less any that are held out.
    pub rows: Cow<'a, [Row]>,
    pub validation: Vec<Row>,
    lock: Option<files::Lock>,
}

impl<'a> Plan<'a> {
    pub fn new(
        settings: &Settings,
        options: &'a Options,
        all_rows: &'a [Row],
        folder: &'a Path,
    ) -> Result<Self> {
        settings.check()?;
        if all_rows.is_empty() {
            return Err(Error::Input("there are no rows to train on".to_owned()));
        }
        check_rewards(settings, options)?;
        // A stored run spells out the defaults of its own release, which are not the user's choices.
        let goes_on = options.resumes && Run::exists(folder);
        if let Some(warning) = settings.ignored_warning().filter(|_| !goes_on) {
            note(&warning);
        }
        let (mut settings, mut pin) = (settings.clone(), Pin::default());
        if goes_on {
            Run::follow_moves(folder, &mut settings);
            let earlier = Run::open(folder)?;
            pin = earlier.origin.pin;
            if matches!(settings.machine.precision, Precision::Auto | Precision::Fastest) {
                settings.machine.precision = earlier.settings.machine.precision;
            }
        } else if let Some(start) = &options.shared_start {
            pin = Run::open(start)?.origin.pin;
        }
        let parent = Run::named(&settings.model)?;
        let settings = as_recorded(settings, parent.as_ref(), &pin)?;
        let (rows, validation) = match held_out_before(folder, options, &settings)? {
            Some(held_out) => (without(all_rows, &held_out).into(), held_out),
            None => hold_out(all_rows, &options.validation, &settings)?,
        };
        let origin = Origin {
            base_model: parent.as_ref().map_or(&settings.model, |it| &it.origin.base_model).clone(),
            pin,
            moved_from: None,
            rows_fingerprint: files::fingerprint(all_rows),
            validation_fingerprint: (!validation.is_empty())
                .then(|| files::fingerprint(&validation)),
            warmed_up: false,
            reward_command: options.reward_command.as_ref().map(|it| it.line.clone()),
            date: Some(options.ranks.gather(jiff::Zoned::now().date())?[0]),
        };
        Ok(Self { options, folder, settings, origin, parent, rows, validation, lock: None })
    }

    /// The folder's run, if nothing of it is left to do. All ranks must find the same.
    pub fn complete_run(&self) -> Result<Option<Run>> {
        let earlier = self.earlier_run()?;
        let is_complete = match &earlier {
            Some(run) => run.is_complete()?,
            None => false,
        };
        let saved_step = earlier.as_ref().map(Run::saved_step);
        let seen = (self.origin.rows_fingerprint.clone(), saved_step, is_complete);
        if self.options.ranks.gather(seen.clone())?.iter().any(|other| *other != seen) {
            let rule = "every rank must see the same data file and the same --out folder";
            return Err(Error::Input(rule.to_owned()));
        }
        let complete = earlier.filter(|_| is_complete);
        complete.iter().try_for_each(Run::check_base_folder)?;
        Ok(complete)
    }

    /// Keeps other processes out of the folder, which it makes, until the plan is dropped.
    pub fn lock(&mut self) -> Result<()> {
        if self.lock.is_none() && self.options.ranks.leads() {
            self.lock = Some(files::lock(self.folder)?);
        }
        Ok(())
    }

    /// Also settles which files the base model's name stands for.
    pub fn load_model(&mut self) -> Result<ChatModel> {
        let ranks = &self.options.ranks;
        // Rank 0 goes first, so that a model is downloaded once.
        if !ranks.leads() {
            ranks.gather(())?;
        }
        let files = self.base_files()?;
        if ranks.leads() {
            ranks.gather(())?;
        }
        if ranks.gather(self.origin.pin.clone())?.iter().any(|other| *other != self.origin.pin) {
            return Err(Error::Input("every rank must see the same model files".to_owned()));
        }
        let tuning = self.settings.tuning.engine_tuning();
        let mut model = ChatModel::of_files(&files, ranks, &self.settings, tuning, true)?;
        model.chat.date = self.origin.date;
        Ok(model)
    }

    /// Weights that are taken over from a run belong to that run's base model.
    fn base_files(&mut self) -> Result<ModelFiles> {
        let other = match (self.earlier_run()?, &self.options.shared_start) {
            (None, Some(start)) => Some(Run::open(start)?),
            (earlier, _) => earlier,
        };
        // A resumed run, and each method of a comparison, must see the same prompts as before.
        if let Some(run) = &other {
            self.origin.date = run.origin.date;
        }
        let files = match other.as_ref().or(self.parent.as_ref()) {
            Some(run) => {
                self.origin.pin = run.origin.pin.clone();
                run.base_files()?
            }
            None => ModelFiles::locate(&self.origin.base_model)?,
        };
        if !self.origin.pin.has_digests() {
            self.origin.pin = files.pin()?;
        }
        Ok(files)
    }

    pub fn earlier_run(&self) -> Result<Option<Run>> {
        Run::to_resume(self.folder, self.options.resumes, &self.settings, &self.origin)
    }
}

/// The rows that a resumed run set aside, however a split would choose them today.
fn held_out_before(
    folder: &Path,
    options: &Options,
    settings: &Settings,
) -> Result<Option<Vec<Row>>> {
    let is_split = options.validation.is_empty() && settings.validation.share > 0.0;
    if !(is_split && options.resumes && Run::exists(folder)) {
        return Ok(None);
    }
    let file = Run::open(folder)?.validation_file()?;
    file.map(|file| Ok(data::read(&file, &ReadOptions::default())?.rows)).transpose()
}

/// A reward of the user's must not go unused in silence.
fn check_rewards(settings: &Settings, options: &Options) -> Result<()> {
    if settings.recipe().learning == Learning::Reinforcement {
        return Ok(());
    }
    let lack = format!("{} learns from no rewards", settings.system_name());
    if options.reward_command.is_some() {
        return Err(Error::Input(format!(
            "{lack}; leave --reward-command out, or choose another --method"
        )));
    }
    if options.reward.is_some() {
        note(&format!("warning: {lack}, and takes no notice of the reward function"));
    }
    Ok(())
}

/// The settings as a run records them. One that goes on from a run or an adapter keeps its tuning.
fn as_recorded(mut settings: Settings, parent: Option<&Run>, pin: &Pin) -> Result<Settings> {
    if let Some(parent) = parent {
        settings.tuning = parent.settings.tuning;
    } else if let Some(tuning) = adapter_tuning(&settings.model, pin)?
        && !settings.tuning.full
    {
        settings.tuning = tuning;
    }
    // So that the run opens from any working directory.
    if let Ok(folder) = std::fs::canonicalize(&settings.model) {
        settings.model = folder.to_string_lossy().into_owned();
    }
    for file in [&mut settings.train_file, &mut settings.validation.file].into_iter().flatten() {
        if let Ok(whole) = std::path::absolute(&file) {
            *file = whole;
        }
    }
    Ok(settings.for_training().resolved())
}
