//! An open GPU with its kernels and libraries, and the steps that many calls share.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::driver::Gpu;
use super::launch::{Argument, Grid, Kernels};
use super::matmul::{Blas, Factor};
use super::memory::{Buffer, DeviceView, Memory, Number};
use super::nccl::Nccl;
use super::nvrtc::Nvrtc;
use super::timer::Timer;
use super::{compiler, libraries};
use crate::backend::Write;
use crate::{Error, Ranks, Result};

/// Rows that a tall matrix is folded to before its last sum, so that many threads share the work.
pub(super) const FOLDED_ROWS: usize = 64;

pub(crate) struct Cuda {
    pub(super) gpu: Arc<Gpu>,
    kernels: Kernels,
    blas: Blas,
    pub(super) timer: Timer,
    /// The step of the burst under way, or 0. Kernels read it, so that one graph serves every step.
    pub(super) step: Memory<u32>,
    pub(super) nccl: OnceLock<Nccl>,
    pub(super) nvrtc: (i32, i32),
    /// The first failure of a call that returns nothing. It spoils every later result.
    fault: OnceLock<Error>,
}

impl Cuda {
    /// Opens a GPU and loads the kernels. An error says what is missing and how to get it.
    pub fn open(index: usize) -> Result<Self> {
        let gpu = Gpu::open(index)?;
        let nvrtc = Nvrtc::open(gpu.cuda)?;
        libraries::require_cublas(gpu.cuda)?;
        let cache = dirs::cache_dir().map(|folder| folder.join("kr1").join("kernels"));
        let code = compiler::machine_code(gpu.capability, &nvrtc, cache.as_deref())?;
        let (kernels, blas) = (Kernels::load(&gpu, &code)?, Blas::new(&gpu)?);
        Ok(Self {
            timer: Timer::new(&gpu),
            step: Memory::from_host(&gpu, &[0])?,
            gpu,
            kernels,
            blas,
            nccl: OnceLock::new(),
            nvrtc: nvrtc.version,
            fault: OnceLock::new(),
        })
    }

    /// Joins the other ranks' GPUs. Every rank must call this.
    pub fn connect(&self, ranks: &Ranks) -> Result<()> {
        self.gpu.bind()?;
        let _ = self.nccl.set(Nccl::connect(&self.gpu, ranks)?);
        Ok(())
    }

    /// Keeps a failure for the next call that can report it.
    pub(super) fn defer(&self, work: impl FnOnce() -> Result<()>) {
        if let Err(fault) = self.healthy().and_then(|()| work()) {
            let _ = self.fault.set(fault);
        }
    }

    pub(super) fn healthy(&self) -> Result<()> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn fetch<T: bytemuck::Pod>(&self, memory: &Memory<T>) -> Result<Vec<T>> {
        self.healthy()?;
        memory.read(0..memory.len())
    }

    pub(super) fn launch(&self, kernel: &str, grid: Grid, arguments: &[&dyn Argument]) {
        self.defer(|| self.kernels.launch(&self.timer, kernel, grid, arguments));
    }

    /// Launches a kernel that visits each number of `over`.
    pub(super) fn each(&self, kernel: &str, over: DeviceView, arguments: &[&dyn Argument]) {
        self.launch(kernel, Grid::over(over), arguments);
    }

    /// `y = scale · left right`. The profile counts it under `kind`.
    pub(super) fn product(
        &self,
        kind: &'static str,
        factors: [Factor; 2],
        scale: f32,
        write: Write,
        y: DeviceView,
    ) {
        let [rows, depth] = factors[0].shape();
        let product = || self.blas.product(factors, scale, write, y);
        self.defer(|| self.timer.time(kind, 2 * rows * depth * y.cols, product));
    }

    pub(super) fn copy_numbers(&self, x: DeviceView, y: DeviceView) {
        self.each("copy", y, &[&x, &y]);
    }

    pub(super) fn zeros_of(&self, number: Number, len: usize) -> Result<Buffer> {
        let buffer = Buffer::unset(&self.gpu, number, len)?;
        self.each("fill_zero", buffer.as_row(), &[&buffer.as_row()]);
        Ok(buffer)
    }

    /// Adds the sum of `x`'s rows to the one row of `y`.
    pub(super) fn add_rows(&self, x: DeviceView, y: DeviceView) -> Result<()> {
        let sums = self.zeros_of(Number::F32, FOLDED_ROWS * x.cols)?;
        let folded = sums.in_rows_of(x.cols);
        self.each("fold_rows", folded, &[&x, &folded]);
        self.each("fold_rows", y, &[&folded, &y]);
        Ok(())
    }

    /// The best rate of square products, which grow until one takes long enough to time.
    pub(super) fn product_rate(&self) -> Result<f64> {
        let mut rate = 0.0;
        for side in [128, 512, 2048, 8192] {
            let values: Vec<f32> = (0..side * side).map(|at| (at as f32).sin()).collect();
            let given = Buffer::from_host(&self.gpu, Number::F32, &values)?;
            let unset = || Buffer::unset(&self.gpu, Number::Bf16, values.len());
            let buffers = [unset()?, unset()?];
            let [x, y] = buffers.each_ref().map(|buffer| buffer.in_rows_of(side));
            self.copy_numbers(given.in_rows_of(side), x);
            let mut seconds = f64::INFINITY;
            for _ in 0..3 {
                self.gpu.wait()?;
                let start = Instant::now();
                self.blas.product([Factor::Plain(x), Factor::Transposed(x)], 1.0, Write::Set, y)?;
                self.gpu.wait()?;
                seconds = seconds.min(start.elapsed().as_secs_f64());
            }
            rate = 2.0 * (side as f64).powi(3) / seconds;
            if seconds > 0.01 {
                break;
            }
        }
        Ok(rate)
    }
}
