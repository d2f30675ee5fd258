use std::path::PathBuf;

use serde_json::json;

use super::flags::{ModelArgs, flag, layers};
use crate::Result;
use crate::bench::{self, Workload};
use crate::demo;
use crate::util::console::print;

#[derive(clap::Args, Debug)]
pub(super) struct Bench {
    #[arg(default_value = "long")]
    workload: Workload,
    /// Steps to time
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    steps: u16,
    /// Untimed steps before them
    #[arg(long, value_name = "N", default_value_t = 1)]
    warm_steps: u16,
    /// Questions a step [default: the workload's own]
    #[arg(long, value_name = "N")]
    questions: Option<u32>,
    /// The rows of the `facts` workload [default: the built-in facts]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Print one JSON value instead of a table
    ///
    /// Its keys are workload, device, step_seconds (the median), all_step_seconds,
    /// tokens_per_second (sampled, over the whole step), peak_rss_mib, peak_device_mib, graphs,
    /// graph_seconds, peak_gflops, matmul_gflops, matmul_share_of_peak, profile,
    /// profiled_step_seconds and weights_checksum, which runs share if they agree bit for bit.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelArgs,
}

impl Bench {
    pub fn run(mut self) -> Result<()> {
        // Some workloads make their own weights.
        self.model.skips_hub = true;
        let defaults = [
            flag("model", &Some(demo::MODEL)),
            flag("train.questions", &Some(self.workload.questions())),
        ];
        let flags = [flag("train.questions", &self.questions), flag("train_file", &self.data)];
        let settings = self.model.settings(layers(&defaults), None, &flags)?;
        let timing =
            bench::run(self.workload, &settings, self.warm_steps.into(), self.steps.into())?;
        print(&if self.json { json!(timing).to_string() } else { timing.to_string() })
    }
}
