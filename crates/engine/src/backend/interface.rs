//! The kernels that a device must supply.

use std::ops::Range;

use super::View;
use crate::types::{Activation, AdamWStep, Attention, HostValues, Tree};
use crate::{Ranks, Result, Sampling};

pub(crate) type In<'a, B> = View<&'a <B as Backend>::Buffer>;
pub(crate) type Out<'a, B> = View<&'a mut <B as Backend>::Buffer>;

/// Whether a kernel replaces its output or adds to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Write {
    Set,
    Add,
}

/// One token to sample from a row of logits, with its random number in `[0, 1)`.
#[derive(Clone, Copy)]
pub(crate) struct Draw {
    pub row: usize,
    pub uniform: f64,
}

/// A token that was drawn, and its log-probability before top-k and top-p.
#[derive(Clone, Copy)]
pub(crate) struct Sampled {
    pub token: u32,
    pub log_prob: f32,
}

/// A token to score under a row of logits.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    pub row: usize,
    pub token: u32,
}

/// AdamW's running means of the gradient and of its square.
pub(crate) struct Moments<T> {
    pub means: T,
    pub squares: T,
}

/// A device. Buffers and weights live on it; only tokens and log-probabilities come back.
///
/// Kernels that return nothing may run asynchronously: a device reports their faults from the
/// next call that returns a `Result`. No kernel's result depends on the number of threads.
pub(crate) trait Backend: Send + Sync + Sized {
    /// f32 numbers.
    type Buffer: Send + Sync;
    /// A weight of shape `[outputs, inputs]`, in whatever layout multiplies fastest.
    type Matrix: Send + Sync;
    type Indices;
    /// What each node in a range of a tree attends to.
    type AttentionPlan;

    /// A GPU keeps every matrix in bf16, and has its memory to itself.
    const IS_GPU: bool = false;

    fn available_bytes(&self) -> u64;
    /// What would be available if nothing else ran.
    fn total_bytes(&self) -> u64 {
        self.available_bytes()
    }
    /// Runs a series of kernel calls, so that the device can keep its threads awake between them.
    fn enter<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R;

    fn zeros(&self, len: usize) -> Result<Self::Buffer>;
    fn upload(&self, values: &[f32]) -> Result<Self::Buffer>;
    fn download(&self, x: In<Self>) -> Result<Vec<f32>>;
    fn indices(&self, values: &[u32]) -> Result<Self::Indices>;
    fn matrix(&self, values: HostValues, outputs: usize, inputs: usize) -> Result<Self::Matrix>;
    /// The working copy of a trainable weight, from its master values.
    fn matrix_from(&self, master: In<Self>) -> Result<Self::Matrix>;
    /// Each of `nodes` attends to itself and its ancestors, as far as the window reaches.
    fn plan(
        &self,
        tree: &Tree,
        nodes: Range<usize>,
        attention: Attention,
    ) -> Result<Self::AttentionPlan>;

    fn fill_zero(&self, y: Out<Self>);
    fn copy(&self, x: In<Self>, y: Out<Self>);
    /// `y += x`
    fn add(&self, x: In<Self>, y: Out<Self>);
    /// `y *= factor`
    fn scale(&self, factor: f32, y: Out<Self>);
    /// `y[i] = x[rows[i]]`
    fn gather(&self, x: In<Self>, rows: &Self::Indices, y: Out<Self>);
    /// `y[rows[i]] += x[i]`, in the order of `i`.
    fn scatter_add(&self, x: In<Self>, rows: &Self::Indices, y: Out<Self>);
    /// `y[i] = table[tokens[i]]`
    fn embed(&self, table: &Self::Matrix, tokens: &Self::Indices, y: Out<Self>);

    /// `y = scale · x wᵀ`
    fn linear(&self, x: In<Self>, w: &Self::Matrix, scale: f32, write: Write, y: Out<Self>);
    /// `dx = scale · dy w`
    fn linear_backward(
        &self,
        dy: In<Self>,
        w: &Self::Matrix,
        scale: f32,
        write: Write,
        dx: Out<Self>,
    );
    /// `dw += scale · dyᵀ x`
    fn linear_gradient(&self, dy: In<Self>, x: In<Self>, scale: f32, dw: Out<Self>);
    /// Adds the sum of `dy`'s rows to `d_bias`.
    fn bias_gradient(&self, dy: In<Self>, d_bias: Out<Self>);

    /// Normalises each run of `weight.cols` numbers: a whole row, or each head of it.
    fn rms_norm(&self, x: In<Self>, weight: In<Self>, epsilon: f32, y: Out<Self>);
    /// Adds to `dx` and to `d_weight`.
    fn rms_norm_backward(
        &self,
        dy: In<Self>,
        x: In<Self>,
        weight: In<Self>,
        epsilon: f32,
        dx: Out<Self>,
        d_weight: Option<Out<Self>>,
    );

    /// Rotates the first `rotations.cols` numbers of each head of `x` by its row's
    /// `[cosines | sines]`. A `direction` of -1 rotates back, which is the backward pass.
    fn rope(&self, rotations: In<Self>, head_size: usize, direction: f32, x: Out<Self>);

    /// `queries` and `y` have a row for each of the plan's nodes; `keys_values` holds
    /// `[keys | values]` from the tree's first node on.
    fn attention(
        &self,
        plan: &Self::AttentionPlan,
        queries: In<Self>,
        keys_values: In<Self>,
        y: Out<Self>,
    );
    fn attention_backward(
        &self,
        plan: &Self::AttentionPlan,
        dy: In<Self>,
        queries: In<Self>,
        keys_values: In<Self>,
        d_queries: Out<Self>,
        d_keys_values: Out<Self>,
    );

    /// `y = activation(gate) · up`, from rows of `[gate | up]`.
    fn gate(&self, activation: Activation, gate_up: In<Self>, y: Out<Self>);
    fn gate_backward(
        &self,
        activation: Activation,
        dy: In<Self>,
        gate_up: In<Self>,
        d_gate_up: Out<Self>,
    );

    /// A log-probability per label. Labels come sorted by row.
    fn log_probs(&self, logits: In<Self>, temperature: f32, labels: &[Label]) -> Result<Vec<f32>>;
    /// Replaces `logits` by their gradient, given one for each label's log-probability.
    fn log_probs_backward(
        &self,
        labels: &[Label],
        gradients: &[f32],
        temperature: f32,
        logits: Out<Self>,
    );
    /// Draws come sorted by row.
    fn sample(&self, logits: In<Self>, sampling: &Sampling, draws: &[Draw])
    -> Result<Vec<Sampled>>;

    /// Replaces a row by its sum over the ranks, by default through the host.
    fn sum_over(&self, ranks: &Ranks, row: Out<Self>) -> Result<()> {
        let mut values = self.download(View::dense(row.buffer, row.offset, 1, row.cols))?;
        ranks.sum(&mut values);
        self.copy(View::dense(&self.upload(&values)?, 0, 1, row.cols), row);
        Ok(())
    }

    fn sum_of_squares(&self, x: &Self::Buffer) -> Result<f64>;
    fn adamw(
        &self,
        step: &AdamWStep,
        gradient: &Self::Buffer,
        moments: &mut Moments<Self::Buffer>,
        master: &mut Self::Buffer,
    );
}
