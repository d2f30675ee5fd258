//! A weight on the device, and its place among the trainable numbers if it has one.

use std::sync::Arc;

use crate::backend::{Backend, In, Out, RmsNorm, View};
use crate::parameters::{Gradient, Shard, Slot};
use crate::types::HostValues;
use crate::{Precision, Result};

pub(super) struct Matrix<B: Backend> {
    /// Shared, when frozen, by the policy and its reference.
    pub value: Arc<B::Matrix>,
    pub precision: Precision,
    pub slot: Option<Slot>,
}

impl<B: Backend> Matrix<B> {
    pub fn updated(&self, master: &Shard<B>) -> Result<Self> {
        let value = match self.slot {
            Some(slot) => {
                Arc::new(master.with(slot, |whole| self.working_copy(master.backend, whole))?)
            }
            None => Arc::clone(&self.value),
        };
        Ok(Self { value, ..*self })
    }

    fn working_copy(&self, backend: &B, master: In<B>) -> Result<B::Matrix> {
        match self.precision {
            Precision::Exact | Precision::Fastest => backend.matrix_from(master),
            Precision::Int8 => {
                let values = HostValues::F32(backend.download(master)?).into_int8(master.cols);
                backend.matrix(values, master.rows, master.cols)
            }
        }
    }

    /// Adds `scale · dyᵀ x` to the gradient, unless the weight is frozen.
    pub fn add_gradient(
        &self,
        backend: &B,
        dy: In<B>,
        x: In<B>,
        scale: f32,
        gradient: &mut Gradient<B>,
    ) {
        if let Some(slot) = self.slot {
            // Logits may have more columns than the weight has rows.
            backend.linear_gradient(dy.columns(0..slot.rows), x, scale, gradient.of(slot));
        }
    }
}

/// A bias or a norm's scale.
pub(super) struct Vector<B: Backend> {
    /// The trainable numbers plus `offset`.
    pub value: Arc<B::Buffer>,
    pub offset: f32,
    pub len: usize,
    pub slot: Option<Slot>,
}

impl<B: Backend> Vector<B> {
    pub fn updated(&self, master: &Shard<B>) -> Result<Self> {
        let value = match self.slot {
            Some(slot) => master.with(slot, |whole| {
                let mut value = master.backend.upload(&vec![self.offset; self.len])?;
                master.backend.add(whole, View::dense(&mut value, 0, 1, self.len));
                Ok(Arc::new(value))
            })?,
            None => Arc::clone(&self.value),
        };
        Ok(Self { value, ..*self })
    }

    pub fn view(&self) -> In<'_, B> {
        View::dense(&*self.value, 0, 1, self.len)
    }
}

pub(super) struct Norm<B: Backend> {
    pub weight: Vector<B>,
    pub epsilon: f32,
}

impl<B: Backend> Norm<B> {
    pub fn updated(&self, master: &Shard<B>) -> Result<Self> {
        let weight = self.weight.updated(master)?;
        Ok(Self { weight, ..*self })
    }

    pub fn view(&self) -> RmsNorm<'_, B> {
        RmsNorm { weight: self.weight.view(), epsilon: self.epsilon }
    }

    pub fn forward(&self, backend: &B, x: In<B>, y: Out<B>) {
        backend.rms_norm(x, self.weight.view(), self.epsilon, y);
    }

    /// Adds to `dx`.
    pub fn backward(
        &self,
        backend: &B,
        dy: In<B>,
        x: In<B>,
        dx: Out<B>,
        gradient: &mut Gradient<B>,
    ) {
        let d_weight = self.weight.slot.map(|slot| gradient.of(slot));
        backend.rms_norm_backward(dy, x, self.weight.view(), self.epsilon, dx, d_weight);
    }
}

/// The norm before attention or the MLP, which OLMo 2 does without.
pub(super) struct PreNorm<B: Backend>(pub Option<Norm<B>>);

impl<B: Backend> PreNorm<B> {
    pub fn updated(&self, master: &Shard<B>) -> Result<Self> {
        self.0.as_ref().map(|norm| norm.updated(master)).transpose().map(Self)
    }

    pub fn forward(&self, backend: &B, x: In<B>, y: Out<B>) {
        match &self.0 {
            Some(norm) => norm.forward(backend, x, y),
            None => backend.copy(x, y),
        }
    }

    /// Adds to `dx`.
    pub fn backward(
        &self,
        backend: &B,
        dy: In<B>,
        x: In<B>,
        dx: Out<B>,
        gradient: &mut Gradient<B>,
    ) {
        match &self.0 {
            Some(norm) => norm.backward(backend, dy, x, dx, gradient),
            None => backend.add(dy, dx),
        }
    }
}
