//! The second half of a decoder block: a gated MLP, added to the residual stream.

use std::ops::Range;

use super::linear::Linear;
use super::scratch::{Deltas, Record, Temporaries};
use super::weight::Norm;
use crate::Result;
use crate::backend::{Backend, Out, Write};
use crate::shards::{Gradient, Shard};

pub(super) struct Mlp<B: Backend> {
    pub norm: Norm<B>,
    pub gate_up: Linear<B>,
    pub down: Linear<B>,
}

impl<B: Backend> Mlp<B> {
    pub fn updated(&self, master: &Shard<B>) -> Result<Self> {
        Ok(Self {
            norm: self.norm.updated(master)?,
            gate_up: self.gate_up.updated(master)?,
            down: self.down.updated(master)?,
        })
    }

    /// Advances `hidden`, and fills its part of the rows `at` of `record`.
    pub fn forward(
        &self,
        backend: &B,
        hidden: Out<B>,
        (record, at): (&mut Record<B>, &Range<usize>),
        temporaries: &mut Temporaries<B>,
    ) {
        let Temporaries { normed, activated, low_rank, .. } = temporaries;
        let n = &(0..at.len());
        backend.copy(hidden.as_input(), record.middle.rows_mut(at));
        self.norm.forward(backend, hidden.as_input(), normed.rows_mut(n));
        let gate_up = record.gate_up.rows_mut(at);
        self.gate_up.forward(backend, normed.rows(n), Write::Set, gate_up, low_rank);
        backend.swiglu(record.gate_up.rows(at), activated.rows_mut(n));
        self.down.forward(backend, activated.rows(n), Write::Add, hidden, low_rank);
    }

    /// Carries the rows `n` of `d.hidden` from the output to the input.
    pub fn backward(
        &self,
        backend: &B,
        (record, n): (&Record<B>, &Range<usize>),
        temporaries: &mut Temporaries<B>,
        d: &mut Deltas<B>,
        gradient: &mut Gradient<B>,
    ) {
        let Temporaries { normed, activated, low_rank, .. } = temporaries;
        backend.swiglu(record.gate_up.rows(n), activated.rows_mut(n));
        let around = (d.hidden.rows(n), activated.rows(n));
        self.down.backward(backend, around, d.activated.rows_mut(n), low_rank, gradient);
        backend.swiglu_backward(d.activated.rows(n), record.gate_up.rows(n), d.gate_up.rows_mut(n));
        let middle = record.middle.rows(n);
        self.norm.forward(backend, middle, normed.rows_mut(n));
        let around = (d.gate_up.rows(n), normed.rows(n));
        self.gate_up.backward(backend, around, d.normed.rows_mut(n), low_rank, gradient);
        self.norm.backward(backend, d.normed.rows(n), middle, d.hidden.rows_mut(n), gradient);
    }
}
