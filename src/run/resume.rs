//! Whether a folder holds the same run as the one that is asked for, which may then go on.

use std::path::Path;

use super::{Origin, Run};
use crate::config::{MachineSettings, Schedule, Settings};
use crate::util::files;
use crate::{Error, Result};

impl Run {
    /// The run to go on with. Anything else in the folder is an error, never overwritten.
    pub(crate) fn to_resume(
        folder: &Path,
        resumes: bool,
        settings: &Settings,
        origin: &Origin,
    ) -> Result<Option<Self>> {
        let refuse = |why: &str| Err(Error::Input(format!("{} {why}", folder.display())));
        if files::is_vacant(folder) || Self::was_abandoned(folder) {
            return Ok(None);
        }
        if !Self::exists(folder) {
            return refuse("is not empty; choose another --out");
        }
        if !resumes {
            return refuse(
                "already holds a run; add --resume to go on with it, or choose another --out",
            );
        }
        let mut run = Self::open(folder)?;
        let mut before = run.settings.resolved();
        // These change no step that was already taken.
        if before.train.schedule == Schedule::Constant {
            before.train.steps = settings.train.steps;
        }
        before.train.save_every = settings.train.save_every;
        before.validation.patience = settings.validation.patience;
        before.machine =
            MachineSettings { precision: before.machine.precision, ..settings.machine };
        // Once there is a score on the validation rows, the share is part of it.
        if run.best.is_none() {
            before.wrong_share = settings.wrong_share;
        }
        // Unused, and its defaults differ between releases.
        if !before.balances_rows() {
            before.distill = settings.distill;
        }
        before.train_file.clone_from(&settings.train_file);
        before.validation.file.clone_from(&settings.validation.file);
        if let Some(change) = before.first_difference(settings)? {
            return refuse(&format!("holds a run with other settings: {change}"));
        }
        match (&run.origin.reward_command, &origin.reward_command) {
            (before, now) if before == now => {}
            (None, _) => return refuse("holds a run that has no --reward-command"),
            (Some(before), None) => {
                return refuse(&format!(
                    "holds a run with --reward-command {before:?}. A recorded command is never run; \
                     if you trust it, give the flag again"
                ));
            }
            (Some(before), Some(_)) => {
                return refuse(&format!(
                    "holds a run with another --reward-command, {before:?}; if only its spelling \
                     has changed, correct it in {}",
                    run.origin_file().display()
                ));
            }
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
        Ok(Some(Self { settings: settings.clone(), ..run }))
    }
}
