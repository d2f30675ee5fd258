//! NEON's dot product, which sums four products of signed bytes.
#![expect(
    unsafe_op_in_unsafe_fn,
    reason = "each function is an instruction or two, under its trait's contract"
)]

use std::arch::aarch64::*;
use std::arch::asm;

use super::tile::{Instructions, Sums, Tile, multiply};

/// Six rows of four vectors fill 24 of the 32 registers.
#[target_feature(enable = "dotprod")]
pub(super) unsafe fn multiply_dotprod(tile: Tile, sums: &mut [Sums]) {
    multiply::<DotProd, 6, 4>(tile, sums);
}

struct DotProd;

impl Instructions for DotProd {
    const LANES: usize = 4;
    type Weight = i8;
    type Weights = int8x16_t;
    type Factors = int32x4_t;
    type Sums = int32x4_t;

    #[inline(always)]
    unsafe fn zero() -> int32x4_t {
        vdupq_n_s32(0)
    }

    #[inline(always)]
    unsafe fn load_weights(from: *const i8) -> int8x16_t {
        vld1q_s8(from)
    }

    #[inline(always)]
    unsafe fn load_factors(from: *const u8) -> int32x4_t {
        vdupq_n_s32(from.cast::<i32>().read_unaligned())
    }

    /// In assembly, since stable Rust has no intrinsic for `sdot`.
    #[inline]
    #[target_feature(enable = "dotprod")]
    unsafe fn dot(mut sums: int32x4_t, weights: int8x16_t, factors: int32x4_t) -> int32x4_t {
        asm!(
            "sdot {sums:v}.4s, {weights:v}.16b, {factors:v}.16b",
            sums = inout(vreg) sums,
            weights = in(vreg) weights,
            factors = in(vreg) factors,
            options(pure, nomem, nostack, preserves_flags),
        );
        sums
    }

    #[inline(always)]
    unsafe fn store(sums: int32x4_t, to: *mut i32) {
        vst1q_s32(to, sums);
    }
}
