//! The kernels that a device must supply.

use std::ops::Range;

use super::composed::{self, HeadSteps, Projection, RmsNorm};
use super::{GraphCost, KernelTime, Sizes, View};
use crate::types::{Activation, AdamWStep, Attention, HostValues, Tree};
use crate::{Error, Ranks, Result, Sampling};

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

/// Steps of decoding for several answers, each of which is fed the token that it drew last.
pub(crate) struct Burst<'a> {
    /// What each answer is fed first.
    pub tokens: Vec<u32>,
    pub samplings: Vec<&'a Sampling>,
    /// Each answer's random number for the first step, then each one's for the second, and so on.
    pub uniforms: Vec<f64>,
    /// Only the first so many logits of a row count.
    pub real_tokens: usize,
}

impl Burst<'_> {
    pub fn steps(&self) -> usize {
        self.uniforms.len() / self.tokens.len()
    }
}

/// What attention gives for each node.
pub(crate) struct Attended<V> {
    pub values: V,
    /// For each head, the logarithm of the softmax's total. It has no columns unless
    /// [`Sizes::keeps_log_totals`] is set.
    pub log_totals: V,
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
    /// f32 numbers, or activations, which a back end may hold in a narrower type. The factors of
    /// products, and the queries, keys and values of attention, must be activations. Logits and the
    /// optimizer's numbers must be f32. All else may be either.
    type Buffer: Send + Sync;
    /// A weight of shape `[outputs, inputs]`, in whatever layout multiplies fastest.
    type Matrix: Send + Sync;
    type Indices;
    /// What each node in a range of a tree attends to.
    type AttentionPlan;

    /// A GPU keeps every matrix in bf16, and has its memory to itself.
    const IS_GPU: bool = false;

    /// The device in a few words.
    fn describe(&self) -> String;
    fn sizes(&self) -> Sizes;
    fn available_bytes(&self) -> u64;
    /// What would be available if nothing else ran.
    fn total_bytes(&self) -> u64 {
        self.available_bytes()
    }
    /// Runs a series of kernel calls, so that the device can keep its threads awake between them.
    fn enter<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R;

    /// Makes a device time its kernels, if that costs too much to be always done.
    fn start_profile(&self) {}
    /// The time that each kind of kernel took since the last call.
    fn take_profile(&self) -> Vec<KernelTime> {
        Vec::new()
    }
    /// Measures the device's limit, in floating-point operations a second.
    fn peak_flops(&self) -> f64 {
        f64::NAN
    }
    /// The most that its buffers ever held, if the device has memory of its own.
    fn peak_bytes(&self) -> Option<u64> {
        None
    }

    /// Of the graphs that it has recorded so far, if it decodes with graphs.
    fn graph_cost(&self) -> Option<GraphCost> {
        None
    }

    fn zeros(&self, len: usize) -> Result<Self::Buffer>;
    /// Zeros of the type that activations have.
    fn activations(&self, len: usize) -> Result<Self::Buffer> {
        self.zeros(len)
    }
    fn upload(&self, values: &[f32]) -> Result<Self::Buffer>;
    fn download(&self, x: In<Self>) -> Result<Vec<f32>>;
    fn indices(&self, values: &[u32]) -> Result<Self::Indices>;
    fn matrix(&self, values: HostValues, outputs: usize, inputs: usize) -> Result<Self::Matrix>;
    /// A weight that [`Backend::project`] will use beside an adapter of this rank.
    fn adapted_matrix(
        &self,
        values: HostValues,
        outputs: usize,
        inputs: usize,
        _rank: usize,
    ) -> Result<Self::Matrix> {
        self.matrix(values, outputs, inputs)
    }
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

    /// `y = scale · x wᵀ`. Here and in `dy` below, logits may have [`Sizes::logit_columns`], for
    /// which `w` counts as having rows of zeros.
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
        y: Attended<Out<Self>>,
    );
    /// The plan must be for a whole tree.
    fn attention_backward(
        &self,
        plan: &Self::AttentionPlan,
        dy: In<Self>,
        y: Attended<In<Self>>,
        queries_and_keys_values: [In<Self>; 2],
        their_gradients: [Out<Self>; 2],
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

    /// `y = x Wᵀ + bias + scale · x Aᵀ Bᵀ`. It may overwrite `low_rank`, and the spare columns that
    /// follow those of `x` (see [`super::Table::of_inputs`]).
    fn project(
        &self,
        x: Out<Self>,
        projection: &Projection<Self>,
        write: Write,
        y: Out<Self>,
        low_rank: Out<Self>,
    ) {
        composed::project(self, x.as_input(), projection, write, y, low_rank);
    }
    /// `y += factor · x`. It may overwrite `x`.
    fn add_scaled(&self, factor: f32, mut x: Out<Self>, y: Out<Self>) {
        self.scale(factor, x.reborrow());
        self.add(x.as_input(), y);
    }
    /// `y += norm(x)`. It may overwrite `scratch`.
    fn add_normed(&self, x: In<Self>, norm: RmsNorm<Self>, mut scratch: Out<Self>, y: Out<Self>) {
        self.rms_norm(x, norm.weight, norm.epsilon, scratch.reborrow());
        self.add(scratch.as_input(), y);
    }
    /// From rows of `[query | key | value]`, writes queries and `[keys | values]`, normed and rotated.
    fn split_heads(
        &self,
        qkv: In<Self>,
        steps: &HeadSteps<Self>,
        queries: Out<Self>,
        keys_values: Out<Self>,
    ) {
        composed::split_heads(self, qkv, steps, queries, keys_values);
    }

    /// For each step, has `forward` turn a token an answer into its row of `logits`, and samples
    /// the next. The tokens come back in the order of `burst.uniforms`.
    ///
    /// `forward` may be recorded once and replayed, so it must only call kernels, and the same ones
    /// each time. Three things move on by a step's rows for it: an attention plan's nodes, and the
    /// `rotations` and `keys_values` of [`Backend::split_heads`].
    fn decode_burst(
        &self,
        _burst: &Burst,
        _logits: Out<Self>,
        _forward: impl FnMut(&Self::Indices, Out<Self>),
    ) -> Result<Vec<Sampled>> {
        Err(Error::Failed(format!("the {} decodes a token at a time", self.describe())))
    }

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
