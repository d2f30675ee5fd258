//! All that training writes into a run folder. Every rank makes the same calls, since saving
//! weights needs them all, and only the first touches the disk.

use std::fs;
use std::path::Path;

use kr1_engine::{Model, Ranks};
use serde::Serialize;

use super::checkpoints::{BEST_FILE, BestCheckpoint, OPTIMIZER_FILE, PARAMETERS_FILE};
use super::{
    CALIBRATION_FILE, CONFIG_FILE, METRICS_FILE, ORIGIN_FILE, PRIMED_FILE, Run, SAMPLES_FILE,
    START_FILE, TRAINED_ON_FILE, VALIDATION_FILE, digests, events, logs,
};
use crate::data::{self, Row};
use crate::grade::calibration::Calibration;
use crate::util::console::note;
use crate::util::files;
use crate::{Error, Result};

pub(crate) struct RunWriter {
    pub run: Run,
    is_first_rank: bool,
}

impl RunWriter {
    pub fn new(run: Run, ranks: &Ranks) -> Self {
        Self { run, is_first_rank: ranks.leads() }
    }

    /// Records the starting model. The folder is a run once its last file is written.
    pub fn create(&self, start: &Model, rows: &[Row], validation: &[Row]) -> Result<()> {
        // Without their passages, which may be large and are not needed to recognise a fact.
        let rows: Vec<Row> = rows
            .iter()
            .map(|row| Row { passages: Vec::new(), context: None, ..row.clone() })
            .collect();
        self.write(TRAINED_ON_FILE, |path| data::save_rows(path, &rows))?;
        self.save_tensors(&self.run.folder.join(START_FILE), |path| start.save_parameters(path))?;
        self.save_settings()?;
        self.save_origin(validation)
    }

    pub fn save_origin(&self, validation: &[Row]) -> Result<()> {
        if !validation.is_empty() {
            self.write(VALIDATION_FILE, |path| {
                data::save_rows(path, validation)?;
                digests::record(path, path)
            })?;
        }
        // Laid out, since messages send people to edit it.
        let text = format!("{:#}\n", serde_json::json!(self.run.origin));
        self.write(ORIGIN_FILE, |path| files::write_text(path, &text))
    }

    pub fn save_settings(&self) -> Result<()> {
        let text = self.run.settings.to_table()?.to_string();
        self.write(CONFIG_FILE, |path| files::write_text(path, &text))
    }

    pub fn save_supervised_start(&self, model: &Model) -> Result<()> {
        self.save_tensors(&self.run.folder.join(PRIMED_FILE), |path| model.save_parameters(path))
    }

    pub fn save_calibration(&self, calibration: &Calibration) -> Result<()> {
        self.write(CALIBRATION_FILE, |path| files::write_json(path, calibration))
    }

    /// Drops the lines that were logged after the last checkpoint.
    pub fn rewind_logs(&self) -> Result<()> {
        if !self.is_first_rank {
            return Ok(());
        }
        let (run, step) = (&self.run, self.run.saved_step());
        logs::LOGS.iter().try_for_each(|log| run.check_log(log))?;
        let gone: Vec<_> =
            logs::LOGS.into_iter().filter(|log| !run.folder.join(log).exists()).collect();
        for log in logs::LOGS {
            logs::truncate_log(&run.folder.join(log), step)?;
        }
        if step > 0 && !gone.is_empty() {
            note(&format!(
                "warning: the lines of {} up to step {step} are gone",
                gone.join(" and ")
            ));
            run.record_logs(step)?;
        }
        Ok(())
    }

    pub fn log_step(&self, metrics: &impl Serialize, samples: &[impl Serialize]) -> Result<()> {
        self.write(SAMPLES_FILE, |path| logs::append_lines(path, samples))?;
        self.write(METRICS_FILE, |path| logs::append_lines(path, &[metrics]))
    }

    pub fn write_events(&self) -> Result<()> {
        self.write("tensorboard", |folder| events::write_events(folder, &self.run.metrics()?))
    }

    /// Before more steps, which would outdate it.
    pub fn discard_report(&self) -> Result<()> {
        let path = self.run.report_file();
        if self.is_first_rank && path.exists() {
            fs::remove_file(&path).map_err(Error::writing(&path))?;
        }
        Ok(())
    }

    pub fn save_checkpoint(
        &mut self,
        step: usize,
        best: Option<BestCheckpoint>,
        model: &Model,
    ) -> Result<()> {
        // The checkpoint before stays whole, with its own best, in case this one is ever damaged.
        let kept = [self.run.saved_step(), self.run.policy_step(), step];
        let folder = self.run.checkpoint(step);
        if let Some(best) = best
            && self.is_first_rank
        {
            files::write_json(&folder.join(BEST_FILE), &best)?;
        }
        self.save_tensors(&folder.join(OPTIMIZER_FILE), |path| model.save_optimizer(path))?;
        if self.is_first_rank {
            self.run.record_logs(step)?;
        }
        self.save_tensors(&folder.join(PARAMETERS_FILE), |path| model.save_parameters(path))?;
        self.run.best = best;
        if self.is_first_rank {
            for old in self.run.checkpoint_steps().filter(|old| !kept.contains(old)) {
                let old = self.run.checkpoint(old);
                fs::remove_dir_all(&old).map_err(Error::writing(&old))?;
            }
        }
        Ok(())
    }

    fn write(&self, name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if self.is_first_rank { write(&self.run.folder.join(name)) } else { Ok(()) }
    }

    /// The engine gathers the tensors from every rank, and itself writes only on the first.
    fn save_tensors(
        &self,
        path: &Path,
        save: impl Fn(&Path) -> kr1_engine::Result<()>,
    ) -> Result<()> {
        if !self.is_first_rank {
            return Ok(save(path)?);
        }
        // The digest comes first, so that no whole file is ever without it.
        files::replace(path, |partial| {
            save(partial)?;
            digests::record(path, partial)
        })
    }
}
