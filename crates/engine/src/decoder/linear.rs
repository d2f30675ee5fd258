//! Projections that share an input, merged into one matrix, with their LoRA adapters.

use std::ops::Range;

use super::scratch::LowRank;
use super::weight::{Matrix, Vector};
use crate::Result;
use crate::backend::{AdapterWeights, Backend, In, Out, Projection, UpWeight, Write};
use crate::parameters::{Gradient, Shard};

pub(super) struct Linear<B: Backend> {
    pub weight: Matrix<B>,
    pub bias: Option<Vector<B>>,
    pub adapter: Option<Adapter<B>>,
}

/// Adds `scale · B A x` to each merged projection's columns.
pub(super) struct Adapter<B: Backend> {
    /// The projections' `A` matrices, stacked.
    pub down: Matrix<B>,
    pub ups: Vec<Up<B>>,
    pub scale: f32,
}

/// One projection's `B`, with the columns that it reads and writes.
pub(super) struct Up<B: Backend> {
    pub weight: Matrix<B>,
    pub ranks: Range<usize>,
    pub outputs: Range<usize>,
}

impl<B: Backend> Linear<B> {
    pub fn updated(&self, master: &Shard<B>) -> Result<Self> {
        Ok(Self {
            weight: self.weight.updated(master)?,
            bias: self.bias.as_ref().map(|it| it.updated(master)).transpose()?,
            adapter: self.adapter.as_ref().map(|it| it.updated(master)).transpose()?,
        })
    }

    /// `x` is from a [`crate::backend::Table::of_inputs`].
    pub fn forward(&self, backend: &B, x: Out<B>, write: Write, y: Out<B>, low: &mut LowRank<B>) {
        let projection = Projection {
            weight: &*self.weight.value,
            bias: self.bias.as_ref().map(Vector::view),
            adapter: self.adapter.as_ref().map(Adapter::weights),
        };
        let low_rank = low.values.rows_mut(&(0..x.rows));
        backend.project(x, &projection, write, y, low_rank);
    }

    /// Sets `dx`.
    pub fn backward(
        &self,
        backend: &B,
        dy: In<B>,
        x: In<B>,
        mut dx: Out<B>,
        low: &mut LowRank<B>,
        gradient: &mut Gradient<B>,
    ) {
        backend.linear_backward(dy, &self.weight.value, 1.0, Write::Set, dx.reborrow());
        self.weight.add_gradient(backend, dy, x, 1.0, gradient);
        if let Some(slot) = self.bias.as_ref().and_then(|bias| bias.slot) {
            backend.bias_gradient(dy, gradient.of(slot));
        }
        if let Some(adapter) = &self.adapter {
            let (rows, scale) = (0..x.rows, adapter.scale);
            adapter.project(backend, x, low);
            for up in &adapter.ups {
                let dy = dy.columns(up.outputs.clone());
                let projected = low.values.rows(&rows).columns(up.ranks.clone());
                up.weight.add_gradient(backend, dy, projected, scale, gradient);
                let d_projected = low.gradient.rows_mut(&rows).columns(up.ranks.clone());
                backend.linear_backward(dy, &up.weight.value, scale, Write::Set, d_projected);
            }
            let d_projected = low.gradient.rows(&rows).columns(adapter.all_ranks());
            adapter.down.add_gradient(backend, d_projected, x, 1.0, gradient);
            backend.linear_backward(d_projected, &adapter.down.value, 1.0, Write::Add, dx);
        }
    }
}

impl<B: Backend> Adapter<B> {
    fn updated(&self, master: &Shard<B>) -> Result<Self> {
        let up = |up: &Up<B>| {
            Ok(Up {
                weight: up.weight.updated(master)?,
                ranks: up.ranks.clone(),
                outputs: up.outputs.clone(),
            })
        };
        Ok(Self {
            down: self.down.updated(master)?,
            ups: self.ups.iter().map(up).collect::<Result<_>>()?,
            scale: self.scale,
        })
    }

    fn weights(&self) -> AdapterWeights<'_, B> {
        let ups = self.ups.iter().map(|up| UpWeight {
            weight: &*up.weight.value,
            ranks: up.ranks.clone(),
            outputs: up.outputs.clone(),
        });
        AdapterWeights { down: &*self.down.value, ups: ups.collect(), scale: self.scale }
    }

    fn all_ranks(&self) -> Range<usize> {
        0..self.ups.last().map_or(0, |up| up.ranks.end)
    }

    fn project(&self, backend: &B, x: In<B>, low: &mut LowRank<B>) {
        let projected = low.values.rows_mut(&(0..x.rows)).columns(self.all_ranks());
        backend.linear(x, &self.down.value, 1.0, Write::Set, projected);
    }
}
