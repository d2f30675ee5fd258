//! Loads the kernels and launches them, with arguments laid out as `kernels/common.cu` declares.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ops::Deref;
use std::ptr::{from_ref, null_mut};
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::{result as cu, sys};

use super::compiler::kernel_names;
use super::driver::{Gpu, Memory, failed};
use crate::Result;
use crate::backend::View;
use crate::types::AdamWStep;

/// Threads in every block, as in `kernels/common.cu`.
pub(super) const THREADS: usize = 128;
/// Along each side of a grid whose kernel loops over the rest. CUDA's limit for y is 65,535.
const MAX_BLOCKS: usize = 2048;
const NUMBERS_PER_THREAD: usize = 4;

/// The shared memory that attention kernels may ask for. Every supported GPU has more.
const MAX_SHARED_BYTES: i32 = 72 << 10;

/// A value whose bytes are a kernel's parameter. Sizes go as `usize`, which kernels call `i64`.
pub(super) trait Argument {}
impl Argument for usize {}
impl Argument for u64 {}
impl Argument for f32 {}
impl Argument for DeviceView {}
impl Argument for AdamWStep {}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct DeviceView {
    pub address: u64,
    pub rows: u64,
    pub cols: u64,
    pub stride: u64,
}

impl<T: Pod, R: Deref<Target = Memory<T>>> View<R> {
    pub(super) fn device_view(&self) -> DeviceView {
        assert!(self.span().end <= self.buffer.len());
        let address = self.buffer.address() + (self.offset * size_of::<T>()) as u64;
        DeviceView {
            address,
            rows: self.rows as u64,
            cols: self.cols as u64,
            stride: self.stride as u64,
        }
    }
}

impl DeviceView {
    /// The grid for a kernel that loops over this view with `EACH`.
    pub fn grid(self) -> Grid {
        let across = (self.cols as usize).div_ceil(THREADS * NUMBERS_PER_THREAD);
        Grid {
            blocks: [across.min(MAX_BLOCKS), (self.rows as usize).min(MAX_BLOCKS), 1],
            shared_bytes: 0,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub blocks: [usize; 3],
    pub shared_bytes: usize,
}

impl Grid {
    pub fn line(blocks: usize) -> Self {
        Self { blocks: [blocks, 1, 1], shared_bytes: 0 }
    }
}

pub(super) struct Kernels {
    gpu: Arc<Gpu>,
    module: sys::CUmodule,
    functions: HashMap<String, sys::CUfunction>,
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
        for name in kernel_names() {
            let symbol = CString::new(name.as_str()).expect("a name holds no NUL");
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
    pub fn launch(&self, name: &str, grid: Grid, arguments: &[&dyn Argument]) -> Result<()> {
        if grid.blocks.contains(&0) {
            return Ok(());
        }
        let pointer = |argument: &&dyn Argument| from_ref(*argument).cast::<c_void>().cast_mut();
        let mut arguments: Vec<_> = arguments.iter().map(pointer).collect();
        let (blocks, threads) = (grid.blocks.map(|it| it as u32).into(), (THREADS as u32, 1, 1));
        let (function, shared) = (self.functions[name], grid.shared_bytes as u32);
        // SAFETY: the driver copies the arguments before it returns, and kernels keep to their
        // views, which were checked against their buffers.
        unsafe { cu::launch_kernel(function, blocks, threads, shared, null_mut(), &mut arguments) }
            .map_err(|cause| failed(&format!("launching {name}"))(cause))
    }
}

impl Drop for Kernels {
    fn drop(&mut self) {
        let _ = self.gpu.bind().and_then(|()| self.gpu.wait());
        // SAFETY: no kernel of the module is still running.
        let _ = unsafe { cu::module::unload(self.module) };
    }
}
