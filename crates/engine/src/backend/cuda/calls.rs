//! Each call of the [`Backend`] trait as launches of kernels.

use std::ops::Range;

use super::attention::Plan;
use super::device::{Cuda, FOLDED_ROWS};
use super::driver::Memory;
use super::launch::{Argument, DeviceView, Grid, THREADS};
use super::matmul::Bf16Matrix;
use super::matmul::Factor::{Plain, Transposed};
use crate::backend::{Backend, Draw, In, Label, Moments, Out, Sampled, View, Write};
use crate::types::{Activation, AdamWStep, Attention, HostValues, Tree};
use crate::{Ranks, Result, Sampling};

const WARPS: usize = THREADS / 32;

/// A warp for each run of numbers that is normalised together.
fn norm_runs(x: In<Cuda>, weight: In<Cuda>) -> (usize, Grid) {
    let runs = x.rows * (x.cols / weight.cols);
    (runs, Grid::line(runs.div_ceil(WARPS)))
}

fn whole(buffer: &Memory<f32>) -> DeviceView {
    View::dense(buffer, 0, 1, buffer.len()).device_view()
}

impl Cuda {
    /// Launches a kernel with a block per row of logits, which is told its row's labels.
    fn over_labels(
        &self,
        kernel: &str,
        logits: DeviceView,
        temperature: f32,
        labels: &[Label],
        values: &Memory<f32>,
    ) -> Result<()> {
        let rows = logits.rows as usize;
        let starts = (0..=rows).map(|row| labels.partition_point(|it| it.row < row) as u32);
        let starts = self.indices(&starts.collect::<Vec<_>>())?;
        let tokens = self.indices(&labels.iter().map(|it| it.token).collect::<Vec<_>>())?;
        let arguments: [&dyn Argument; 5] =
            [&logits, &temperature, &starts.address(), &tokens.address(), &values.address()];
        self.kernels.launch(kernel, Grid::line(rows), &arguments)
    }
}

impl Backend for Cuda {
    type Buffer = Memory<f32>;
    type Matrix = Bf16Matrix;
    type Indices = Memory<u32>;
    type AttentionPlan = Plan;

    const IS_GPU: bool = true;

    fn available_bytes(&self) -> u64 {
        self.gpu.free_bytes().unwrap_or(0) as u64
    }

    fn enter<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.defer(|| self.gpu.bind());
        work()
    }

    fn zeros(&self, len: usize) -> Result<Self::Buffer> {
        let mut buffer = Memory::unset(&self.gpu, len)?;
        self.fill_zero(View::dense(&mut buffer, 0, 1, len));
        Ok(buffer)
    }

    fn upload(&self, values: &[f32]) -> Result<Self::Buffer> {
        Memory::from_host(&self.gpu, values)
    }

    fn download(&self, x: In<Self>) -> Result<Vec<f32>> {
        self.healthy()?;
        let rows = (0..x.rows).map(|row| x.row_span(row));
        let mut values = vec![0.0; x.rows * x.cols];
        for (span, values) in rows.zip(values.chunks_mut(x.cols.max(1))) {
            x.buffer.read(span.start, values)?;
        }
        Ok(values)
    }

    fn indices(&self, values: &[u32]) -> Result<Self::Indices> {
        Memory::from_host(&self.gpu, values)
    }

    fn matrix(&self, values: HostValues, rows: usize, cols: usize) -> Result<Bf16Matrix> {
        match values {
            HostValues::Bf16(bits) => {
                Ok(Bf16Matrix { bits: Memory::from_host(&self.gpu, &bits)?, rows, cols })
            }
            other => self.narrowed(View::dense(&self.upload(&other.into_f32())?, 0, rows, cols)),
        }
    }

    fn matrix_from(&self, master: In<Self>) -> Result<Bf16Matrix> {
        self.narrowed(master)
    }

    fn plan(&self, tree: &Tree, nodes: Range<usize>, attention: Attention) -> Result<Plan> {
        Plan::new(self, tree, nodes, attention)
    }

    fn fill_zero(&self, y: Out<Self>) {
        self.each("fill_zero", y.device_view(), &[&y.device_view()]);
    }

    fn copy(&self, x: In<Self>, y: Out<Self>) {
        self.each("copy", y.device_view(), &[&x.device_view(), &y.device_view()]);
    }

    fn gather(&self, x: In<Self>, rows: &Self::Indices, y: Out<Self>) {
        self.each(
            "gather",
            y.device_view(),
            &[&x.device_view(), &rows.address(), &y.device_view()],
        );
    }

    fn scatter_add(&self, x: In<Self>, rows: &Self::Indices, y: Out<Self>) {
        // Each row of the grid reads every index, so the grid is kept low.
        let over = DeviceView { rows: FOLDED_ROWS as u64, ..x.device_view() };
        self.each("scatter_add", over, &[&x.device_view(), &rows.address(), &y.device_view()]);
    }

    fn embed(&self, table: &Bf16Matrix, tokens: &Self::Indices, y: Out<Self>) {
        self.each(
            "embed",
            y.device_view(),
            &[&table.device_view(), &tokens.address(), &y.device_view()],
        );
    }

    fn linear(&self, x: In<Self>, w: &Bf16Matrix, scale: f32, write: Write, y: Out<Self>) {
        self.defer(|| {
            self.blas.product(
                Plain(&self.narrowed(x)?),
                Transposed(w),
                scale,
                write,
                y.device_view(),
            )
        });
    }

    fn linear_backward(
        &self,
        dy: In<Self>,
        w: &Bf16Matrix,
        scale: f32,
        write: Write,
        dx: Out<Self>,
    ) {
        self.defer(|| {
            self.blas.product(Plain(&self.narrowed(dy)?), Plain(w), scale, write, dx.device_view())
        });
    }

    fn linear_gradient(&self, dy: In<Self>, x: In<Self>, scale: f32, dw: Out<Self>) {
        self.defer(|| {
            let (dy, x) = (self.narrowed(dy)?, self.narrowed(x)?);
            self.blas.product(Transposed(&dy), Plain(&x), scale, Write::Add, dw.device_view())
        });
    }

    fn add(&self, x: In<Self>, y: Out<Self>) {
        self.each("add", y.device_view(), &[&x.device_view(), &y.device_view()]);
    }

    fn scale(&self, factor: f32, y: Out<Self>) {
        self.each("scale", y.device_view(), &[&factor, &y.device_view()]);
    }

    fn bias_gradient(&self, dy: In<Self>, d_bias: Out<Self>) {
        self.defer(|| self.add_rows(dy.device_view(), d_bias.device_view()));
    }

    fn rms_norm(&self, x: In<Self>, weight: In<Self>, epsilon: f32, y: Out<Self>) {
        let arguments: [&dyn Argument; 4] =
            [&x.device_view(), &weight.device_view(), &epsilon, &y.device_view()];
        self.defer(|| self.kernels.launch("rms_norm", norm_runs(x, weight).1, &arguments));
    }

    fn rms_norm_backward(
        &self,
        dy: In<Self>,
        x: In<Self>,
        weight: In<Self>,
        epsilon: f32,
        dx: Out<Self>,
        d_weight: Option<Out<Self>>,
    ) {
        self.defer(|| {
            let (runs, grid) = norm_runs(x, weight);
            let (_terms, terms) =
                self.temporary(if d_weight.is_some() { runs } else { 0 }, weight.cols)?;
            let [dy, x, weight] = [dy, x, weight].map(|it| it.device_view());
            let arguments: [&dyn Argument; 6] =
                [&dy, &x, &weight, &epsilon, &dx.device_view(), &terms];
            self.kernels.launch("rms_norm_backward", grid, &arguments)?;
            d_weight.map_or(Ok(()), |d_weight| self.add_rows(terms, d_weight.device_view()))
        });
    }

    fn rope(&self, rotations: In<Self>, head_size: usize, direction: f32, x: Out<Self>) {
        self.each(
            "rope",
            x.device_view(),
            &[&rotations.device_view(), &head_size, &direction, &x.device_view()],
        );
    }

    fn attention(&self, plan: &Plan, queries: In<Self>, keys_values: In<Self>, y: Out<Self>) {
        self.defer(|| {
            plan.forward(self, queries.device_view(), keys_values.device_view(), y.device_view())
        });
    }

    fn attention_backward(
        &self,
        plan: &Plan,
        dy: In<Self>,
        queries: In<Self>,
        keys_values: In<Self>,
        d_queries: Out<Self>,
        d_keys_values: Out<Self>,
    ) {
        let [dy, queries, keys_values] = [dy, queries, keys_values].map(|it| it.device_view());
        let [d_queries, d_keys_values] = [d_queries, d_keys_values].map(|it| it.device_view());
        self.defer(|| plan.backward(self, dy, queries, keys_values, d_queries, d_keys_values));
    }

    fn gate(&self, activation: Activation, gate_up: In<Self>, y: Out<Self>) {
        let is_gelu = usize::from(activation == Activation::Gelu);
        self.each("gate", y.device_view(), &[&is_gelu, &gate_up.device_view(), &y.device_view()]);
    }

    fn gate_backward(
        &self,
        activation: Activation,
        dy: In<Self>,
        gate_up: In<Self>,
        d_gate_up: Out<Self>,
    ) {
        let is_gelu = usize::from(activation == Activation::Gelu);
        let arguments: [&dyn Argument; 4] =
            [&is_gelu, &dy.device_view(), &gate_up.device_view(), &d_gate_up.device_view()];
        self.each("gate_backward", dy.device_view(), &arguments);
    }

    fn log_probs(&self, logits: In<Self>, temperature: f32, labels: &[Label]) -> Result<Vec<f32>> {
        let found = Memory::unset(&self.gpu, labels.len())?;
        self.over_labels("log_probs", logits.device_view(), temperature, labels, &found)?;
        self.fetch(&found)
    }

    fn log_probs_backward(
        &self,
        labels: &[Label],
        gradients: &[f32],
        temperature: f32,
        logits: Out<Self>,
    ) {
        self.defer(|| {
            let gradients = self.upload(gradients)?;
            self.over_labels(
                "log_probs_backward",
                logits.device_view(),
                temperature,
                labels,
                &gradients,
            )
        });
    }

    fn sample(
        &self,
        logits: In<Self>,
        sampling: &Sampling,
        draws: &[Draw],
    ) -> Result<Vec<Sampled>> {
        let pairs: Vec<_> = draws.iter().map(|it| [it.row as u64, it.uniform.to_bits()]).collect();
        let pairs = Memory::from_host(&self.gpu, &pairs)?;
        let drawn = Memory::<[u32; 2]>::unset(&self.gpu, draws.len())?;
        let top_k = if sampling.is_greedy() {
            1
        } else {
            sampling.top_k.unwrap_or(usize::MAX).min(logits.cols)
        };
        let (logits, temperature) = (logits.device_view(), sampling.scoring_temperature());
        let arguments: [&dyn Argument; 6] =
            [&logits, &temperature, &top_k, &sampling.top_p, &pairs.address(), &drawn.address()];
        self.kernels.launch("sample", Grid::line(draws.len()), &arguments)?;
        Ok(self
            .fetch(&drawn)?
            .into_iter()
            .map(|[token, bits]| Sampled { token, log_prob: f32::from_bits(bits) })
            .collect())
    }

    fn sum_over(&self, _ranks: &Ranks, row: Out<Self>) -> Result<()> {
        self.healthy()?;
        self.nccl.get().expect("a GPU is connected before it has ranks").sum(row.device_view())
    }

    fn sum_of_squares(&self, x: &Self::Buffer) -> Result<f64> {
        let sums = Memory::<f64>::unset(&self.gpu, whole(x).grid().blocks[0])?;
        self.each("sum_of_squares", whole(x), &[&whole(x), &sums.address()]);
        Ok(self.fetch(&sums)?.iter().sum())
    }

    fn adamw(
        &self,
        step: &AdamWStep,
        gradient: &Self::Buffer,
        Moments { means, squares }: &mut Moments<Self::Buffer>,
        master: &mut Self::Buffer,
    ) {
        let [means, squares, master] = [means, squares, master].map(|buffer| {
            assert_eq!(buffer.len(), gradient.len());
            buffer.address()
        });
        self.each("adamw", whole(gradient), &[step, &whole(gradient), &means, &squares, &master]);
    }
}
