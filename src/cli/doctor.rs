//! `kr1 doctor`: what hardware and libraries were found, and whether every kernel is right on them.

use kr1_engine::{Check, Gpu};
use serde::Serialize;

use crate::config::Device;
use crate::util::console::print;
use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct Doctor {
    /// auto tests the CPU, and a GPU if there is one; cuda tests only the GPU, and fails without one
    #[arg(long, default_value = "auto")]
    device: Device,
    /// Print one JSON value instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Findings {
    passed: bool,
    /// Whether this build can train under mpirun.
    mpi: bool,
    /// Why no GPU can be used.
    gpu_problem: Option<String>,
    /// Why a GPU cannot be joined to others.
    nccl_problem: Option<String>,
    checks: Vec<Check>,
}

impl Doctor {
    pub fn run(self) -> Result<()> {
        let mut found = Findings { mpi: cfg!(feature = "mpi"), ..Findings::default() };
        if self.device != Device::Cuda {
            found.checks = kr1_engine::check_cpu()?;
        }
        match (self.device != Device::Cpu).then(Gpu::open) {
            Some(Ok(gpu)) => {
                found.checks.extend(gpu.check()?);
                match gpu.check_nccl() {
                    Ok(check) => found.checks.push(check),
                    Err(cause) => found.nccl_problem = Some(cause.to_string()),
                }
            }
            Some(Err(cause)) if self.device == Device::Cuda => return Err(cause.into()),
            Some(Err(cause)) => found.gpu_problem = Some(cause.to_string()),
            None => {}
        }
        found.passed = found.checks.iter().all(|check| check.passed);
        print(&if self.json { serde_json::json!(found).to_string() } else { found.table() })?;
        if !found.passed {
            return Err(Error::Failed(
                "a kernel is wrong here; please report this output".to_owned(),
            ));
        }
        Ok(())
    }
}

impl Findings {
    fn table(&self) -> String {
        let mut lines = Vec::new();
        for checks in self.checks.chunk_by(|a, b| a.device == b.device) {
            lines.push(checks[0].device.clone());
            lines.extend(checks.iter().map(|Check { name, error, limit, passed, .. }| {
                let verdict = if *passed { "ok" } else { "FAILED" };
                format!("  {name:<30}{verdict:<8}error {error:.0e}, limit {limit:.0e}")
            }));
        }
        lines.extend(self.gpu_problem.iter().map(|cause| format!("No GPU can be used: {cause}.")));
        lines.extend(
            self.nccl_problem.iter().map(|cause| format!("Only one GPU can be used: {cause}.")),
        );
        lines.push(if self.mpi {
            "This build can train under mpirun and srun.".to_owned()
        } else {
            "To train under mpirun or srun, install with `--features mpi`.".to_owned()
        });
        lines.join("\n")
    }
}
