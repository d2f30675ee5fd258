//! Each call of the [`Backend`] trait as a CPU kernel, timed for the profile.

use std::ops::Range;

use super::memory::{self, Aligned};
use super::packed::Packed;
use super::simd::{InstructionSet, add_to};
use super::{attention, attention_plan, int8, matmul, peak, rowwise, update, vocabulary};
use crate::backend::profile::{KernelTime, Profile};
use crate::backend::{Attended, Backend, Draw, In, Label, Moments, Out, Sampled, Sizes, Write};
use crate::types::{Activation, AdamWStep, Attention, HostValues, Tree};
use crate::{Error, Result, Sampling};

const MAX_THREADS: usize = 1024;

pub(crate) enum Matrix {
    Float(Packed),
    Int8(int8::Matrix),
}

pub(crate) struct Cpu {
    simd: InstructionSet,
    pub int8_kernel: int8::Kernel,
    threads: rayon::ThreadPool,
    profile: Profile,
}

impl Cpu {
    /// With the fastest instruction set at hand.
    pub fn fastest(threads: Option<usize>) -> Result<Self> {
        Self::new(InstructionSet::available()[0], threads)
    }

    /// With `None`, a thread per core.
    pub fn new(simd: InstructionSet, threads: Option<usize>) -> Result<Self> {
        if threads.is_some_and(|count| !(1..=MAX_THREADS).contains(&count)) {
            return Err(Error::Argument(format!("threads must be from 1 to {MAX_THREADS}")));
        }
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(threads.unwrap_or(0))
            .build()
            .map_err(|cause| Error::Failed(format!("cannot start threads: {cause}")))?;
        Ok(Self {
            simd,
            int8_kernel: int8::Kernel::available()[0],
            threads,
            profile: Profile::default(),
        })
    }

    /// Arm's integer kernel has not been timed, and the portable one is slow.
    pub fn has_fast_int8() -> bool {
        cfg!(target_arch = "x86_64") && int8::Kernel::available().len() > 1
    }

    fn moving(&self, work: impl FnOnce()) {
        self.profile.time("copies", 0, work);
    }

    fn rowwise(&self, work: impl FnOnce()) {
        self.profile.time("norms, RoPE, SwiGLU", 0, work);
    }
}

impl Backend for Cpu {
    type Buffer = Aligned<f32>;
    type Matrix = Matrix;
    type Indices = Vec<u32>;
    type AttentionPlan = attention_plan::Plan;

    fn describe(&self) -> String {
        let threads = self.threads.current_num_threads();
        let plural = if threads == 1 { "" } else { "s" };
        format!("CPU ({}, {threads} thread{plural})", self.simd.name())
    }

    fn sizes(&self) -> Sizes {
        Sizes::CPU
    }

    fn take_profile(&self) -> Vec<KernelTime> {
        self.profile.take()
    }

    fn peak_flops(&self) -> f64 {
        self.enter(|| peak::flops_per_second(self.simd))
    }

    fn available_bytes(&self) -> u64 {
        memory::free_and_total().0
    }

    fn total_bytes(&self) -> u64 {
        memory::free_and_total().1
    }

    fn enter<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.threads.install(work)
    }

    fn zeros(&self, len: usize) -> Result<Self::Buffer> {
        Aligned::zeros(len)
    }

    fn upload(&self, values: &[f32]) -> Result<Self::Buffer> {
        let mut buffer = Aligned::zeros(values.len())?;
        buffer.copy_from_slice(values);
        Ok(buffer)
    }

    fn download(&self, x: In<Self>) -> Result<Vec<f32>> {
        Ok((0..x.rows).map(|row| x.row(row)).collect::<Vec<_>>().concat())
    }

    fn indices(&self, values: &[u32]) -> Result<Self::Indices> {
        Ok(values.to_vec())
    }

    fn matrix(&self, values: HostValues, _outputs: usize, inputs: usize) -> Result<Matrix> {
        match values {
            HostValues::Bf16(bits) => {
                Packed::from_bf16(self.simd, &bits, inputs).map(Matrix::Float)
            }
            HostValues::F32(values) => {
                Packed::from_f32(self.simd, &values, inputs).map(Matrix::Float)
            }
            HostValues::Int8 { integers, scales, .. } => {
                int8::Matrix::new(self.int8_kernel, &integers, scales, inputs).map(Matrix::Int8)
            }
        }
    }

    fn matrix_from(&self, master: In<Self>) -> Result<Matrix> {
        assert_eq!(master.stride, master.cols);
        let pack = || Packed::from_f32(self.simd, master.numbers(), master.cols);
        self.profile.time("optimizer", 0, pack).map(Matrix::Float)
    }

    fn plan(
        &self,
        tree: &Tree,
        nodes: Range<usize>,
        attention: Attention,
    ) -> Result<Self::AttentionPlan> {
        Ok(attention_plan::Plan::new(tree, nodes, attention))
    }

    fn fill_zero(&self, y: Out<Self>) {
        self.moving(|| y.for_each_row(|_, y| y.fill(0.0)));
    }

    fn copy(&self, x: In<Self>, y: Out<Self>) {
        self.moving(|| y.for_each_row(|row, y| y.copy_from_slice(x.row(row))));
    }

    fn gather(&self, x: In<Self>, rows: &Vec<u32>, y: Out<Self>) {
        self.moving(|| y.for_each_row(|row, y| y.copy_from_slice(x.row(rows[row] as usize))));
    }

    fn scatter_add(&self, x: In<Self>, rows: &Vec<u32>, mut y: Out<Self>) {
        self.moving(|| {
            for (from, &to) in rows.iter().enumerate() {
                add_to(y.row_mut(to as usize), x.row(from));
            }
        });
    }

    fn embed(&self, table: &Matrix, tokens: &Vec<u32>, y: Out<Self>) {
        let read = |row: usize, y: &mut [f32]| match table {
            Matrix::Float(table) => table.read_row(tokens[row] as usize, 0, y),
            Matrix::Int8(table) => table.read_row(tokens[row] as usize, y),
        };
        self.moving(|| y.for_each_row(read));
    }

    fn linear(&self, x: In<Self>, w: &Matrix, scale: f32, write: Write, y: Out<Self>) {
        let flops = 2 * x.rows * x.cols * y.cols;
        match w {
            Matrix::Float(w) => self.profile.time("matmul, forward", flops, || {
                matmul::linear(self.simd, x, w, scale, write, y);
            }),
            Matrix::Int8(w) => self.profile.time("int8 matmul, forward", flops, || {
                int8::linear(self.int8_kernel, x, w, scale, write, y);
            }),
        }
    }

    fn linear_backward(&self, dy: In<Self>, w: &Matrix, scale: f32, write: Write, dx: Out<Self>) {
        let flops = 2 * dy.rows * dy.cols * dx.cols;
        match w {
            Matrix::Float(w) => self.profile.time("matmul, backward", flops, || {
                matmul::linear_backward(self.simd, dy, w, scale, write, dx);
            }),
            Matrix::Int8(w) => self.profile.time("int8 matmul, backward", flops, || {
                int8::linear_backward(self.int8_kernel, dy, w, scale, write, dx);
            }),
        }
    }

    fn linear_gradient(&self, dy: In<Self>, x: In<Self>, scale: f32, dw: Out<Self>) {
        self.profile.time("matmul, weight gradient", 2 * dy.rows * dy.cols * x.cols, || {
            matmul::linear_gradient(self.simd, dy, x, scale, dw);
        });
    }

    fn add(&self, x: In<Self>, y: Out<Self>) {
        self.moving(|| y.for_each_row(|row, y| add_to(y, x.row(row))));
    }

    fn scale(&self, factor: f32, y: Out<Self>) {
        self.moving(|| y.for_each_row(|_, y| y.iter_mut().for_each(|value| *value *= factor)));
    }

    fn bias_gradient(&self, dy: In<Self>, mut d_bias: Out<Self>) {
        self.moving(|| (0..dy.rows).for_each(|row| add_to(d_bias.row_mut(0), dy.row(row))));
    }

    fn rms_norm(&self, x: In<Self>, weight: In<Self>, epsilon: f32, y: Out<Self>) {
        self.rowwise(|| rowwise::rms_norm(self.simd, x, weight.row(0), epsilon, y));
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
        self.rowwise(|| {
            rowwise::rms_norm_backward(self.simd, dy, x, weight.row(0), epsilon, dx);
            if let Some(mut d_weight) = d_weight {
                rowwise::rms_norm_gradient(self.simd, dy, x, epsilon, d_weight.row_mut(0));
            }
        });
    }

    fn rope(&self, rotations: In<Self>, head_size: usize, direction: f32, x: Out<Self>) {
        self.rowwise(|| rowwise::rope(self.simd, rotations, head_size, direction, x));
    }

    fn attention(
        &self,
        plan: &Self::AttentionPlan,
        queries: In<Self>,
        keys_values: In<Self>,
        y: Attended<Out<Self>>,
    ) {
        self.profile.time("attention, forward", 0, || {
            attention::forward(self.simd, plan, queries, keys_values, y.values);
        });
    }

    fn attention_backward(
        &self,
        plan: &Self::AttentionPlan,
        dy: In<Self>,
        _y: Attended<In<Self>>,
        [queries, keys_values]: [In<Self>; 2],
        [d_queries, d_keys_values]: [Out<Self>; 2],
    ) {
        self.profile.time("attention, backward", 0, || {
            let inputs = attention::BackwardInputs { dy, queries, keys_values };
            attention::backward(self.simd, plan, inputs, d_queries, d_keys_values);
        });
    }

    fn gate(&self, activation: Activation, gate_up: In<Self>, y: Out<Self>) {
        self.rowwise(|| rowwise::gate(self.simd, activation, gate_up, y));
    }

    fn gate_backward(
        &self,
        activation: Activation,
        dy: In<Self>,
        gate_up: In<Self>,
        d_gate_up: Out<Self>,
    ) {
        self.rowwise(|| rowwise::gate_backward(self.simd, activation, dy, gate_up, d_gate_up));
    }

    fn log_probs(&self, logits: In<Self>, temperature: f32, labels: &[Label]) -> Result<Vec<f32>> {
        let score = || vocabulary::log_probs(self.simd, logits, temperature, labels);
        Ok(self.profile.time("softmax, sampling", 0, score))
    }

    fn log_probs_backward(
        &self,
        labels: &[Label],
        gradients: &[f32],
        temperature: f32,
        logits: Out<Self>,
    ) {
        self.profile.time("softmax, sampling", 0, || {
            vocabulary::log_probs_backward(self.simd, labels, gradients, temperature, logits);
        });
    }

    fn sample(
        &self,
        logits: In<Self>,
        sampling: &Sampling,
        draws: &[Draw],
    ) -> Result<Vec<Sampled>> {
        let sample = || vocabulary::sample(self.simd, logits, sampling, draws);
        Ok(self.profile.time("softmax, sampling", 0, sample))
    }

    fn sum_of_squares(&self, x: &Self::Buffer) -> Result<f64> {
        Ok(self.profile.time("optimizer", 0, || update::sum_of_squares(self.simd, x)))
    }

    fn adamw(
        &self,
        step: &AdamWStep,
        gradient: &Self::Buffer,
        Moments { means, squares }: &mut Moments<Self::Buffer>,
        master: &mut Self::Buffer,
    ) {
        self.profile.time("optimizer", 0, || {
            update::adamw(self.simd, step, gradient, means, squares, master);
        });
    }
}
