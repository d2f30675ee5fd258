//! Every trainable number lies in one flat buffer; this says which tensor is where.

use std::ops::Range;

use crate::Result;
use crate::backend::View;
use crate::tensor_files::TensorFiles;

/// A weight's place in the master values, the gradient and the optimizer's moments alike.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub offset: usize,
    pub rows: usize,
    pub cols: usize,
}

impl Slot {
    pub fn of<R>(self, buffer: R) -> View<R> {
        View::dense(buffer, self.offset, self.rows, self.cols)
    }
}

/// A trainable tensor, under the name that Transformers or PEFT gives it.
pub(crate) struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
    pub span: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Layout {
    pub tensors: Vec<Tensor>,
}

impl Layout {
    pub fn len(&self) -> usize {
        self.tensors.last().map_or(0, |tensor| tensor.span.end)
    }

    pub fn push(&mut self, name: String, shape: Vec<usize>) {
        let span = self.len()..self.len() + shape.iter().product::<usize>();
        self.tensors.push(Tensor { name, shape, span });
    }

    pub fn read(&self, files: &TensorFiles) -> Result<Vec<f32>> {
        let mut values = Vec::with_capacity(self.len());
        for tensor in &self.tensors {
            values.extend(files.read(&tensor.name, &tensor.shape)?.into_f32());
        }
        Ok(values)
    }
}
