//! Memory on the GPU, and the views of it that kernels take.

use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::{result as cu, sys};
use half::bf16;

use super::driver::{Gpu, failed};
use crate::Result;
use crate::backend::View;

/// Values on the GPU. Freeing is queued behind the kernels that use them, so a temporary may be
/// dropped as soon as its last kernel is launched.
pub(crate) struct Memory<T> {
    gpu: Arc<Gpu>,
    address: sys::CUdeviceptr,
    len: usize,
    values: PhantomData<T>,
}

impl<T: Pod> Memory<T> {
    /// With whatever the memory held before.
    pub(super) fn unset(gpu: &Arc<Gpu>, len: usize) -> Result<Self> {
        let bytes = len.max(1).saturating_mul(size_of::<T>());
        // SAFETY: the stream lives as long as the GPU.
        let address =
            unsafe { cu::malloc_async(gpu.stream, bytes) }.map_err(failed("allocating"))?;
        Ok(Self { gpu: Arc::clone(gpu), address, len, values: PhantomData })
    }

    pub(super) fn from_host(gpu: &Arc<Gpu>, values: &[T]) -> Result<Self> {
        let memory = Self::unset(gpu, values.len())?;
        if !values.is_empty() {
            // SAFETY: the lengths agree. The driver copies memory that is not pinned to a buffer of
            // its own before it returns.
            unsafe { cu::memcpy_htod_async(memory.address, values, gpu.stream) }
                .map_err(failed("receiving data"))?;
        }
        Ok(memory)
    }

    /// Waits for the kernels before it. The range counts values of the type that is read.
    pub(super) fn read<V: Pod>(&self, range: Range<usize>) -> Result<Vec<V>> {
        assert!(range.end * size_of::<V>() <= self.len * size_of::<T>());
        let mut values = vec![V::zeroed(); range.len()];
        if !values.is_empty() {
            let address = self.address + (range.start * size_of::<V>()) as u64;
            // SAFETY: the range was checked, any bits are a `V`, and the copy is waited for.
            unsafe { cu::memcpy_dtoh_async(&mut values, address, self.gpu.stream) }
                .map_err(failed("running a kernel"))?;
            self.gpu.wait()?;
        }
        Ok(values)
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
        let _ = unsafe { cu::free_async(self.address, self.gpu.stream) };
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u64)]
pub(super) enum Number {
    F32 = 0,
    Bf16 = 1,
}

impl Number {
    fn bytes(self) -> usize {
        match self {
            Self::F32 => size_of::<f32>(),
            Self::Bf16 => size_of::<bf16>(),
        }
    }
}

/// Numbers of either type.
pub(crate) struct Buffer {
    bytes: Memory<u8>,
    number: Number,
}

impl Buffer {
    pub(super) fn unset(gpu: &Arc<Gpu>, number: Number, len: usize) -> Result<Self> {
        Ok(Self { bytes: Memory::unset(gpu, len.saturating_mul(number.bytes()))?, number })
    }

    pub(super) fn from_host(gpu: &Arc<Gpu>, number: Number, values: &[impl Pod]) -> Result<Self> {
        Ok(Self { bytes: Memory::from_host(gpu, bytemuck::cast_slice(values))?, number })
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len() / self.number.bytes()
    }

    pub(super) fn read(&self, range: Range<usize>) -> Result<Vec<f32>> {
        let widen = |bits| bf16::from_bits(bits).to_f32();
        match self.number {
            Number::F32 => self.bytes.read(range),
            Number::Bf16 => Ok(self.bytes.read(range)?.into_iter().map(widen).collect()),
        }
    }

    /// All its numbers, in rows of this length.
    pub(super) fn in_rows_of(&self, cols: usize) -> DeviceView {
        View::dense(self, 0, self.len() / cols, cols).device_view()
    }

    pub(super) fn as_row(&self) -> DeviceView {
        View::dense(self, 0, 1, self.len()).device_view()
    }
}

/// The kernels' `View`. It is good for as long as its buffer is held.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct DeviceView {
    pub address: u64,
    pub rows: usize,
    pub cols: usize,
    pub stride: usize,
    pub number: Number,
}

impl DeviceView {
    pub const EMPTY: Self = Self { address: 0, rows: 0, cols: 0, stride: 0, number: Number::F32 };

    /// The left half of each row, and the right half.
    pub fn halves(self) -> [Self; 2] {
        let cols = self.cols / 2;
        let right = self.address + (cols * self.number.bytes()) as u64;
        [self.address, right].map(|address| Self { address, cols, ..self })
    }

    /// For a kernel that takes no other type.
    pub fn of(self, number: Number) -> Self {
        assert_eq!(self.number, number);
        self
    }
}

impl<R: Deref<Target = Buffer>> View<R> {
    pub(super) fn device_view(&self) -> DeviceView {
        assert!(self.span().end <= self.buffer.len());
        let (Self { rows, cols, stride, .. }, number) = (self, self.buffer.number);
        let address = self.buffer.bytes.address() + (self.offset * number.bytes()) as u64;
        DeviceView { address, rows: *rows, cols: *cols, stride: *stride, number }
    }
}
