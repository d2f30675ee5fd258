//! Rectangular parts of a back end's buffers.

use std::ops::Range;

/// `rows` × `cols` numbers, the first at `offset` and each row `stride` after the last.
#[derive(Clone, Copy)]
pub(crate) struct View<R> {
    pub buffer: R,
    pub offset: usize,
    pub rows: usize,
    pub cols: usize,
    pub stride: usize,
}

impl<R> View<R> {
    pub fn dense(buffer: R, offset: usize, rows: usize, cols: usize) -> Self {
        Self { buffer, offset, rows, cols, stride: cols }
    }

    pub fn columns(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.cols);
        Self { offset: self.offset + range.start, cols: range.len(), ..self }
    }

    pub fn row_range(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.rows);
        Self { offset: self.offset + range.start * self.stride, rows: range.len(), ..self }
    }

    /// Its first row, so many times over.
    pub fn repeated(self, rows: usize) -> Self {
        Self { rows, stride: 0, ..self }
    }

    /// Where a row lies in the buffer.
    pub fn row_span(&self, row: usize) -> Range<usize> {
        let start = self.offset + row * self.stride;
        start..start + self.cols
    }

    /// From the first number of the view to its last.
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
