//! Matrix products through cuBLAS: bf16 factors, summed in f32.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use cudarc::cublas::result as blas;
use cudarc::cublas::sys::{self, cublasOperation_t as Operation, cudaDataType_t as Type};

use super::driver::Gpu;
use super::libraries;
use super::memory::{DeviceView, Memory, Number};
use crate::backend::Write;
use crate::{Error, Result};

/// One side of a product.
#[derive(Clone, Copy)]
pub(super) enum Factor {
    Plain(DeviceView),
    Transposed(DeviceView),
}

impl Factor {
    /// Its rows and columns.
    pub fn shape(self) -> [usize; 2] {
        match self {
            Self::Plain(it) => [it.rows, it.cols],
            Self::Transposed(it) => [it.cols, it.rows],
        }
    }

    /// What cuBLAS is told.
    fn parts(self) -> (Operation, DeviceView) {
        match self {
            Self::Plain(it) => (Operation::CUBLAS_OP_N, it.of(Number::Bf16)),
            Self::Transposed(it) => (Operation::CUBLAS_OP_T, it.of(Number::Bf16)),
        }
    }
}

pub(super) struct Blas {
    gpu: Arc<Gpu>,
    handle: Mutex<sys::cublasHandle_t>,
    /// Without one of ours, cuBLAS would allocate while a graph is recorded.
    workspace: Memory<u8>,
}

// SAFETY: a handle may move between threads, and the lock lets one use it at a time.
unsafe impl Send for Blas {}
// SAFETY: as above.
unsafe impl Sync for Blas {}

impl Blas {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let starting = |cause: blas::CublasError| {
            let cure = libraries::cure(gpu.cuda);
            Error::Failed(format!(
                "cuBLAS did not start ({:?}); if the GPU has free memory, {cure}",
                cause.0
            ))
        };
        // The sizes that cuBLAS's manual recommends.
        let workspace = Memory::unset(gpu, if gpu.capability >= 90 { 32 << 20 } else { 4 << 20 })?;
        let handle = blas::create_handle().map_err(starting)?;
        let blas = Self { gpu: Arc::clone(gpu), handle: Mutex::new(handle), workspace };
        let (address, bytes) = (blas.workspace.address() as *mut c_void, blas.workspace.len());
        let sums_in_f32 = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the stream and the workspace outlive the handle. The stream is set first, since
        // that resets the workspace.
        unsafe {
            blas::set_stream(handle, gpu.stream.cast()).map_err(starting)?;
            sys::cublasSetWorkspace_v2(handle, address, bytes).result().map_err(starting)?;
            sys::cublasSetMathMode(handle, sums_in_f32).result().map_err(starting)?;
        }
        Ok(blas)
    }

    /// `y = scale · left right`. cuBLAS reads by columns, and so sees each of our matrices
    /// transposed: it is asked for `yᵀ = rightᵀ leftᵀ`.
    pub fn product(
        &self,
        [left, right]: [Factor; 2],
        scale: f32,
        write: Write,
        y: DeviceView,
    ) -> Result<()> {
        let [rows, depth] = left.shape();
        assert_eq!((rows, right.shape()), (y.rows, [depth, y.cols]));
        let ((left_op, left), (right_op, right)) = (left.parts(), right.parts());
        if y.rows == 0 || y.cols == 0 {
            return Ok(());
        }
        let kept: f32 = if write == Write::Add { 1.0 } else { 0.0 };
        let handle = self.handle.lock().expect("no holder of the lock panics");
        // SAFETY: the shapes agree, and each view lies within its buffer. No side of a matrix
        // comes near 2³¹.
        unsafe {
            blas::gemm_ex(
                *handle,
                right_op,
                left_op,
                y.cols as i32,
                y.rows as i32,
                depth as i32,
                (&raw const scale).cast(),
                right.address as *const c_void,
                Type::CUDA_R_16BF,
                right.stride as i32,
                left.address as *const c_void,
                Type::CUDA_R_16BF,
                left.stride as i32,
                (&raw const kept).cast(),
                y.address as *mut c_void,
                if y.number == Number::F32 { Type::CUDA_R_32F } else { Type::CUDA_R_16BF },
                y.stride as i32,
                sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }
        .map_err(|cause| {
            Error::Failed(format!("a matrix product failed on the GPU ({:?})", cause.0))
        })
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        if let (Ok(()), Ok(handle)) = (self.gpu.bind(), self.handle.get_mut()) {
            // SAFETY: the handle is destroyed only here.
            let _ = unsafe { blas::destroy_handle(*handle) };
        }
    }
}
