//! The second half of a decoder block: a gated MLP, added to the residual stream.

use std::ops::Range;

use super::linear::Linear;
use super::residual::{Residual, Saved};
use super::scratch::{SaveTo, Scratch, Temporaries};
use super::weight::PreNorm;
use crate::Result;
use crate::backend::{Backend, Out, Write};
use crate::parameters::{Gradient, Shard};
use crate::types::Activation;

pub(super) struct Mlp<B: Backend> {
    pub norm: PreNorm<B>,
    pub gate_up: Linear<B>,
    pub activation: Activation,
    pub down: Residual<B>,
}

impl<B: Backend> Mlp<B> {
    pub fn updated(&self, master: &Shard<B>) -> Result<Self> {
        Ok(Self {
            norm: self.norm.updated(master)?,
            gate_up: self.gate_up.updated(master)?,
            activation: self.activation,
            down: self.down.updated(master)?,
        })
    }

    /// Advances `hidden`.
    pub fn forward(
        &self,
        backend: &B,
        hidden: Out<B>,
        save_to: SaveTo<B>,
        temporaries: &mut Temporaries<B>,
    ) {
        let Temporaries { normed, activated, branch, .. } = temporaries;
        let SaveTo { saved, rows: at, is_for_backward } = save_to;
        let n = &(0..at.len());
        if is_for_backward {
            backend.copy(hidden.as_input(), saved.middle.rows_mut(at));
        }
        self.norm.forward(backend, hidden.as_input(), normed.rows_mut(n));
        let gate_up = saved.gate_up.rows_mut(at);
        self.gate_up.forward(
            backend,
            normed.rows_mut(n),
            Write::Set,
            gate_up,
            &mut branch.low_rank,
        );
        backend.gate(self.activation, saved.gate_up.rows(at), activated.rows_mut(n));
        self.down.forward(
            backend,
            activated.rows_mut(n),
            saved.mlp_output.rows_mut(at),
            hidden,
            branch,
        );
    }

    /// Carries the rows `n` of `scratch.d.hidden` from the output to the input.
    pub fn backward(
        &self,
        backend: &B,
        n: &Range<usize>,
        scratch: &mut Scratch<B>,
        gradient: &mut Gradient<B>,
    ) {
        let Scratch { saved, temporaries, d, .. } = scratch;
        let Temporaries { normed, activated, branch, .. } = temporaries;
        backend.gate(self.activation, saved.gate_up.rows(n), activated.rows_mut(n));
        let own = Saved { x: activated.rows(n), projected: saved.mlp_output.rows(n) };
        self.down.backward(
            backend,
            d.hidden.rows(n),
            own,
            d.activated.rows_mut(n),
            branch,
            gradient,
        );
        backend.gate_backward(
            self.activation,
            d.activated.rows(n),
            saved.gate_up.rows(n),
            d.gate_up.rows_mut(n),
        );
        let middle = saved.middle.rows(n);
        self.norm.forward(backend, middle, normed.rows_mut(n));
        let (dy, x) = (d.gate_up.rows(n), normed.rows(n));
        self.gate_up.backward(backend, dy, x, d.normed.rows_mut(n), &mut branch.low_rank, gradient);
        self.norm.backward(backend, d.normed.rows(n), middle, d.hidden.rows_mut(n), gradient);
    }
}
