use std::num::NonZeroUsize;
use std::path::PathBuf;

use kr1_engine::Dtype;
use serde_json::json;

use crate::Result;
use crate::config::{Device, MachineSettings};
use crate::export::Exporter;
use crate::util::console::print;

#[derive(clap::Args, Debug)]
pub(super) struct Export {
    /// A run folder
    #[arg(long, value_name = "RUN")]
    model: String,
    /// The folder to make
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write a whole model instead of an adapter. A run that trained all weights always does
    #[arg(long)]
    merge: bool,
    /// 16 bits halve the size, and round away part of the training
    #[arg(long, default_value = "f32")]
    dtype: DtypeFlag,
    /// Also write the run's logits on a sample prompt, as JSON, to check another runtime against
    #[arg(long, value_name = "FILE")]
    logits: Option<PathBuf>,
    /// Print one JSON value instead of sentences
    #[arg(long)]
    json: bool,
    /// Where the export is compared with the run. A GPU's own rounding blurs the difference
    #[arg(long, default_value = "cpu", help_heading = "Machine")]
    device: Device,
    /// [default: one per core]
    #[arg(long, value_name = "N", help_heading = "Machine")]
    threads: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum DtypeFlag {
    #[value(alias = "bfloat16")]
    Bf16,
    #[value(alias = "float16")]
    F16,
    #[value(alias = "float32")]
    F32,
}

impl From<DtypeFlag> for Dtype {
    fn from(flag: DtypeFlag) -> Self {
        match flag {
            DtypeFlag::Bf16 => Self::Bf16,
            DtypeFlag::F16 => Self::F16,
            DtypeFlag::F32 => Self::F32,
        }
    }
}

impl Export {
    pub fn run(self) -> Result<()> {
        let threads = self.threads.map(NonZeroUsize::get);
        let exporter = Exporter {
            merges: self.merge,
            dtype: self.dtype.into(),
            machine: MachineSettings { device: self.device, threads, ..MachineSettings::default() },
            logits_file: self.logits,
        };
        let exported = exporter.export(&self.model, &self.out)?;
        if self.json {
            return print(&json!(exported).to_string());
        }
        let (step, out) = (exported.step, self.out.display());
        let mut lines = vec![format!("Wrote step {step} to {out}, as {}.", exported.what())];
        lines.extend(exported.logit_difference.map(|it| it.sentence()));
        if exported.dtype != Dtype::F32 {
            lines.push("--dtype f32 avoids the rounding, at twice the size.".to_owned());
        }
        print(&lines.join("\n"))
    }
}
