use std::ops::Range;

use super::{Backend, In, Out, View};
use crate::Result;

/// A buffer with a row per token, kept from step to step so that steps do not allocate.
pub(crate) struct Table<B: Backend> {
    buffer: B::Buffer,
    cols: usize,
    stride: usize,
}

impl<B: Backend> Table<B> {
    /// Of f32 numbers.
    pub fn new(backend: &B, rows: usize, cols: usize) -> Result<Self> {
        Ok(Self { buffer: backend.zeros(rows * cols)?, cols, stride: cols })
    }

    pub fn of_activations(backend: &B, rows: usize, cols: usize) -> Result<Self> {
        Self::of_inputs(backend, rows, cols, 0)
    }

    /// Activations for [`Backend::project`] to read, under an adapter of this rank.
    pub fn of_inputs(backend: &B, rows: usize, cols: usize, rank: usize) -> Result<Self> {
        let stride = cols + backend.sizes().spare_columns(rank);
        Ok(Self { buffer: backend.activations(rows * stride)?, cols, stride })
    }

    pub fn from_host(backend: &B, values: &[f32], cols: usize) -> Result<Self> {
        Ok(Self { buffer: backend.upload(values)?, cols, stride: cols })
    }

    pub fn rows(&self, range: &Range<usize>) -> In<'_, B> {
        let Self { ref buffer, cols, stride } = *self;
        View { buffer, offset: range.start * stride, rows: range.len(), cols, stride }
    }

    pub fn rows_mut(&mut self, range: &Range<usize>) -> Out<'_, B> {
        let Self { ref mut buffer, cols, stride } = *self;
        View { buffer, offset: range.start * stride, rows: range.len(), cols, stride }
    }

    /// The f32 numbers `x` as a factor of a product: copied to this table of activations where the
    /// back end needs that, and otherwise as they are.
    pub fn factor<'a>(&'a mut self, backend: &B, x: In<'a, B>) -> In<'a, B> {
        if !backend.sizes().has_narrow_activations() {
            return x;
        }
        backend.copy(x, self.rows_mut(&(0..x.rows)));
        self.rows(&(0..x.rows))
    }
}
