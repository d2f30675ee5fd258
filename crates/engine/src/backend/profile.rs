//! Where the time goes, by kind of kernel.

use std::sync::Mutex;
use std::time::Instant;

/// The time that one kind of kernel took.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct KernelTime {
    pub kernel: &'static str,
    pub seconds: f64,
    /// Floating-point operations, counted for matrix products only.
    pub flops: f64,
}

/// What the host spent on recording and instantiating CUDA graphs, one for each burst of decoding.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct GraphCost {
    pub graphs: usize,
    pub seconds: f64,
}

#[derive(Default)]
pub(super) struct Profile(Mutex<Vec<KernelTime>>);

impl Profile {
    pub fn time<R>(&self, kernel: &'static str, flops: usize, work: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let result = work();
        self.add(kernel, start.elapsed().as_secs_f64(), flops as f64);
        result
    }

    pub fn add(&self, kernel: &'static str, seconds: f64, flops: f64) {
        let mut times = self.0.lock().expect("no holder of the lock panics");
        match times.iter_mut().find(|time| time.kernel == kernel) {
            Some(time) => {
                time.seconds += seconds;
                time.flops += flops;
            }
            None => times.push(KernelTime { kernel, seconds, flops }),
        }
    }

    pub fn take(&self) -> Vec<KernelTime> {
        std::mem::take(&mut self.0.lock().expect("no holder of the lock panics"))
    }
}
