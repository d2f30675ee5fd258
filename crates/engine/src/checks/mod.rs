//! Self-tests: every kernel against its plain reference, and a GPU's training step against the
//! CPU's. `cargo test`, `kr1 doctor` and the opening of a GPU all run these.

mod kernels;
mod step;

use std::sync::Arc;

use crate::backend::cpu::{Cpu, Vectors};
use crate::backend::cuda::Cuda;
use crate::backend::{Backend, View};
use crate::{Error, Ranks, Result};

/// How far a group of kernels is from its reference.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Check {
    pub device: String,
    pub name: &'static str,
    /// The largest difference in any output, as a share of that output's largest magnitude.
    pub error: f32,
    pub limit: f32,
    pub passed: bool,
}

impl Check {
    fn new(device: &str, name: &'static str, error: f32, limit: f32) -> Self {
        Self { device: device.to_owned(), name, error, limit, passed: error <= limit }
    }
}

/// Infinite where a number is NaN, so that it cannot pass.
fn worst_error(found: &[Vec<f32>], expected: &[Vec<f32>]) -> f32 {
    assert!(found.iter().map(Vec::len).eq(expected.iter().map(Vec::len)));
    let errors = found.iter().zip(expected).flat_map(|(found, expected)| {
        let scale = expected.iter().fold(f32::MIN_POSITIVE, |max, value| value.abs().max(max));
        found.iter().zip(expected).map(move |(found, expected)| (found - expected).abs() / scale)
    });
    errors.map(|error| if error.is_nan() { f32::INFINITY } else { error }).fold(0.0, f32::max)
}

/// Tests every CPU kernel, on each instruction set that this processor has.
pub fn check_cpu() -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for vectors in Vectors::available() {
        // An odd number of threads divides no work evenly.
        let (cpu, device) = (Cpu::new(vectors, Some(3))?, format!("CPU ({})", vectors.name()));
        checks.extend(cpu.enter(|| kernels::check(&cpu, &device, usize::MAX))?);
    }
    Ok(checks)
}

/// A GPU that could be opened, and has yet to be trusted.
pub struct Gpu(Arc<Cuda>);

impl Gpu {
    /// Opens the first GPU. An error says what is missing, and how to get it.
    pub fn open() -> Result<Self> {
        Ok(Self(Arc::new(Cuda::open(0)?)))
    }

    /// Tests every kernel, and whole training steps of a tiny model.
    pub fn check(&self) -> Result<Vec<Check>> {
        let (cuda, device) = (&self.0, self.0.describe());
        let mut checks = cuda.enter(|| kernels::check(&**cuda, &device, usize::MAX))?;
        checks.extend(step::check(cuda, &device)?);
        Ok(checks)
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

/// Opens a GPU, and refuses it unless every kernel is right at one size.
pub(crate) fn trusted_gpu(index: usize) -> Result<Cuda> {
    let cuda = Cuda::open(index)?;
    let checks = cuda.enter(|| kernels::check(&cuda, &cuda.describe(), 1))?;
    match checks.into_iter().find(|check| !check.passed) {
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
        for check in check_cpu().unwrap() {
            assert!(check.passed, "{check:?}");
        }
    }

    #[test]
    fn a_nan_is_an_infinite_error() {
        let error = |found| worst_error(&[vec![found, 4.0]], &[vec![1.0, 4.0]]);
        assert_eq!([1.0, 2.0, f32::NAN].map(error), [0.0, 0.25, f32::INFINITY]);
    }
}
