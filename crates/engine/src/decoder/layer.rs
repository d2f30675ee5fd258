//! One decoder block: attention, then the MLP, each added to the residual stream.

use super::chunk::Chunk;
use super::linear::Linear;
use super::mlp::Mlp;
use super::residual::{Residual, Saved};
use super::scratch::{ActivationGradients, SaveTo, Scratch, Temporaries};
use super::weight::{Norm, PreNorm};
use crate::Result;
use crate::backend::{Attended, Backend, HeadSteps, In, Out, Table, Write};
use crate::parameters::{Gradient, Shard};
use crate::types::Heads;

pub(crate) struct Layer<B: Backend> {
    pub(super) heads: Heads,
    /// Its index among the model's kinds of attention.
    pub(super) kind: usize,
    pub(super) attention_norm: PreNorm<B>,
    pub(super) qkv: Linear<B>,
    /// Of the queries, and of the keys.
    pub(super) head_norms: Option<[Norm<B>; 2]>,
    pub(super) output: Residual<B>,
    /// The last layer's is in the head.
    pub(super) mlp: Option<Mlp<B>>,
}

impl<B: Backend> Layer<B> {
    pub(super) fn updated(&self, master: &Shard<B>) -> Result<Self> {
        let head_norms = match &self.head_norms {
            Some([query, key]) => Some([query.updated(master)?, key.updated(master)?]),
            None => None,
        };
        Ok(Self {
            heads: self.heads,
            kind: self.kind,
            attention_norm: self.attention_norm.updated(master)?,
            qkv: self.qkv.updated(master)?,
            head_norms,
            output: self.output.updated(master)?,
            mlp: self.mlp.as_ref().map(|mlp| mlp.updated(master)).transpose()?,
        })
    }

    /// Advances `hidden`, and adds the chunk's keys and values to those of earlier nodes.
    pub fn forward(
        &self,
        backend: &B,
        chunk: &Chunk<B>,
        hidden: &mut Table<B>,
        keys_values: &mut Table<B>,
        save_to: SaveTo<B>,
        temporaries: &mut Temporaries<B>,
    ) {
        let Temporaries { normed, queries, branch, .. } = temporaries;
        let SaveTo { saved, rows: at, is_for_backward } = save_to;
        let n = &chunk.rows;

        self.attention_norm.forward(backend, hidden.rows(n), normed.rows_mut(n));
        self.qkv.forward(
            backend,
            normed.rows_mut(n),
            Write::Set,
            saved.qkv.rows_mut(at),
            &mut branch.low_rank,
        );
        let new_keys_values = keys_values.rows_mut(&chunk.nodes);
        let steps = self.head_steps(chunk);
        backend.split_heads(saved.qkv.rows(at), &steps, queries.rows_mut(n), new_keys_values);
        let earlier = keys_values.rows(&(0..chunk.nodes.end));
        backend.attention(
            &chunk.places[self.kind].plan,
            queries.rows(n),
            earlier,
            Attended {
                values: saved.attended.rows_mut(at),
                log_totals: saved.log_totals.rows_mut(at),
            },
        );
        let attended = saved.attended.rows_mut(at);
        let projected = saved.attention_output.rows_mut(at);
        self.output.forward(backend, attended, projected, hidden.rows_mut(n), branch);
        if let Some(mlp) = &self.mlp {
            let save_to = SaveTo { saved, rows: at, is_for_backward };
            mlp.forward(backend, hidden.rows_mut(n), save_to, temporaries);
        }
    }

    /// Carries `scratch.d.hidden` from the layer's output to its input. The chunk is a whole tree,
    /// and `scratch` holds the layer's input and what its forward saved.
    pub fn backward(
        &self,
        backend: &B,
        chunk: &Chunk<B>,
        scratch: &mut Scratch<B>,
        gradient: &mut Gradient<B>,
    ) {
        let n = &chunk.rows;
        if let Some(mlp) = &self.mlp {
            mlp.backward(backend, n, scratch, gradient);
        }
        let Scratch { input, saved, temporaries, keys_values, d, .. } = scratch;
        let Temporaries { normed, queries, branch, .. } = temporaries;
        let own = Saved { x: saved.attended.rows(n), projected: saved.attention_output.rows(n) };
        self.output.backward(
            backend,
            d.hidden.rows(n),
            own,
            d.attended.rows_mut(n),
            branch,
            gradient,
        );
        let qkv = saved.qkv.rows(n);
        let steps = self.head_steps(chunk);
        backend.split_heads(qkv, &steps, queries.rows_mut(n), keys_values.rows_mut(n));
        backend.attention_backward(
            &chunk.places[self.kind].plan,
            d.attended.rows(n),
            Attended { values: saved.attended.rows(n), log_totals: saved.log_totals.rows(n) },
            [queries.rows(n), keys_values.rows(n)],
            [d.queries.rows_mut(n), d.keys_values.rows_mut(n)],
        );
        self.split_heads_backward(backend, chunk, qkv, d, gradient);
        let input = input.rows(n);
        self.attention_norm.forward(backend, input, normed.rows_mut(n));
        let (dy, x) = (d.qkv.rows(n), normed.rows(n));
        self.qkv.backward(backend, dy, x, d.normed.rows_mut(n), &mut branch.low_rank, gradient);
        let d_input = d.hidden.rows_mut(n);
        self.attention_norm.backward(backend, d.normed.rows(n), input, d_input, gradient);
    }

    fn head_steps<'a>(&'a self, chunk: &'a Chunk<B>) -> HeadSteps<'a, B> {
        let rotations = chunk.places[self.kind].rotations.as_ref();
        HeadSteps {
            heads: self.heads,
            norms: self.head_norms.as_ref().map(|[query, key]| [query.view(), key.view()]),
            rotations: rotations.map(|table| table.rows(&(0..chunk.nodes.len()))),
        }
    }

    fn rotate_back(&self, backend: &B, chunk: &Chunk<B>, x: Out<B>) {
        if let Some(rotations) = &chunk.places[self.kind].rotations {
            backend.rope(rotations.rows(&chunk.rows), self.heads.size, -1.0, x);
        }
    }

    fn split_heads_backward(
        &self,
        backend: &B,
        chunk: &Chunk<B>,
        qkv: In<B>,
        d: &mut ActivationGradients<B>,
        gradient: &mut Gradient<B>,
    ) {
        let [query_columns, key_columns, value_columns] = self.heads.qkv_columns();
        let (n, width) = (&chunk.rows, self.heads.key_width());
        let d_values = d.keys_values.rows(n).columns(width..2 * width);
        backend.copy(d_values, d.qkv.rows_mut(n).columns(value_columns));
        let parts = [(query_columns, &mut d.queries), (key_columns, &mut d.keys_values)];
        for (part, (columns, rotated)) in parts.into_iter().enumerate() {
            let own = 0..columns.len();
            self.rotate_back(backend, chunk, rotated.rows_mut(n).columns(own.clone()));
            let dy = rotated.rows(n).columns(own);
            let mut dx = d.qkv.rows_mut(n).columns(columns.clone());
            match &self.head_norms {
                Some(norms) => {
                    backend.fill_zero(dx.reborrow());
                    norms[part].backward(backend, dy, qkv.columns(columns), dx, gradient);
                }
                None => backend.copy(dy, dx),
            }
        }
    }
}
