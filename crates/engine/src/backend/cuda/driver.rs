//! One GPU. All work goes to one stream, and so runs in the order given.

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::result::{self as cu, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::libraries::OLDEST_CUDA;
use crate::{Error, Result};

/// The first compute capability with bf16 matrix units.
const OLDEST_CAPABILITY: i32 = 80;

/// Says which step failed. A function, since `From` would make cudarc part of our API.
pub(super) fn failed(step: &str) -> impl Fn(DriverError) -> Error {
    move |cause| match cause.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::Memory(format!(
            "the GPU ran out of memory while {step}; stop other programs that use it, or lower \
             the activation memory"
        )),
        code => Error::Failed(format!("the GPU failed while {step} ({code:?})")),
    }
}

pub(super) struct Gpu {
    device: sys::CUdevice,
    context: sys::CUcontext,
    /// Its own, since the default stream cannot be recorded.
    pub stream: sys::CUstream,
    pub name: String,
    pub total_bytes: u64,
    /// 90 for compute capability 9.0.
    pub capability: i32,
    /// The major version of CUDA that the driver supports.
    pub cuda: i32,
}

// SAFETY: a context may be current on any number of threads, and the driver is thread-safe.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

/// The driver's major version of CUDA, and how many GPUs it shows.
fn start_driver() -> Result<(i32, usize)> {
    let refuse = |cause: &str| Err(Error::Failed(cause.to_owned()));
    // SAFETY: the check only opens and closes the library.
    if !unsafe { sys::is_culib_present() } {
        return refuse(
            "no NVIDIA driver was found; with an NVIDIA GPU, install its driver, or start the \
             container with `--gpus all`",
        );
    }
    match cu::init().and_then(|()| cu::device::get_count()) {
        Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => {
            refuse("the NVIDIA driver shows no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES")
        }
        Err(DriverError(code)) => {
            refuse(&format!("the NVIDIA driver did not start ({code:?}); check `nvidia-smi`"))
        }
        Ok(count) => {
            let mut version = 0;
            // SAFETY: the pointer is to a live integer.
            unsafe { sys::cuDriverGetVersion(&mut version) }
                .result()
                .map_err(failed("starting"))?;
            match version / 1000 {
                ..OLDEST_CUDA => {
                    refuse("the NVIDIA driver is too old; install version 525 or later")
                }
                cuda => Ok((cuda, count as usize)),
            }
        }
    }
}

impl Gpu {
    /// `index` wraps around, since a launcher may show each process only its own GPU.
    pub fn open(index: usize) -> Result<Arc<Self>> {
        let (cuda, count) = start_driver()?;
        let starting = failed("starting");
        let device = cu::device::get((index % count) as i32).map_err(&starting)?;
        // SAFETY: the device came from the driver.
        let attribute =
            |name| unsafe { cu::device::get_attribute(device, name) }.map_err(&starting);
        let name = cu::device::get_name(device).map_err(&starting)?;
        let capability = 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if capability < OLDEST_CAPABILITY {
            let cure = "use an Ampere GPU (A100, RTX 30) or a later one";
            return Err(Error::Failed(format!("the {name} has no bf16 arithmetic; {cure}")));
        }
        if attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            return Err(Error::Failed(format!(
                "the {name} has no memory pools (cuMemAllocAsync), as is usual for a fractional \
                 vGPU; use a whole GPU"
            )));
        }
        // SAFETY: the device came from the driver.
        let total_bytes = unsafe { cu::device::total_mem(device) }.map_err(&starting)? as u64;
        // SAFETY: the device came from the driver, and `drop` releases the context.
        let context = unsafe { cu::primary_ctx::retain(device) }.map_err(&starting)?;
        let mut gpu =
            Self { device, context, stream: null_mut(), name, total_bytes, capability, cuda };
        gpu.bind()?;
        gpu.stream = cu::stream::create(cu::stream::StreamKind::NonBlocking).map_err(&starting)?;
        // By default the pool gives freed memory back at every wait.
        let (threshold, mut never) =
            (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        // SAFETY: this attribute is a u64.
        let set =
            unsafe { sys::cuMemPoolSetAttribute(gpu.pool()?, threshold, (&raw mut never).cast()) };
        set.result().map_err(&starting)?;
        Ok(Arc::new(gpu))
    }

    fn pool(&self) -> Result<sys::CUmemoryPool> {
        // SAFETY: the device came from the driver.
        unsafe { cu::device::get_default_mem_pool(self.device) }
            .map_err(failed("opening its memory pool"))
    }

    /// Makes this the GPU of the calling thread.
    pub fn bind(&self) -> Result<()> {
        // SAFETY: the context lives as long as `self`.
        unsafe { cu::ctx::set_current(self.context) }.map_err(failed("starting"))
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { cu::stream::synchronize(self.stream) }.map_err(failed("running a kernel"))
    }

    /// The most that its buffers have held together.
    pub fn peak_bytes(&self) -> Result<u64> {
        let (attribute, mut bytes) =
            (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH, 0u64);
        // SAFETY: this attribute is a u64.
        let got =
            unsafe { sys::cuMemPoolGetAttribute(self.pool()?, attribute, (&raw mut bytes).cast()) };
        got.result().map_err(failed("counting its memory"))?;
        Ok(bytes)
    }

    pub fn free_bytes(&self) -> Result<usize> {
        self.wait()?;
        // SAFETY: the pool is the device's own, and only unused memory leaves it.
        let trimmed = unsafe { sys::cuMemPoolTrimTo(self.pool()?, 0) }.result();
        Ok(trimmed.and_then(|()| cu::mem_get_info()).map_err(failed("counting its memory"))?.0)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if !self.stream.is_null() && self.bind().is_ok() {
            // SAFETY: the stream is destroyed only here. Work that is still in it goes on.
            let _ = unsafe { cu::stream::destroy(self.stream) };
        }
        // SAFETY: whatever lives in the context holds this `Gpu`, and so is gone.
        let _ = unsafe { cu::primary_ctx::release(self.device) };
    }
}
