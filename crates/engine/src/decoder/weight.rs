//! A weight on the device, and its place among the trainable numbers if it has one.

use std::sync::Arc;

use crate::Result;
use crate::backend::{Backend, In, Out, View};
use crate::layout::Slot;

pub(super) struct Matrix<B: Backend> {
    /// Shared, when frozen, by the policy and its reference.
    pub value: Arc<B::Matrix>,
    pub slot: Option<Slot>,
}

impl<B: Backend> Matrix<B> {
    pub fn updated(&self, backend: &B, master: &B::Buffer) -> Result<Self> {
        let value = match self.slot {
            Some(slot) => Arc::new(backend.matrix_from(slot.of(master))?),
            None => Arc::clone(&self.value),
        };
        Ok(Self { value, ..*self })
    }

    /// Adds `scale · dyᵀ x` to the gradient, unless the weight is frozen.
    pub fn add_gradient(
        &self,
        backend: &B,
        dy: In<B>,
        x: In<B>,
        scale: f32,
        gradient: &mut B::Buffer,
    ) {
        if let Some(slot) = self.slot {
            backend.linear_gradient(dy, x, scale, slot.of(gradient));
        }
    }
}

/// A bias or a norm's scale.
pub(super) struct Vector<B: Backend> {
    pub value: Arc<B::Buffer>,
    pub len: usize,
    pub slot: Option<Slot>,
}

impl<B: Backend> Vector<B> {
    pub fn updated(&self, backend: &B, master: &B::Buffer) -> Result<Self> {
        let value = match self.slot {
            Some(slot) => {
                let mut value = backend.zeros(self.len)?;
                backend.copy(slot.of(master), View::dense(&mut value, 0, 1, self.len));
                Arc::new(value)
            }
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
    pub fn updated(&self, backend: &B, master: &B::Buffer) -> Result<Self> {
        let weight = self.weight.updated(backend, master)?;
        Ok(Self { weight, ..*self })
    }

    pub fn forward(&self, backend: &B, x: In<B>, y: Out<B>) {
        backend.rms_norm(x, self.weight.view(), self.epsilon, y);
    }

    /// Adds to `dx`.
    pub fn backward(&self, backend: &B, dy: In<B>, x: In<B>, dx: Out<B>, gradient: &mut B::Buffer) {
        let d_weight = self.weight.slot.map(|slot| slot.of(gradient));
        backend.rms_norm_backward(dy, x, self.weight.view(), self.epsilon, dx, d_weight);
    }
}
