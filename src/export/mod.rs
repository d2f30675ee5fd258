//! Writes a run's trained policy in the formats that Transformers, PEFT and vLLM load.

mod card;
mod formats;
mod probe;

use std::path::{Path, PathBuf};

use kr1_engine::Dtype;
use probe::Probe;
use serde::Serialize;

use crate::config::MachineSettings;
use crate::model::{PROMPT_FILE, peft, prompt_file_text};
use crate::run::Run;
use crate::util::console::note;
use crate::util::files::{self, Staging};
use crate::{Error, Result};

pub(crate) struct Exporter {
    pub merges: bool,
    pub dtype: Dtype,
    /// Where the export is compared with the run.
    pub machine: MachineSettings,
    /// Where to write the run's logits on the sample prompt.
    pub logits_file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Adapter,
    Model,
}

/// What was written. It serializes to what `kr1 export --json` prints.
#[derive(Serialize)]
pub(crate) struct Exported {
    pub kind: Kind,
    pub dtype: Dtype,
    pub step: usize,
    /// `None` when the models could not be run here.
    pub logit_difference: Option<LogitDifference>,
}

/// The largest differences from the run's logits, on a sample prompt.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct LogitDifference {
    /// What rounding cost.
    pub exported: f32,
    /// What training changed, for scale.
    pub untrained: f32,
}

impl Exporter {
    pub fn export(&self, model: &str, out: &Path) -> Result<Exported> {
        let run = Run::named(model)?.ok_or_else(|| {
            Error::Input(format!("{model:?} is not a run folder; give the --out of kr1 train"))
        })?;
        if self.logits_file.as_ref().is_some_and(|file| file.starts_with(out)) {
            return Err(Error::Input("--logits must name a file outside --out".to_owned()));
        }
        let staging = Staging::new(out)?;
        let folder = staging.folder();
        if !run.is_finished() {
            note(&format!("The run is unfinished: it has reached step {}.", run.saved_step()));
        }
        let source = run.base_files()?;
        let policy = formats::Policy::open(&run, &source)?;
        let is_whole = self.merges || run.settings.tuning.full;
        let dtype = self.dtype;

        formats::write_chat_files(&source, &run.settings, &folder)?;
        files::write_text(&folder.join(PROMPT_FILE), &prompt_file_text(&run.settings)?)?;
        if is_whole {
            formats::write_model_config(&source, dtype, &folder)?;
            policy.write_whole(dtype, &folder)?;
        } else {
            policy.write_adapter(dtype, &folder)?;
            formats::write_adapter_config(&source, run.settings.tuning, &folder)?;
        }
        let exported = Exported {
            kind: if is_whole { Kind::Model } else { Kind::Adapter },
            dtype,
            step: run.policy_step(),
            logit_difference: self.compare(&run, &folder)?,
        };
        let card = card::text(&run, &source, &exported)?;
        files::write_text(&folder.join("README.md"), &card)?;
        staging.publish()?;
        if !is_whole && Path::new(&source.base_model).is_dir() {
            note(&format!(
                "{} gives only the name of the base model's folder. For PEFT, or on another machine, \
                 have that folder in the working directory.",
                peft::ADAPTER_CONFIG_FILE
            ));
        }
        Ok(exported)
    }

    /// Exporting needs little memory, so a model that is too large to run here is still written.
    fn compare(&self, run: &Run, folder: &Path) -> Result<Option<LogitDifference>> {
        let compared = Probe::of_run(run, &self.machine)
            .and_then(|probe| Ok((probe.difference(folder)?, probe)));
        match (compared, &self.logits_file) {
            (Ok((difference, probe)), file) => {
                if let Some(file) = file {
                    probe.write(file)?;
                }
                Ok(Some(difference))
            }
            (Err(cause), Some(_)) => Err(cause),
            (Err(cause), None) => {
                note(&format!("warning: the export was not compared with the run: {cause}"));
                Ok(None)
            }
        }
    }
}

impl Exported {
    /// Such as "a PEFT adapter in float32".
    pub fn what(&self) -> String {
        let kind = match self.kind {
            Kind::Adapter => "a PEFT adapter",
            Kind::Model => "a whole Transformers model",
        };
        format!("{kind} in {}", self.dtype.torch_name())
    }
}

impl LogitDifference {
    pub fn sentence(self) -> String {
        let Self { exported, untrained } = self;
        format!(
            "On a sample prompt, its logits differ from the run's by at most {exported:.5}; \
             training moved them by up to {untrained:.5}."
        )
    }
}
