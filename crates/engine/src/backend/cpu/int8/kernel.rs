//! Chooses the integer instructions at run time.

use super::layout::BLOCK;
#[cfg(target_arch = "aarch64")]
use super::neon;
use super::tile::{self, Portable, Sums, Tile};
#[cfg(target_arch = "x86_64")]
use super::x86;
use crate::backend::cpu::simd::InstructionSet;
use crate::backend::cpu::tiles::STRIP;

type Multiply<W> = unsafe fn(Tile<W>, &mut [Sums]);

/// A way to multiply tiles that this processor is known to have.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    name: &'static str,
    multiply: Multiply<i8>,
    /// Where it is faster with weights that were widened beforehand.
    multiply_widened: Option<Multiply<i16>>,
    prepare: unsafe fn(&mut [i16]) -> i32,
    /// For the work in floating point around the integer products.
    pub(super) simd: InstructionSet,
}

impl Kernel {
    /// Fastest first; never empty.
    pub fn available() -> Vec<Self> {
        let portable = Self {
            name: "portable",
            multiply: tile::multiply::<Portable, 6, 4>,
            multiply_widened: None,
            prepare: |_| 0,
            simd: InstructionSet::available()[0],
        };
        let candidates = [
            #[cfg(target_arch = "x86_64")]
            (is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512bw"))
                .then_some(Self {
                    name: "AVX-512 VNNI",
                    multiply: x86::multiply_avx512_vnni,
                    ..portable
                }),
            #[cfg(target_arch = "x86_64")]
            is_x86_feature_detected!("avxvnni").then_some(Self {
                name: "AVX-VNNI",
                multiply: x86::multiply_avx_vnni,
                ..portable
            }),
            #[cfg(target_arch = "x86_64")]
            is_x86_feature_detected!("avx2").then_some(Self {
                name: "AVX2",
                multiply: x86::multiply_avx2,
                multiply_widened: Some(x86::multiply_widened_avx2),
                prepare: x86::winograd_excess,
                ..portable
            }),
            #[cfg(target_arch = "aarch64")]
            std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self {
                name: "NEON",
                multiply: neon::multiply_dotprod,
                prepare: neon::split_bytes,
                ..portable
            }),
            Some(portable),
        ];
        candidates.into_iter().flatten().collect()
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    /// Puts a row's block of factors into the form that `multiply` reads. Returns the row's excess:
    /// the sum that `multiply` gives for it when every weight is zero.
    pub(super) fn prepare(self, factors: &mut [i16]) -> i32 {
        // SAFETY: a kernel exists only where its instructions were detected.
        unsafe { (self.prepare)(factors) }
    }

    /// Each output's excess: the sum that `multiply` gives for it when every factor is zero.
    pub(super) fn excess(self, weights: &[i8]) -> Sums {
        let mut sums = [[0; STRIP]];
        let tile = Tile { factors: &[0; BLOCK], row_step: 0, weights, upcoming: &[] };
        self.multiply(tile, &mut sums);
        sums[0]
    }

    /// Each sum is too large by the excess of its row and that of its output.
    pub(super) fn multiply(self, tile: Tile, sums: &mut [Sums]) {
        // SAFETY: a kernel exists only where its instructions were detected.
        unsafe { (self.multiply)(tile, sums) }
    }

    /// The same, for weights that were widened to 16 bits, if that is any faster.
    pub(super) fn multiply_widened(self) -> Option<impl Fn(Tile<i16>, &mut [Sums])> {
        let multiply = self.multiply_widened?;
        // SAFETY: as above.
        Some(move |tile: Tile<i16>, sums: &mut [Sums]| unsafe { multiply(tile, sums) })
    }
}
