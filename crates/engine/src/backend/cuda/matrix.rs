//! Weights in bf16, and the projection whose adapter rides in the weight's own product:
//! `x Wᵀ + scale · x Aᵀ Bᵀ = [x | scale · x Aᵀ] [W | B]ᵀ`.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::device::Cuda;
use super::matmul::Factor::{Plain, Transposed};
use super::memory::{Buffer, DeviceView, Number};
use crate::Result;
use crate::backend::sizes::ALIGNED_NUMBERS;
use crate::backend::{AdapterWeights, Backend, In, Out, Projection, View, Write};
use crate::types::HostValues;

pub(crate) struct Matrix {
    /// Row by row. Each row ends in the spare columns for an adapter's `B`, if it is to have one.
    /// Zeros pad both sides to multiples of [`ALIGNED_NUMBERS`].
    numbers: Buffer,
    outputs: usize,
    inputs: usize,
    stride: usize,
    /// No other matrix has it.
    id: u64,
    /// The ids of the `B` matrices now in the spare columns. A policy and its reference take turns.
    joined: Mutex<Vec<u64>>,
}

fn aligned(len: usize) -> usize {
    len.next_multiple_of(ALIGNED_NUMBERS)
}

impl Matrix {
    fn new(numbers: Buffer, outputs: usize, inputs: usize, spare: usize) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Self {
            numbers,
            outputs,
            inputs,
            stride: aligned(inputs + spare),
            id,
            joined: Mutex::default(),
        }
    }

    pub(super) fn from_host(
        cuda: &Cuda,
        values: HostValues,
        [outputs, inputs]: [usize; 2],
        spare: usize,
    ) -> Result<Self> {
        let given = match values {
            HostValues::Bf16(bits)
                if spare == 0 && bits.len() == aligned(outputs) * aligned(inputs) =>
            {
                let numbers = Buffer::from_host(&cuda.gpu, Number::Bf16, &bits)?;
                return Ok(Self::new(numbers, outputs, inputs, 0));
            }
            HostValues::Bf16(bits) => Buffer::from_host(&cuda.gpu, Number::Bf16, &bits)?,
            other => cuda.upload(&other.into_f32())?,
        };
        Self::copy_of(cuda, View::dense(&given, 0, outputs, inputs), spare)
    }

    pub(super) fn copy_of(cuda: &Cuda, values: In<Cuda>, spare: usize) -> Result<Self> {
        let len = aligned(values.rows) * aligned(values.cols + spare);
        let numbers = if len == values.rows * values.cols {
            Buffer::unset(&cuda.gpu, Number::Bf16, len)?
        } else {
            cuda.zeros_of(Number::Bf16, len)?
        };
        let matrix = Self::new(numbers, values.rows, values.cols, spare);
        cuda.copy_numbers(values.device_view(), matrix.device_view());
        Ok(matrix)
    }

    fn with_spare_columns(&self) -> In<'_, Cuda> {
        View::dense(&self.numbers, 0, self.outputs, self.stride)
    }

    pub(super) fn device_view(&self) -> DeviceView {
        self.rows(self.outputs)
    }

    /// Its own rows, or with some of its padding.
    pub(super) fn rows(&self, count: usize) -> DeviceView {
        assert!(count >= self.outputs);
        View::dense(&self.numbers, 0, count, self.stride).columns(0..self.inputs).device_view()
    }

    /// `[W | B]`. Where projections are merged, each one's `B` has zeros beside it.
    fn joined_with(&self, cuda: &Cuda, adapter: &AdapterWeights<Cuda>) -> DeviceView {
        let whole = self.with_spare_columns().columns(0..self.inputs + aligned(adapter.ranks()));
        let ids: Vec<_> = adapter.ups.iter().map(|up| up.weight.id).collect();
        let mut joined = self.joined.lock().expect("no holder of the lock panics");
        if *joined != ids {
            let spare = whole.columns(self.inputs..whole.cols);
            cuda.each("fill_zero", spare.device_view(), &[&spare.device_view()]);
            for up in &adapter.ups {
                let own = spare.row_range(up.outputs.clone()).columns(up.ranks.clone());
                cuda.copy_numbers(up.weight.device_view(), own.device_view());
            }
            *joined = ids;
        }
        whole.device_view()
    }
}

pub(super) fn project(
    cuda: &Cuda,
    x: Out<Cuda>,
    projection: &Projection<Cuda>,
    write: Write,
    mut y: Out<Cuda>,
) {
    match &projection.adapter {
        None => cuda.linear(x.as_input(), projection.weight, 1.0, write, y.reborrow()),
        Some(adapter) => {
            let (inputs, ranks) = (x.cols, aligned(adapter.ranks()));
            let mut x = View { cols: inputs + ranks, ..x };
            assert!(x.cols <= x.stride, "the input has no spare columns");
            let (own, joined_input) =
                (x.as_input().columns(0..inputs).device_view(), x.device_view());
            let low_rank = x.reborrow().columns(inputs..joined_input.cols).device_view();
            let down = Transposed(adapter.down.rows(ranks));
            cuda.product(
                "adapter products",
                [Plain(own), down],
                adapter.scale,
                Write::Set,
                low_rank,
            );
            let weight = Transposed(projection.weight.joined_with(cuda, adapter));
            cuda.product(
                "forward products",
                [Plain(joined_input), weight],
                1.0,
                write,
                y.device_view(),
            );
        }
    }
    if let Some(bias) = projection.bias {
        cuda.add(bias.repeated(y.rows), y);
    }
}
