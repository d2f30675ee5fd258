//! Each call of the [`Backend`] trait as launches of kernels.

use std::ops::Range;

use super::attention::Plan;
use super::device::{Cuda, FOLDED_ROWS};
use super::driver::Gpu;
use super::launch::{Argument, Grid};
use super::matmul::Factor::{Plain, Transposed};
use super::matrix::{self, Matrix};
use super::memory::{Buffer, DeviceView, Memory, Number};
use super::vocabulary;
use crate::backend::{
    Attended, Backend, Burst, Draw, GraphCost, HeadSteps, In, KernelTime, Label, Moments, Out,
    Projection, RmsNorm, Sampled, Sizes, View, Write,
};
use crate::types::{Activation, AdamWStep, Attention, HostValues, Tree};
use crate::{Ranks, Result, Sampling};

impl Cuda {
    fn normalise(&self, x: In<Self>, norm: RmsNorm<Self>, write: Write, y: Out<Self>) {
        let (x, weight) = (x.device_view(), norm.weight.device_view());
        let adds = usize::from(write == Write::Add);
        let grid = Grid::over_runs(x, weight.cols);
        self.launch("rms_norm", grid, &[&x, &weight, &norm.epsilon, &adds, &y.device_view()]);
    }
}

impl Backend for Cuda {
    type Buffer = Buffer;
    type Matrix = Matrix;
    type Indices = Memory<u32>;
    type AttentionPlan = Plan;

    const IS_GPU: bool = true;

    fn describe(&self) -> String {
        let (Gpu { name, capability, cuda, .. }, (major, minor)) = (&*self.gpu, self.nvrtc);
        format!("{name} (sm_{capability}, CUDA {cuda}, NVRTC {major}.{minor})")
    }

    fn sizes(&self) -> Sizes {
        Sizes::gpu(self.gpu.total_bytes)
    }

    fn available_bytes(&self) -> u64 {
        self.gpu.free_bytes().unwrap_or(0) as u64
    }

    fn enter<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.defer(|| self.gpu.bind());
        work()
    }

    fn start_profile(&self) {
        self.timer.turn_on();
    }

    fn take_profile(&self) -> Vec<KernelTime> {
        self.timer.take_profile().unwrap_or_default()
    }

    fn peak_flops(&self) -> f64 {
        self.product_rate().unwrap_or(f64::NAN)
    }

    fn peak_bytes(&self) -> Option<u64> {
        self.gpu.peak_bytes().ok()
    }

    fn graph_cost(&self) -> Option<GraphCost> {
        Some(self.timer.graph_cost())
    }

    fn zeros(&self, len: usize) -> Result<Buffer> {
        self.zeros_of(Number::F32, len)
    }

    fn activations(&self, len: usize) -> Result<Buffer> {
        self.zeros_of(Number::Bf16, len)
    }

    fn upload(&self, values: &[f32]) -> Result<Buffer> {
        Buffer::from_host(&self.gpu, Number::F32, values)
    }

    fn download(&self, x: In<Self>) -> Result<Vec<f32>> {
        self.healthy()?;
        let span = x.buffer.read(x.span())?;
        if x.stride == x.cols {
            return Ok(span);
        }
        let x = View { offset: 0, ..x };
        Ok((0..x.rows).flat_map(|row| &span[x.row_span(row)]).copied().collect())
    }

    fn indices(&self, values: &[u32]) -> Result<Self::Indices> {
        Memory::from_host(&self.gpu, values)
    }

    fn matrix(&self, values: HostValues, outputs: usize, inputs: usize) -> Result<Matrix> {
        self.adapted_matrix(values, outputs, inputs, 0)
    }

    fn adapted_matrix(
        &self,
        values: HostValues,
        outputs: usize,
        inputs: usize,
        rank: usize,
    ) -> Result<Matrix> {
        Matrix::from_host(self, values, [outputs, inputs], self.sizes().spare_columns(rank))
    }

    fn matrix_from(&self, master: In<Self>) -> Result<Matrix> {
        Matrix::copy_of(self, master, 0)
    }

    fn plan(&self, tree: &Tree, nodes: Range<usize>, attention: Attention) -> Result<Plan> {
        Plan::new(self, tree, nodes, attention)
    }

    fn fill_zero(&self, y: Out<Self>) {
        self.each("fill_zero", y.device_view(), &[&y.device_view()]);
    }

    fn copy(&self, x: In<Self>, y: Out<Self>) {
        self.copy_numbers(x.device_view(), y.device_view());
    }

    fn add(&self, x: In<Self>, y: Out<Self>) {
        self.each("add_scaled", y.device_view(), &[&1.0f32, &x.device_view(), &y.device_view()]);
    }

    fn add_scaled(&self, factor: f32, x: Out<Self>, y: Out<Self>) {
        self.each("add_scaled", y.device_view(), &[&factor, &x.device_view(), &y.device_view()]);
    }

    fn scale(&self, factor: f32, y: Out<Self>) {
        self.each("scale", y.device_view(), &[&factor, &y.device_view()]);
    }

    fn gather(&self, x: In<Self>, rows: &Self::Indices, y: Out<Self>) {
        let y = y.device_view();
        self.each("gather", y, &[&x.device_view(), &rows.address(), &y]);
    }

    fn scatter_add(&self, x: In<Self>, rows: &Self::Indices, y: Out<Self>) {
        // Each row of the grid reads every index, so the grid is kept low.
        let over = DeviceView { rows: FOLDED_ROWS, ..x.device_view() };
        self.each("scatter_add", over, &[&x.device_view(), &rows.address(), &y.device_view()]);
    }

    fn embed(&self, table: &Matrix, tokens: &Self::Indices, y: Out<Self>) {
        let y = y.device_view();
        self.each("gather", y, &[&table.device_view(), &tokens.address(), &y]);
    }

    fn linear(&self, x: In<Self>, w: &Matrix, scale: f32, write: Write, y: Out<Self>) {
        let factors = [Plain(x.device_view()), Transposed(w.rows(y.cols))];
        self.product("forward products", factors, scale, write, y.device_view());
    }

    fn linear_backward(&self, dy: In<Self>, w: &Matrix, scale: f32, write: Write, dx: Out<Self>) {
        let factors = [Plain(dy.device_view()), Plain(w.rows(dy.cols))];
        self.product("backward products", factors, scale, write, dx.device_view());
    }

    fn linear_gradient(&self, dy: In<Self>, x: In<Self>, scale: f32, dw: Out<Self>) {
        let factors = [Transposed(dy.device_view()), Plain(x.device_view())];
        self.product("weight gradients", factors, scale, Write::Add, dw.device_view());
    }

    fn project(
        &self,
        x: Out<Self>,
        projection: &Projection<Self>,
        write: Write,
        y: Out<Self>,
        _low_rank: Out<Self>,
    ) {
        matrix::project(self, x, projection, write, y);
    }

    fn bias_gradient(&self, dy: In<Self>, d_bias: Out<Self>) {
        self.defer(|| self.add_rows(dy.device_view(), d_bias.device_view()));
    }

    fn rms_norm(&self, x: In<Self>, weight: In<Self>, epsilon: f32, y: Out<Self>) {
        self.normalise(x, RmsNorm { weight, epsilon }, Write::Set, y);
    }

    fn add_normed(&self, x: In<Self>, norm: RmsNorm<Self>, _scratch: Out<Self>, y: Out<Self>) {
        self.normalise(x, norm, Write::Add, y);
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
        let [dy, x, weight] = [dy, x, weight].map(|it| it.device_view());
        let launch = |terms: DeviceView| {
            let arguments: [&dyn Argument; 6] =
                [&dy, &x, &weight, &epsilon, &dx.device_view(), &terms];
            self.launch("rms_norm_backward", Grid::over_runs(x, weight.cols), &arguments);
        };
        let Some(d_weight) = d_weight else {
            return launch(DeviceView::EMPTY);
        };
        self.defer(|| {
            let terms = Buffer::unset(&self.gpu, Number::F32, x.rows * x.cols)?;
            launch(terms.in_rows_of(weight.cols));
            self.add_rows(terms.in_rows_of(weight.cols), d_weight.device_view())
        });
    }

    fn rope(&self, rotations: In<Self>, head_size: usize, direction: f32, x: Out<Self>) {
        let x = x.device_view();
        self.each("rope", x, &[&rotations.device_view(), &head_size, &direction, &x]);
    }

    fn split_heads(
        &self,
        qkv: In<Self>,
        steps: &HeadSteps<Self>,
        queries: Out<Self>,
        keys_values: Out<Self>,
    ) {
        let (mut norms, mut epsilon) = ([DeviceView::EMPTY; 2], 0.0);
        if let Some([query, key]) = &steps.norms {
            assert_eq!(query.epsilon, key.epsilon);
            (norms, epsilon) = ([query, key].map(|it| it.weight.device_view()), query.epsilon);
        }
        let (qkv, size) = (qkv.device_view(), steps.heads.size);
        let arguments: [&dyn Argument; 9] = [
            &qkv,
            &size,
            &norms[0],
            &norms[1],
            &epsilon,
            &steps.rotations.map_or(DeviceView::EMPTY, |it| it.device_view()),
            &self.step.address(),
            &queries.device_view(),
            &keys_values.device_view(),
        ];
        self.launch("split_heads", Grid::over_runs(qkv, size), &arguments);
    }

    fn attention(&self, plan: &Plan, queries: In<Self>, kv: In<Self>, y: Attended<Out<Self>>) {
        let y = Attended { values: y.values.device_view(), log_totals: y.log_totals.device_view() };
        plan.forward(self, [queries.device_view(), kv.device_view()], y);
    }

    fn attention_backward(
        &self,
        plan: &Plan,
        dy: In<Self>,
        y: Attended<In<Self>>,
        inputs: [In<Self>; 2],
        gradients: [Out<Self>; 2],
    ) {
        let y = Attended { values: y.values.device_view(), log_totals: y.log_totals.device_view() };
        let (inputs, gradients) =
            (inputs.map(|it| it.device_view()), gradients.map(|it| it.device_view()));
        self.defer(|| plan.backward(self, dy.device_view(), y, inputs, gradients));
    }

    fn gate(&self, activation: Activation, gate_up: In<Self>, y: Out<Self>) {
        let is_gelu = usize::from(activation == Activation::Gelu);
        let ([gates, ups], y) = (gate_up.device_view().halves(), y.device_view());
        self.each("gate", y, &[&is_gelu, &gates, &ups, &y]);
    }

    fn gate_backward(
        &self,
        activation: Activation,
        dy: In<Self>,
        gate_up: In<Self>,
        d_gate_up: Out<Self>,
    ) {
        let (is_gelu, dy) = (usize::from(activation == Activation::Gelu), dy.device_view());
        let [gates, ups] = gate_up.device_view().halves();
        let [d_gates, d_ups] = d_gate_up.device_view().halves();
        self.each("gate_backward", dy, &[&is_gelu, &dy, &gates, &ups, &d_gates, &d_ups]);
    }

    fn log_probs(&self, logits: In<Self>, temperature: f32, labels: &[Label]) -> Result<Vec<f32>> {
        let (logits, found) = (logits.device_view(), Memory::unset(&self.gpu, labels.len())?);
        vocabulary::over_labels(self, "log_probs", logits, temperature, labels, &found)?;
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
            let (logits, given) = (logits.device_view(), Memory::from_host(&self.gpu, gradients)?);
            vocabulary::over_labels(self, "log_probs_backward", logits, temperature, labels, &given)
        });
    }

    fn sample(
        &self,
        logits: In<Self>,
        sampling: &Sampling,
        draws: &[Draw],
    ) -> Result<Vec<Sampled>> {
        vocabulary::sample(self, logits.device_view(), sampling, draws)
    }

    fn decode_burst(
        &self,
        burst: &Burst,
        logits: Out<Self>,
        forward: impl FnMut(&Self::Indices, Out<Self>),
    ) -> Result<Vec<Sampled>> {
        vocabulary::decode_burst(self, burst, logits, forward)
    }

    fn sum_over(&self, _ranks: &Ranks, row: Out<Self>) -> Result<()> {
        self.healthy()?;
        let nccl = self.nccl.get().expect("a GPU is connected before it has ranks");
        nccl.sum(&self.gpu, row.device_view())
    }

    fn sum_of_squares(&self, x: &Buffer) -> Result<f64> {
        let x = x.as_row().of(Number::F32);
        let sums = Memory::<f64>::unset(&self.gpu, Grid::over(x).blocks[0])?;
        self.each("sum_of_squares", x, &[&x, &sums.address()]);
        Ok(self.fetch(&sums)?.iter().sum())
    }

    fn adamw(
        &self,
        step: &AdamWStep,
        gradient: &Buffer,
        Moments { means, squares }: &mut Moments<Buffer>,
        master: &mut Buffer,
    ) {
        let gradient = gradient.as_row().of(Number::F32);
        let [means, squares, master] = [means, squares, master].map(|buffer| {
            assert_eq!(buffer.len(), gradient.cols);
            buffer.as_row().of(Number::F32).address
        });
        self.each("adamw", gradient, &[step, &gradient, &means, &squares, &master]);
    }
}
