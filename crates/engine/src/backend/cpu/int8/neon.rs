//! NEON's dot product, which multiplies bytes. A 16-bit factor is two of them: `256 · high + low`.
#![expect(
    unsafe_op_in_unsafe_fn,
    reason = "each function is an instruction or two, under its trait's contract"
)]

use std::arch::aarch64::*;
use std::arch::asm;

use super::layout::GROUP;
use super::tile::{Instructions, Sums, Tile, multiply};

/// Three rows of four pairs of sums fill 24 of the 32 registers.
#[target_feature(enable = "dotprod")]
pub(super) unsafe fn multiply_dotprod(tile: Tile, sums: &mut [Sums]) {
    multiply::<DotProd, 3, 4>(tile, sums);
}

/// Rewrites each group of factors as its four low bytes and then its four high ones, all signed.
/// The row has no excess.
pub(super) fn split_bytes(factors: &mut [i16]) -> i32 {
    for group in factors.as_chunks_mut::<GROUP>().0 {
        let low = group.map(|factor| factor as i8);
        let high = group.map(|factor| ((factor + 128) >> 8) as i8);
        *group = bytemuck::cast([low, high]);
    }
    0
}

struct DotProd;

impl Instructions for DotProd {
    const LANES: usize = 4;
    type Weight = i8;
    type Weights = int8x16_t;
    type Factors = int8x8_t;
    /// Of the low bytes, and of the high ones.
    type Sums = [int32x4_t; 2];

    #[inline(always)]
    unsafe fn zero() -> Self::Sums {
        [vdupq_n_s32(0); 2]
    }

    #[inline(always)]
    unsafe fn load_weights(from: *const i8) -> int8x16_t {
        vld1q_s8(from)
    }

    #[inline(always)]
    unsafe fn load_factors(from: *const i16) -> int8x8_t {
        vld1_s8(from.cast())
    }

    /// In assembly, since stable Rust has no intrinsic for `sdot`.
    #[inline]
    #[target_feature(enable = "dotprod")]
    unsafe fn dot(
        [mut low, mut high]: Self::Sums,
        weights: int8x16_t,
        factors: int8x8_t,
    ) -> Self::Sums {
        asm!(
            "sdot {low:v}.4s, {weights:v}.16b, {factors:v}.4b[0]",
            "sdot {high:v}.4s, {weights:v}.16b, {factors:v}.4b[1]",
            low = inout(vreg) low,
            high = inout(vreg) high,
            weights = in(vreg) weights,
            factors = in(vreg) factors,
            options(pure, nomem, nostack, preserves_flags),
        );
        [low, high]
    }

    #[inline(always)]
    unsafe fn store([low, high]: Self::Sums, to: *mut i32) {
        vst1q_s32(to, vaddq_s32(low, vshlq_n_s32::<8>(high)));
    }
}
