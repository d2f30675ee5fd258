//! The CUDA back end. NVIDIA's libraries are found at run time, so building needs none of them.
//!
//! Matrices are bf16 and their products round the other operand to bf16. All else is f32.

mod attention;
mod calls;
mod compiler;
mod driver;
mod launch;
mod libraries;
mod matmul;
mod nccl;

use std::sync::{Arc, OnceLock};

pub(crate) use attention::check_heads;
use driver::{Gpu, Memory};
use launch::{Argument, Kernels, Window};
use matmul::Blas;
use nccl::Nccl;

use super::{KernelTime, View};
use crate::{Error, Ranks, Result};

/// Rows that a tall matrix is folded to before its last sum, so that many threads share the work.
const FOLDED_ROWS: usize = 64;

pub(crate) struct Cuda {
    gpu: Arc<Gpu>,
    kernels: Kernels,
    blas: Blas,
    nccl: OnceLock<Nccl>,
    nvrtc: (i32, i32),
    /// The first failure of a call that returns nothing. It spoils every later result.
    fault: OnceLock<Error>,
}

impl Cuda {
    /// Opens a GPU and loads the kernels. An error says what is missing and how to get it.
    pub fn open(index: usize) -> Result<Self> {
        let gpu = Gpu::open(index)?;
        libraries::require_toolkit(gpu.cuda)?;
        let nvrtc = compiler::version(gpu.cuda)?;
        let cache = dirs::cache_dir().map(|folder| folder.join("kr1").join("kernels"));
        let code = compiler::machine_code(gpu.capability, nvrtc, cache.as_deref())?;
        let (kernels, blas) = (Kernels::load(&gpu, &code)?, Blas::new(&gpu)?);
        Ok(Self { gpu, kernels, blas, nccl: OnceLock::new(), nvrtc, fault: OnceLock::new() })
    }

    /// Joins the other ranks' GPUs. Every rank must call this.
    pub fn connect(&self, ranks: &Ranks) -> Result<()> {
        self.gpu.bind()?;
        let _ = self.nccl.set(Nccl::connect(&self.gpu, ranks)?);
        Ok(())
    }

    pub fn describe(&self) -> String {
        let (Gpu { name, capability, cuda, .. }, (major, minor)) = (&*self.gpu, self.nvrtc);
        format!("{name} (sm_{capability}, CUDA {cuda}, NVRTC {major}.{minor})")
    }

    /// Kernels run behind the host's back, so only NVIDIA's profilers can time them.
    pub fn take_profile(&self) -> Vec<KernelTime> {
        Vec::new()
    }

    pub fn peak_flops(&self) -> f64 {
        self.product_rate().unwrap_or(f64::NAN)
    }

    /// Keeps a failure for the next call that can report it.
    fn defer(&self, work: impl FnOnce() -> Result<()>) {
        if let Err(fault) = self.healthy().and_then(|()| work()) {
            let _ = self.fault.set(fault);
        }
    }

    fn healthy(&self) -> Result<()> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    fn fetch<T: bytemuck::Pod>(&self, memory: &Memory<T>) -> Result<Vec<T>> {
        self.healthy()?;
        let mut values = vec![T::zeroed(); memory.len()];
        memory.read(0, &mut values).map(|()| values)
    }

    /// Launches a kernel that visits each number of `over`.
    fn each(&self, kernel: &str, over: Window, arguments: &[&dyn Argument]) {
        self.defer(|| self.kernels.launch(kernel, over.grid(), arguments));
    }

    /// Unset numbers, and a window on them that is good for as long as they are held.
    fn temporary(&self, rows: usize, cols: usize) -> Result<(Memory<f32>, Window)> {
        let memory = Memory::unset(&self.gpu, rows * cols)?;
        let window = View::dense(&memory, 0, rows, cols).window();
        Ok((memory, window))
    }

    /// Adds the sum of `x`'s rows to the one row of `y`.
    fn add_rows(&self, x: Window, y: Window) -> Result<()> {
        let (_folded, folded) = self.temporary(FOLDED_ROWS, x.cols as usize)?;
        self.kernels.launch("fill_zero", folded.grid(), &[&folded])?;
        self.kernels.launch("fold_rows", folded.grid(), &[&x, &folded])?;
        self.kernels.launch("fold_rows", y.grid(), &[&folded, &y])
    }
}
