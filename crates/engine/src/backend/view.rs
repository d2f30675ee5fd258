//! Rectangular windows on a back end's buffers.

use std::ops::Range;

use super::Backend;
use crate::Result;

/// `rows` × `cols` numbers, the first at `offset` and each row `stride` after the last.
#[derive(Clone, Copy)]
pub(crate) struct View<R> {
    pub buffer: R,
    pub offset: usize,
    pub rows: usize,
    pub cols: usize,
    pub stride: usize,
}

pub(crate) type In<'a, B> = View<&'a <B as Backend>::Buffer>;
pub(crate) type Out<'a, B> = View<&'a mut <B as Backend>::Buffer>;

impl<R> View<R> {
    pub fn dense(buffer: R, offset: usize, rows: usize, cols: usize) -> Self {
        Self { buffer, offset, rows, cols, stride: cols }
    }

    pub fn columns(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.cols);
        Self { offset: self.offset + range.start, cols: range.len(), ..self }
    }

    /// Where a row lies in the buffer.
    pub fn row_span(&self, row: usize) -> Range<usize> {
        let start = self.offset + row * self.stride;
        start..start + self.cols
    }

    /// From the first number of the window to its last.
    pub fn span(&self) -> Range<usize> {
        match self.rows {
            0 => 0..0,
            rows => self.offset..self.row_span(rows - 1).end,
        }
    }
}

impl<T> View<&mut T> {
    pub fn reborrow(&mut self) -> View<&mut T> {
        View { buffer: self.buffer, ..*self }
    }

    pub fn as_input(&self) -> View<&T> {
        let Self { offset, rows, cols, stride, .. } = *self;
        View { buffer: self.buffer, offset, rows, cols, stride }
    }
}

/// A buffer with a row per token, kept from step to step so that steps do not allocate.
pub(crate) struct Table<B: Backend> {
    buffer: B::Buffer,
    cols: usize,
}

impl<B: Backend> Table<B> {
    pub fn new(backend: &B, rows: usize, cols: usize) -> Result<Self> {
        let buffer = backend.zeros(rows * cols)?;
        Ok(Self { buffer, cols })
    }

    pub fn from_host(backend: &B, values: &[f32], cols: usize) -> Result<Self> {
        let buffer = backend.upload(values)?;
        Ok(Self { buffer, cols })
    }

    pub fn rows(&self, range: &Range<usize>) -> In<'_, B> {
        View::dense(&self.buffer, range.start * self.cols, range.len(), self.cols)
    }

    pub fn rows_mut(&mut self, range: &Range<usize>) -> Out<'_, B> {
        let offset = range.start * self.cols;
        View::dense(&mut self.buffer, offset, range.len(), self.cols)
    }
}
