//! Kernels that treat each row alone: RMSNorm, RoPE and the MLP's gate, each beside its backward.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdUnaryOp};
use rten_vecmath::Sigmoid;

use super::memory::{Input, Output};
use super::simd::{InstructionSet, dot, lanes, load, store, vectorized};
use crate::types::Activation;

#[inline(always)]
fn inverse_rms<I: Isa>(isa: I, x: &[f32], epsilon: f32) -> f32 {
    (dot(isa, x, x) / x.len() as f32 + epsilon).sqrt().recip()
}

pub(super) fn rms_norm(simd: InstructionSet, x: Input, weight: &[f32], epsilon: f32, y: Output) {
    y.for_each_row(|row, y| {
        vectorized!(simd, |isa| {
            for (y, x) in y.chunks_mut(weight.len()).zip(x.row(row).chunks(weight.len())) {
                let scale = inverse_rms(isa, x, epsilon);
                for ((y, x), weight) in y.iter_mut().zip(x).zip(weight) {
                    *y = x * scale * weight;
                }
            }
        });
    });
}

pub(super) fn rms_norm_backward(
    simd: InstructionSet,
    dy: Input,
    x: Input,
    weight: &[f32],
    epsilon: f32,
    dx: Output,
) {
    let width = weight.len();
    dx.for_each_row(|row, dx| {
        let inputs = dy.row(row).chunks(width).zip(x.row(row).chunks(width));
        vectorized!(simd, |isa| {
            let ops = isa.f32();
            for (dx, (dy, x)) in dx.chunks_mut(width).zip(inputs) {
                let scale = inverse_rms(isa, x, epsilon);
                let mut along_x = ops.zero();
                for at in (0..width).step_by(ops.len()) {
                    let weighted = ops.mul(load(isa, dy, at), load(isa, weight, at));
                    along_x = ops.mul_add(weighted, load(isa, x, at), along_x);
                }
                let along_x = ops.sum(along_x) * scale * scale / width as f32;
                for (((dx, dy), x), weight) in dx.iter_mut().zip(dy).zip(x).zip(weight) {
                    *dx += scale * (dy * weight - x * along_x);
                }
            }
        });
    });
}

/// On one thread, so that the rows are summed in order.
pub(super) fn rms_norm_gradient(
    simd: InstructionSet,
    dy: Input,
    x: Input,
    epsilon: f32,
    d_weight: &mut [f32],
) {
    let width = d_weight.len();
    vectorized!(simd, |isa| {
        for row in 0..x.rows {
            for (dy, x) in dy.row(row).chunks(width).zip(x.row(row).chunks(width)) {
                let scale = inverse_rms(isa, x, epsilon);
                for ((d_weight, dy), x) in d_weight.iter_mut().zip(dy).zip(x) {
                    *d_weight += dy * x * scale;
                }
            }
        }
    });
}

pub(super) fn rope(
    simd: InstructionSet,
    rotations: Input,
    head_size: usize,
    direction: f32,
    x: Output,
) {
    let half = rotations.cols / 2;
    x.for_each_row(|row, x| {
        let (cosines, sines) = rotations.row(row).split_at(half);
        vectorized!(simd, |_isa| {
            for head in x.chunks_mut(head_size) {
                let (firsts, seconds) = head.split_at_mut(half);
                let pairs = firsts.iter_mut().zip(seconds);
                for ((a, b), (cos, sin)) in pairs.zip(cosines.iter().zip(sines)) {
                    let sin = sin * direction;
                    (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
                }
            }
        });
    });
}

/// Both activations are `x · sigmoid(u)`. For SiLU `u = x`; for GELU `u = LINEAR x + CUBIC x³`.
const GELU_LINEAR: f32 = 1.595_769;
const GELU_CUBIC: f32 = 0.044_715 * GELU_LINEAR;

/// `sigmoid(u)`
#[inline(always)]
fn openness<I: Isa>(isa: I, activation: Activation, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    let u = match activation {
        Activation::Silu => x,
        Activation::Gelu => {
            ops.mul(x, ops.mul_add(ops.mul(x, x), ops.splat(GELU_CUBIC), ops.splat(GELU_LINEAR)))
        }
    };
    Sigmoid::apply(isa, u)
}

/// `du/dx`
#[inline(always)]
fn inner_slope<I: Isa>(isa: I, activation: Activation, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    match activation {
        Activation::Silu => ops.one(),
        Activation::Gelu => {
            ops.mul_add(ops.mul(x, x), ops.splat(3.0 * GELU_CUBIC), ops.splat(GELU_LINEAR))
        }
    }
}

pub(super) fn gate(simd: InstructionSet, activation: Activation, gate_up: Input, y: Output) {
    y.for_each_row(|row, y| {
        let (gates, ups) = gate_up.row(row).split_at(y.len());
        vectorized!(simd, |isa| {
            let ops = isa.f32();
            for at in (0..gates.len()).step_by(ops.len()) {
                let gate = load(isa, gates, at);
                let activated = ops.mul(gate, openness(isa, activation, gate));
                store(isa, ops.mul(activated, load(isa, ups, at)), y, at);
            }
        });
    });
}

pub(super) fn gate_backward(
    simd: InstructionSet,
    activation: Activation,
    dy: Input,
    gate_up: Input,
    d_gate_up: Output,
) {
    d_gate_up.for_each_row(|row, d_gate_up| {
        let (dy, gate_up) = (dy.row(row), gate_up.row(row));
        vectorized!(simd, |isa| gate_row_backward(isa, activation, dy, gate_up, d_gate_up));
    });
}

#[inline(always)]
fn gate_row_backward<I: Isa>(
    isa: I,
    activation: Activation,
    dy: &[f32],
    gate_up: &[f32],
    d_gate_up: &mut [f32],
) {
    let ops = isa.f32();
    let (gates, ups) = gate_up.split_at(dy.len());
    let (d_gates, d_ups) = d_gate_up.split_at_mut(dy.len());
    for at in (0..dy.len()).step_by(lanes::<I>()) {
        let (dy, gate, up) = (load(isa, dy, at), load(isa, gates, at), load(isa, ups, at));
        let sigmoid = openness(isa, activation, gate);
        let activated = ops.mul(gate, sigmoid);
        let growth = ops.mul(ops.sub(ops.one(), sigmoid), inner_slope(isa, activation, gate));
        let slope = ops.mul_add(activated, growth, sigmoid);
        store(isa, ops.mul(ops.mul(dy, up), slope), d_gates, at);
        store(isa, ops.mul(dy, activated), d_ups, at);
    }
}
