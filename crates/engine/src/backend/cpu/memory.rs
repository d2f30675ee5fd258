//! Host buffers, and the ways that threads share them.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use memmap2::MmapMut;

use super::threads::WorkItems;
use crate::backend::View;
use crate::{Error, Result};

pub(super) const CACHE_LINE: usize = 64;

/// A task smaller than this many numbers costs more to hand over than to do.
pub(super) const MIN_NUMBERS_PER_TASK: usize = 8192;

/// From this size on a buffer has pages of its own. The allocator would zero recycled memory
/// eagerly, and most buffers are sized for more rows than they ever hold.
const MAPPED_BYTES: usize = 1 << 20;

/// The machine's or the container's memory, in bytes.
pub(super) fn free_and_total() -> (u64, u64) {
    // Where the system does not say, allocation itself is the only check.
    let Ok(mut system) = sysinfo::System::new() else {
        return (u64::MAX, u64::MAX);
    };
    system.refresh_memory();
    // A container's page cache can be given back, so only its `rss` counts as used.
    let (limit, used) =
        system.cgroup_limits().map_or((u64::MAX, 0), |it| (it.total_memory, it.rss));
    (system.available_memory().min(limit.saturating_sub(used)), system.total_memory().min(limit))
}

/// Zeroed numbers that start on a cache line, so that no vector load straddles two.
pub(crate) enum Aligned<T> {
    Small(Vec<T>, Range<usize>),
    /// The system backs a page with memory only once it is written.
    Mapped(MmapMut),
}

impl<T: bytemuck::Pod> Aligned<T> {
    pub fn zeros(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes >= MAPPED_BYTES {
            return MmapMut::map_anon(bytes).map(Self::Mapped).map_err(|cause| {
                Error::Memory(format!("the system refused {} MiB of memory: {cause}", bytes >> 20))
            });
        }
        let storage = vec![T::zeroed(); len + CACHE_LINE / size_of::<T>()];
        let start = storage.as_ptr().align_offset(CACHE_LINE);
        Ok(Self::Small(storage, start..start + len))
    }
}

impl<T: bytemuck::Pod> Deref for Aligned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Small(storage, used) => &storage[used.clone()],
            Self::Mapped(pages) => bytemuck::cast_slice(pages),
        }
    }
}

impl<T: bytemuck::Pod> DerefMut for Aligned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Small(storage, used) => &mut storage[used.clone()],
            Self::Mapped(pages) => bytemuck::cast_slice_mut(pages),
        }
    }
}

pub(super) type Input<'a> = View<&'a Aligned<f32>>;
pub(super) type Output<'a> = View<&'a mut Aligned<f32>>;

impl<'a> Input<'a> {
    pub(super) fn row(&self, row: usize) -> &'a [f32] {
        &self.buffer[self.row_span(row)]
    }

    pub(super) fn numbers(&self) -> &'a [f32] {
        &self.buffer[self.span()]
    }
}

impl<'a> Output<'a> {
    pub(super) fn row_mut(&mut self, row: usize) -> &mut [f32] {
        let span = self.row_span(row);
        &mut self.buffer[span]
    }

    /// Calls `work` with each row and its index, on all threads.
    pub(super) fn for_each_row(self, work: impl Fn(usize, &mut [f32]) + Sync) {
        let Self { rows, cols, stride, .. } = self;
        if cols == 0 {
            return;
        }
        assert!(cols <= stride);
        let numbers = self.share();
        WorkItems::new(rows, MIN_NUMBERS_PER_TASK.div_ceil(cols)).share(|rows| {
            for row in rows {
                let start = numbers.pointer(row * stride..row * stride + cols);
                // SAFETY: `pointer` checked the span, no rows overlap, and each is in one run.
                work(row, unsafe { std::slice::from_raw_parts_mut(start, cols) });
            }
        });
    }

    pub(super) fn share(self) -> SharedOutput<'a> {
        let (span, stride) = (self.span(), self.stride);
        SharedOutput::new(&mut self.buffer[span], stride)
    }
}

/// An output whose parts interleave in memory and are written by different threads.
pub(super) struct SharedOutput<'a> {
    start: *mut f32,
    len: usize,
    /// From one row to the next.
    pub stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: the type only hands out raw pointers; their users keep to separate parts.
unsafe impl Sync for SharedOutput<'_> {}

impl<'a> SharedOutput<'a> {
    pub fn new(numbers: &'a mut [f32], stride: usize) -> Self {
        Self { start: numbers.as_mut_ptr(), len: numbers.len(), stride, borrow: PhantomData }
    }

    /// A pointer to the start of `span`, which is checked to lie within the output.
    pub fn pointer(&self, span: Range<usize>) -> *mut f32 {
        assert!(span.end <= self.len);
        self.start.wrapping_add(span.start)
    }
}

/// Lends `len` aligned numbers of this thread's scratch memory, holding stale values.
pub(super) fn with_scratch<R>(len: usize, work: impl FnOnce(&mut [f32]) -> R) -> R {
    // A stack, because `work` may ask for more scratch memory.
    thread_local!(static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) });
    let mut scratch = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    let padded = len + CACHE_LINE / size_of::<f32>();
    if scratch.len() < padded {
        scratch.resize(padded, 0.0);
    }
    let start = scratch.as_ptr().align_offset(CACHE_LINE);
    let result = work(&mut scratch[start..start + len]);
    SPARE.with_borrow_mut(|spare| spare.push(scratch));
    result
}
