//! Sums over the GPUs of all ranks, through NCCL. It is opened here, because cudarc never looks for
//! `libnccl.so.2`, the only name that pip installs.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use libloading::Library;

use super::driver::Gpu;
use super::libraries;
use super::memory::{DeviceView, Number};
use crate::{Error, Ranks, Result};

// As nccl.h declares them.
#[repr(C)]
struct UniqueId([u8; 128]);
type Communicator = *mut c_void;
type GetUniqueId = unsafe extern "C" fn(*mut UniqueId) -> c_int;
type CommInitRank = unsafe extern "C" fn(*mut Communicator, c_int, UniqueId, c_int) -> c_int;
type AllReduce = unsafe extern "C" fn(
    *const c_void,
    *mut c_void,
    usize,
    c_int,
    c_int,
    Communicator,
    *mut c_void,
) -> c_int;
type GetErrorString = unsafe extern "C" fn(c_int) -> *const c_char;
const FLOAT32: c_int = 7;
const SUM: c_int = 0;

/// Lasts until the process ends. Closing it would wait for the other ranks, and so would keep a
/// rank that has failed from reporting its error and ending the job.
pub(super) struct Nccl {
    library: &'static Library,
    communicator: Mutex<Communicator>,
}

// SAFETY: a communicator may move between threads, and the lock lets one use it at a time.
unsafe impl Send for Nccl {}
// SAFETY: as above.
unsafe impl Sync for Nccl {}

impl Nccl {
    /// Every rank must call this, with its GPU current.
    pub fn connect(gpu: &Arc<Gpu>, ranks: &Ranks) -> Result<Self> {
        let library = Box::leak(Box::new(libraries::nccl(gpu.cuda)?));
        std::mem::forget(Arc::clone(gpu));
        let nccl = Self { library, communicator: Mutex::new(null_mut()) };
        let ((rank, count), mut id) = (ranks.place(), UniqueId([0; 128]));
        if ranks.leads() {
            // SAFETY: the pointer is to a live id.
            nccl.call("ncclGetUniqueId", |get: GetUniqueId| unsafe { get(&raw mut id) })?;
        }
        let leaders = ranks.gather(id.0.to_vec())?.swap_remove(0);
        id.0.copy_from_slice(&leaders);
        let mut communicator = null_mut();
        nccl.call("ncclCommInitRank", |init: CommInitRank| {
            // SAFETY: the pointer is to a live handle.
            unsafe { init(&raw mut communicator, count as c_int, id, rank as c_int) }
        })?;
        Ok(Self { communicator: Mutex::new(communicator), ..nccl })
    }

    /// In place, and in turn with the GPU's kernels.
    pub fn sum(&self, gpu: &Gpu, row: DeviceView) -> Result<()> {
        assert_eq!((row.rows, row.number), (1, Number::F32));
        let communicator = self.communicator.lock().expect("no holder of the lock panics");
        let (numbers, len) = (row.address as *mut c_void, row.cols);
        self.call("ncclAllReduce", |reduce: AllReduce| {
            // SAFETY: the view lies within its buffer, which is freed only after the sum.
            unsafe { reduce(numbers, numbers, len, FLOAT32, SUM, *communicator, gpu.stream.cast()) }
        })
    }

    /// `F` must be the type of the function `name`.
    fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: each caller names the type that nccl.h gives, and the library is never closed.
        let function = unsafe { self.library.get::<F>(name) };
        function.map(|it| *it).map_err(|_| Error::Failed(format!("this NCCL has no {name}")))
    }

    fn call<F: Copy>(&self, name: &str, call: impl FnOnce(F) -> c_int) -> Result<()> {
        let code = call(self.function(name)?);
        if code == 0 {
            return Ok(());
        }
        let explain: GetErrorString = self.function("ncclGetErrorString")?;
        // SAFETY: NCCL gives a static string for any code.
        let cause = unsafe { CStr::from_ptr(explain(code)) }.to_string_lossy();
        Err(Error::Failed(format!(
            "{name} failed: {cause}; each rank needs a GPU of its own, and NCCL_DEBUG=WARN says more"
        )))
    }
}
