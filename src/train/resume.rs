//! Whether a folder holds a run that these settings and rows go on with.

use std::path::Path;

use super::Trainer;
use crate::files;
use crate::run::{Origin, Run};
use crate::settings::Schedule;
use crate::{Error, Result, Settings};

impl Trainer {
    /// The run to go on with. Anything else in the folder is an error, never overwritten.
    pub(super) fn earlier_run(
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
        let mut run = Run::open(folder)?;
        let mut before = run.settings.resolved();
        // These change no step that was already taken.
        if before.train.schedule == Schedule::Constant {
            before.train.steps = settings.train.steps;
        }
        before.train.save_every = settings.train.save_every;
        (before.validation.patience, before.machine) =
            (settings.validation.patience, settings.machine.clone());
        // Once there is a score on the validation rows, the share is part of it.
        if run.standing.is_none() {
            before.wrong_share = settings.wrong_share;
        }
        before.train_file.clone_from(&settings.train_file);
        before.validation.file.clone_from(&settings.validation.file);
        if let Some(change) = before.first_difference(settings)? {
            return refuse(&format!("holds a run with other settings: {change}"));
        }
        if run.origin.rows_fingerprint != origin.rows_fingerprint {
            return refuse("holds a run on other rows: the data has changed since it began");
        }
        // Rows that come after the last step only calibrate it.
        if run.origin.validation_fingerprint.is_none() && run.saved_step() == settings.train.steps {
            run.origin.validation_fingerprint.clone_from(&origin.validation_fingerprint);
        }
        if run.origin.validation_fingerprint != origin.validation_fingerprint {
            return refuse("holds a run with other validation rows");
        }
        if run.saved_step() > settings.train.steps {
            return refuse(&format!("holds a run that is already at step {}", run.saved_step()));
        }
        Ok(Some(Run { settings: settings.clone(), writes: self.ranks.leads(), ..run }))
    }
}
