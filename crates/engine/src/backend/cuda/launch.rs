//! Loads the kernels and launches them, with arguments laid out as `kernels/common.cu` declares.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ptr::from_ref;
use std::sync::Arc;

use cudarc::driver::{result as cu, sys};

use super::compiler::KERNEL_NAMES;
use super::driver::{Gpu, failed};
use super::memory::DeviceView;
use super::timer::Timer;
use crate::Result;
use crate::types::AdamWStep;

// As in the kernels.
const THREADS: usize = 128;
const MAX_THREADS: usize = 1024;
const WARP: usize = 32;
const WIDE_RUN: usize = 1024;

/// Along each side of a grid whose kernel loops over the rest. CUDA's limit for y is 65,535.
const MAX_BLOCKS: usize = 2048;
const NUMBERS_PER_THREAD: usize = 8;
const TOKENS_PER_THREAD: usize = 2;

/// The shared memory that attention kernels may ask for: all that consumer cards give a block.
const MAX_SHARED_BYTES: i32 = 99 << 10;

/// A value whose bytes are a kernel's parameter. Sizes go as `usize`, which kernels call `i64`.
pub(super) trait Argument {}
impl Argument for usize {}
impl Argument for u64 {}
impl Argument for f32 {}
impl Argument for DeviceView {}
impl Argument for AdamWStep {}

#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub blocks: [usize; 3],
    pub threads: usize,
    pub shared_bytes: usize,
}

impl Grid {
    pub fn line(blocks: usize) -> Self {
        Self { blocks: [blocks, 1, 1], threads: THREADS, shared_bytes: 0 }
    }

    /// For a kernel that loops over a view with `EACH` or `EACH_EIGHT`.
    pub fn over(view: DeviceView) -> Self {
        Self::over_columns(view, NUMBERS_PER_THREAD)
    }

    /// Gives each thread so many numbers of a row.
    pub fn over_columns(view: DeviceView, numbers: usize) -> Self {
        let across = view.cols.div_ceil(THREADS * numbers).min(MAX_BLOCKS);
        Self { blocks: [across, view.rows.min(MAX_BLOCKS), 1], ..Self::line(across) }
    }

    /// A warp, or a block, for each run of `width` numbers in a view.
    pub fn over_runs(view: DeviceView, width: usize) -> Self {
        let runs = view.rows * (view.cols / width);
        Self::line(if width >= WIDE_RUN { runs } else { runs.div_ceil(THREADS / WARP) })
    }

    /// Blocks that each read a row of logits. Decoding has few rows, so the blocks are wide.
    pub fn over_vocabulary(blocks: usize, tokens: usize) -> Self {
        let threads = (tokens / TOKENS_PER_THREAD).next_power_of_two().clamp(THREADS, MAX_THREADS);
        Self { threads, ..Self::line(blocks) }
    }
}

pub(super) struct Kernels {
    gpu: Arc<Gpu>,
    module: sys::CUmodule,
    functions: HashMap<&'static str, sys::CUfunction>,
}

// SAFETY: the handles belong to the context, not to a thread, and are only read.
unsafe impl Send for Kernels {}
// SAFETY: as above.
unsafe impl Sync for Kernels {}

impl Kernels {
    pub fn load(gpu: &Arc<Gpu>, code: &[u8]) -> Result<Self> {
        let loading = failed("loading the kernels");
        // SAFETY: the code is a whole cubin from NVRTC.
        let module = unsafe { cu::module::load_data(code.as_ptr().cast()) }.map_err(&loading)?;
        let mut kernels = Self { gpu: Arc::clone(gpu), module, functions: HashMap::new() };
        for name in KERNEL_NAMES.iter() {
            let symbol = CString::new(format!("kr1_{name}")).expect("a name holds no NUL");
            // SAFETY: the module is loaded.
            let function = unsafe { cu::module::get_function(module, symbol) }.map_err(&loading)?;
            if name.starts_with("attention") {
                // More than 48 KiB must be asked for.
                let limit =
                    sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                // SAFETY: the function is loaded.
                unsafe { cu::function::set_function_attribute(function, limit, MAX_SHARED_BYTES) }
                    .map_err(&loading)?;
            }
            kernels.functions.insert(name, function);
        }
        Ok(kernels)
    }

    /// The arguments must be the kernel's parameters, in order. An empty grid does nothing.
    pub fn launch(
        &self,
        timer: &Timer,
        name: &str,
        grid: Grid,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        if grid.blocks.contains(&0) {
            return Ok(());
        }
        let pointer = |argument: &&dyn Argument| from_ref(*argument).cast::<c_void>().cast_mut();
        let mut arguments: Vec<_> = arguments.iter().map(pointer).collect();
        let (blocks, threads) =
            (grid.blocks.map(|it| it as u32).into(), (grid.threads as u32, 1, 1));
        let (&name, &function) = self.functions.get_key_value(name).expect("the kernel exists");
        let (shared, stream) = (grid.shared_bytes as u32, self.gpu.stream);
        timer.time(name, 0, || {
            // SAFETY: the driver copies the arguments before it returns, and kernels keep to their
            // views, which were checked against their buffers.
            unsafe { cu::launch_kernel(function, blocks, threads, shared, stream, &mut arguments) }
                .map_err(|cause| failed(&format!("launching {name}"))(cause))
        })
    }
}

impl Drop for Kernels {
    fn drop(&mut self) {
        let _ = self.gpu.bind().and_then(|()| self.gpu.wait());
        // SAFETY: no kernel of the module is still running.
        let _ = unsafe { cu::module::unload(self.module) };
    }
}
