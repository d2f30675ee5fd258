//! The last projection of attention or of the MLP, whose result is added to the residual stream.

use super::linear::Linear;
use super::scratch::Branch;
use super::weight::Norm;
use crate::Result;
use crate::backend::{Backend, In, Out, Write};
use crate::parameters::{Gradient, Shard};

pub(super) struct Residual<B: Backend> {
    pub projection: Linear<B>,
    pub join: Join<B>,
}

/// What happens to the projection's result before it is added.
pub(super) enum Join<B: Backend> {
    Plain,
    Scaled(f32),
    Normed(Norm<B>),
}

/// What a backward needs of its forward.
pub(super) struct Saved<'a, B: Backend> {
    pub x: In<'a, B>,
    /// The projection's result. It has no columns unless a norm follows.
    pub projected: In<'a, B>,
}

impl<B: Backend> Residual<B> {
    pub fn updated(&self, master: &Shard<B>) -> Result<Self> {
        let join = match &self.join {
            Join::Plain => Join::Plain,
            Join::Scaled(factor) => Join::Scaled(*factor),
            Join::Normed(norm) => Join::Normed(norm.updated(master)?),
        };
        Ok(Self { projection: self.projection.updated(master)?, join })
    }

    /// Adds to `hidden`, and fills `projected` for [`Saved`].
    pub fn forward(
        &self,
        backend: &B,
        x: Out<B>,
        mut projected: Out<B>,
        hidden: Out<B>,
        scratch: &mut Branch<B>,
    ) {
        let (Branch { addend, low_rank }, n) = (scratch, &(0..x.rows));
        match &self.join {
            Join::Plain => self.projection.forward(backend, x, Write::Add, hidden, low_rank),
            Join::Scaled(factor) => {
                self.projection.forward(backend, x, Write::Set, addend.rows_mut(n), low_rank);
                backend.add_scaled(*factor, addend.rows_mut(n), hidden);
            }
            Join::Normed(norm) => {
                self.projection.forward(backend, x, Write::Set, projected.reborrow(), low_rank);
                backend.add_normed(projected.as_input(), norm.view(), addend.rows_mut(n), hidden);
            }
        }
    }

    /// Sets `dx`.
    pub fn backward(
        &self,
        backend: &B,
        d_hidden: In<B>,
        saved: Saved<B>,
        dx: Out<B>,
        scratch: &mut Branch<B>,
        gradient: &mut Gradient<B>,
    ) {
        let (Branch { addend, low_rank }, n) = (scratch, &(0..d_hidden.rows));
        let d_projected = match &self.join {
            Join::Plain => addend.factor(backend, d_hidden),
            Join::Scaled(factor) => {
                backend.copy(d_hidden, addend.rows_mut(n));
                backend.scale(*factor, addend.rows_mut(n));
                addend.rows(n)
            }
            Join::Normed(norm) => {
                backend.fill_zero(addend.rows_mut(n));
                norm.backward(backend, d_hidden, saved.projected, addend.rows_mut(n), gradient);
                addend.rows(n)
            }
        };
        self.projection.backward(backend, d_projected, saved.x, dx, low_rank, gradient);
    }
}
