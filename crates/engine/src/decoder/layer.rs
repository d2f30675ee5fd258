//! One decoder block: attention, then the MLP, each added to the residual stream.

use std::ops::Range;

use super::linear::Linear;
use super::mlp::Mlp;
use super::scratch::{Deltas, Record, Temporaries};
use super::weight::Norm;
use crate::backend::{Backend, Heads, In, Out, Table, Write};
use crate::shards::{Gradient, Shard};
use crate::tree::Tree;
use crate::{Config, Result};

/// A range of tree rows, with what every layer needs to know of their places.
pub(crate) struct Span<B: Backend> {
    pub rows: Range<usize>,
    /// The same rows, counted from zero.
    pub local: Range<usize>,
    pub tokens: B::Indices,
    rotations: Table<B>,
    plan: B::AttentionPlan,
}

impl<B: Backend> Span<B> {
    pub fn new(backend: &B, config: &Config, tree: &Tree, rows: Range<usize>) -> Result<Self> {
        let tokens: Vec<u32> = rows.clone().map(|row| tree.token(row)).collect();
        let positions = rows.clone().map(|row| tree.position(row));
        let rotations = config.rope.rotations(config.heads.size, positions);
        Ok(Self {
            local: 0..rows.len(),
            tokens: backend.indices(&tokens)?,
            rotations: Table::from_host(backend, &rotations, config.heads.size)?,
            plan: backend.plan(tree, rows.clone(), config.heads)?,
            rows,
        })
    }
}

pub(crate) struct Layer<B: Backend> {
    pub(super) heads: Heads,
    pub(super) attention_norm: Norm<B>,
    pub(super) qkv: Linear<B>,
    /// Qwen3 normalises each query and key head.
    pub(super) head_norms: Option<[Norm<B>; 2]>,
    pub(super) output: Linear<B>,
    /// The last layer's is in the [`super::Head`].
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
            attention_norm: self.attention_norm.updated(master)?,
            qkv: self.qkv.updated(master)?,
            head_norms,
            output: self.output.updated(master)?,
            mlp: self.mlp.as_ref().map(|mlp| mlp.updated(master)).transpose()?,
        })
    }

    /// Advances `hidden`, adds the span's keys and values to those of earlier rows, and fills the
    /// rows `at` of `record`.
    pub fn forward(
        &self,
        backend: &B,
        span: &Span<B>,
        hidden: &mut Table<B>,
        keys_values: &mut Table<B>,
        (record, at): (&mut Record<B>, &Range<usize>),
        temporaries: &mut Temporaries<B>,
    ) {
        let Temporaries { normed, queries, low_rank, .. } = temporaries;
        let n = &span.local;

        self.attention_norm.forward(backend, hidden.rows(n), normed.rows_mut(n));
        self.qkv.forward(backend, normed.rows(n), Write::Set, record.qkv.rows_mut(at), low_rank);
        let heads = (queries.rows_mut(n), keys_values.rows_mut(&span.rows));
        self.split_heads(backend, span, record.qkv.rows(at), heads);
        let earlier = keys_values.rows(&(0..span.rows.end));
        backend.attention(&span.plan, queries.rows(n), earlier, record.attended.rows_mut(at));
        let attended = record.attended.rows(at);
        self.output.forward(backend, attended, Write::Add, hidden.rows_mut(n), low_rank);
        if let Some(mlp) = &self.mlp {
            mlp.forward(backend, hidden.rows_mut(n), (record, at), temporaries);
        }
    }

    /// Carries `d.hidden` from the layer's output to its input. The span is a whole tree.
    pub fn backward(
        &self,
        backend: &B,
        span: &Span<B>,
        (input, record): (&Table<B>, &Record<B>),
        (temporaries, keys_values): (&mut Temporaries<B>, &mut Table<B>),
        d: &mut Deltas<B>,
        gradient: &mut Gradient<B>,
    ) {
        let n = &span.local;
        if let Some(mlp) = &self.mlp {
            mlp.backward(backend, (record, n), temporaries, d, gradient);
        }
        let Temporaries { normed, queries, low_rank, .. } = temporaries;
        let around = (d.hidden.rows(n), record.attended.rows(n));
        self.output.backward(backend, around, d.attended.rows_mut(n), low_rank, gradient);
        let qkv = record.qkv.rows(n);
        self.split_heads(backend, span, qkv, (queries.rows_mut(n), keys_values.rows_mut(n)));
        backend.attention_backward(
            &span.plan,
            d.attended.rows(n),
            queries.rows(n),
            keys_values.rows(n),
            d.queries.rows_mut(n),
            d.keys_values.rows_mut(n),
        );
        self.split_heads_backward(backend, span, qkv, d, gradient);
        let input = input.rows(n);
        self.attention_norm.forward(backend, input, normed.rows_mut(n));
        let around = (d.qkv.rows(n), normed.rows(n));
        self.qkv.backward(backend, around, d.normed.rows_mut(n), low_rank, gradient);
        let d_input = d.hidden.rows_mut(n);
        self.attention_norm.backward(backend, d.normed.rows(n), input, d_input, gradient);
    }

    /// The columns of the queries, keys and values in `[query | key | value]`.
    fn qkv_columns(&self) -> [Range<usize>; 3] {
        let (queries, keys) = (self.heads.query_width(), self.heads.key_width());
        [0..queries, queries..queries + keys, queries + keys..queries + 2 * keys]
    }

    fn split_heads(
        &self,
        backend: &B,
        span: &Span<B>,
        qkv: In<B>,
        (queries, mut keys_values): (Out<B>, Out<B>),
    ) {
        let [query_columns, key_columns, value_columns] = self.qkv_columns();
        let width = self.heads.key_width();
        backend.copy(qkv.columns(value_columns), keys_values.reborrow().columns(width..2 * width));
        let parts = [(query_columns, queries), (key_columns, keys_values.columns(0..width))];
        for (part, (columns, mut y)) in parts.into_iter().enumerate() {
            match &self.head_norms {
                Some(norms) => norms[part].forward(backend, qkv.columns(columns), y.reborrow()),
                None => backend.copy(qkv.columns(columns), y.reborrow()),
            }
            backend.rope(span.rotations.rows(&span.local), 1.0, y);
        }
    }

    fn split_heads_backward(
        &self,
        backend: &B,
        span: &Span<B>,
        qkv: In<B>,
        d: &mut Deltas<B>,
        gradient: &mut Gradient<B>,
    ) {
        let [query_columns, key_columns, value_columns] = self.qkv_columns();
        let (n, width) = (&span.local, self.heads.key_width());
        let d_values = d.keys_values.rows(n).columns(width..2 * width);
        backend.copy(d_values, d.qkv.rows_mut(n).columns(value_columns));
        let parts = [(query_columns, &mut d.queries), (key_columns, &mut d.keys_values)];
        for (part, (columns, rotated)) in parts.into_iter().enumerate() {
            let own = 0..columns.len();
            backend.rope(span.rotations.rows(n), -1.0, rotated.rows_mut(n).columns(own.clone()));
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
