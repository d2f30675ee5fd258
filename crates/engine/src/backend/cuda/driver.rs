//! One GPU and its memory. All work goes to the default stream, and so runs in the order given.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Arc;

use bytemuck::Pod;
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
    pub name: String,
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
        // SAFETY: the device came from the driver, and `drop` releases the context.
        let context = unsafe { cu::primary_ctx::retain(device) }.map_err(&starting)?;
        let gpu = Self { device, context, name, capability, cuda };
        gpu.bind()?;
        // By default the pool gives freed memory back at every wait, which is once a token.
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
        cu::ctx::synchronize().map_err(failed("running a kernel"))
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
        // SAFETY: whatever lives in the context holds this `Gpu`, and so is gone.
        let _ = unsafe { cu::primary_ctx::release(self.device) };
    }
}

/// Numbers on the GPU. Freeing is queued behind the kernels that use them, so a temporary may be
/// dropped as soon as its last kernel is launched.
pub(crate) struct Memory<T> {
    gpu: Arc<Gpu>,
    address: sys::CUdeviceptr,
    len: usize,
    numbers: PhantomData<T>,
}

impl<T: Pod> Memory<T> {
    /// With whatever the memory held before.
    pub(super) fn unset(gpu: &Arc<Gpu>, len: usize) -> Result<Self> {
        let bytes = len.max(1).saturating_mul(size_of::<T>());
        // SAFETY: the null stream is the default one.
        let address =
            unsafe { cu::malloc_async(null_mut(), bytes) }.map_err(failed("allocating"))?;
        Ok(Self { gpu: Arc::clone(gpu), address, len, numbers: PhantomData })
    }

    pub(super) fn from_host(gpu: &Arc<Gpu>, values: &[T]) -> Result<Self> {
        let memory = Self::unset(gpu, values.len())?;
        if !values.is_empty() {
            // SAFETY: the lengths agree, and the call is done with `values` when it returns.
            unsafe { cu::memcpy_htod_sync(memory.address, values) }
                .map_err(failed("receiving data"))?;
        }
        Ok(memory)
    }

    /// Fills `values` from `offset` on, once the kernels before it are done.
    pub(super) fn read(&self, offset: usize, values: &mut [T]) -> Result<()> {
        assert!(offset + values.len() <= self.len);
        if values.is_empty() {
            return Ok(());
        }
        let address = self.address + (offset * size_of::<T>()) as u64;
        // SAFETY: the range was checked, and any bits are a `T`.
        unsafe { cu::memcpy_dtoh_sync(values, address) }.map_err(failed("running a kernel"))
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn address(&self) -> u64 {
        self.address
    }
}

impl<T> Drop for Memory<T> {
    fn drop(&mut self) {
        let _ = self.gpu.bind();
        // SAFETY: the address came from `malloc_async`, and is freed only here.
        let _ = unsafe { cu::free_async(self.address, null_mut()) };
    }
}
