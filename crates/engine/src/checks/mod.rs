//! Self-tests: every kernel against its plain reference, and a GPU's training step against the
//! CPU's. `cargo test`, `kr1 doctor` and the opening of a GPU all run these.

mod fixture;
mod kernels;
mod outcome;
mod step;

use std::sync::Arc;

use kernels::Extent;
pub use outcome::Check;
use outcome::worst_error;

use crate::backend::cpu::{Cpu, InstructionSet, Int8Kernel};
use crate::backend::cuda::Cuda;
use crate::backend::{Backend, View};
use crate::{Error, Ranks, Result};

/// Tests every CPU kernel, on each instruction set that this processor has.
pub fn check_cpu() -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for simd in InstructionSet::available() {
        // An odd number of threads divides no work evenly.
        let (cpu, device) = (Cpu::new(simd, Some(3))?, format!("CPU ({})", simd.name()));
        checks.extend(cpu.enter(|| kernels::check(&cpu, &device, Extent::Thorough))?);
    }
    for kernel in Int8Kernel::available() {
        let (mut cpu, device) = (Cpu::fastest(Some(3))?, format!("CPU ({})", kernel.name()));
        cpu.int8_kernel = kernel;
        checks.push(cpu.enter(|| kernels::check_int8(&cpu, &device))?);
    }
    Ok(checks)
}

/// A GPU that could be opened, and has not been tested yet.
pub struct Gpu(Arc<Cuda>);

impl Gpu {
    /// Opens the first GPU. An error says what is missing, and how to get it.
    pub fn open() -> Result<Self> {
        Ok(Self(Arc::new(Cuda::open(0)?)))
    }

    /// Tests every kernel, and whole training steps of a tiny model.
    pub fn check(&self) -> Result<Vec<Check>> {
        check_gpu(&self.0, Extent::Thorough)
    }

    /// Tests a sum over one rank, which must change nothing. An error says why NCCL cannot be used.
    pub fn check_nccl(&self) -> Result<Check> {
        let (cuda, ranks, values) = (&self.0, Ranks::default(), vec![1.0, -2.0, 3.0]);
        cuda.connect(&ranks)?;
        let mut buffer = cuda.upload(&values)?;
        cuda.sum_over(&ranks, View::dense(&mut buffer, 0, 1, values.len()))?;
        let found = cuda.download(View::dense(&buffer, 0, 1, values.len()))?;
        Ok(Check::new(&cuda.describe(), "NCCL on one rank", worst_error(&[found], &[values]), 0.0))
    }
}

fn check_gpu(cuda: &Arc<Cuda>, extent: Extent) -> Result<Vec<Check>> {
    let device = cuda.describe();
    let mut checks = cuda.enter(|| kernels::check(&**cuda, &device, extent))?;
    // With a wrong kernel, a whole model could only fail less clearly.
    if checks.iter().all(|check| check.passed) {
        let explain = |error| match error {
            Error::Failed(cause) => {
                Error::Failed(format!("{device} failed its self-test (replayed decoding: {cause})"))
            }
            other => other,
        };
        checks.push(step::check_decoding(cuda, &device).map_err(explain)?);
        if extent == Extent::Thorough {
            checks.extend(step::check(cuda, &device)?);
        }
    }
    Ok(checks)
}

/// Opens a GPU, and refuses it unless every kernel is right at one size, and so is a replayed graph.
pub(crate) fn trusted_gpu(index: usize) -> Result<Arc<Cuda>> {
    let cuda = Arc::new(Cuda::open(index)?);
    match check_gpu(&cuda, Extent::Quick)?.into_iter().find(|check| !check.passed) {
        None => Ok(cuda),
        Some(Check { device, name, error, .. }) => Err(Error::Failed(format!(
            "{device} failed its self-test ({name}: off by {error:.1e}); please report the output \
             of `kr1 doctor`"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cpu_kernel_matches_its_reference() {
        let checks = check_cpu().unwrap();
        assert_eq!(
            checks.len(),
            5 * InstructionSet::available().len() + Int8Kernel::available().len()
        );
        for check in checks {
            assert!(check.passed, "{check:?}");
        }
    }
}
