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
type Widen = unsafe fn(&[i8], &mut [i16]);

/// A way to multiply tiles that this processor is known to have.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    name: &'static str,
    multiply: Multiply<i8>,
    /// Where it is faster with weights that were widened beforehand.
    widened: Option<(Widen, Multiply<i16>)>,
    prepare: unsafe fn(&[i8], &mut [u8]) -> i32,
    /// Of one number of the other operand, once it is prepared.
    pub(super) factor_bytes: usize,
    /// For the work in floating point around the integer products.
    pub(super) simd: InstructionSet,
}

impl Kernel {
    /// Fastest first; never empty.
    pub fn available() -> Vec<Self> {
        let portable = Self {
            name: "portable",
            multiply: tile::multiply::<Portable, 6, 4>,
            widened: None,
            prepare: |integers, factors| {
                factors.copy_from_slice(bytemuck::cast_slice(integers));
                0
            },
            factor_bytes: 1,
            simd: InstructionSet::available()[0],
        };
        let candidates = [
            #[cfg(target_arch = "x86_64")]
            (is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512bw"))
                .then_some(Self {
                    name: "AVX-512 VNNI",
                    multiply: x86::multiply_avx512_vnni,
                    prepare: x86::make_unsigned,
                    ..portable
                }),
            #[cfg(target_arch = "x86_64")]
            is_x86_feature_detected!("avxvnni").then_some(Self {
                name: "AVX-VNNI",
                multiply: x86::multiply_avx_vnni,
                prepare: x86::make_unsigned,
                ..portable
            }),
            #[cfg(target_arch = "x86_64")]
            is_x86_feature_detected!("avx2").then_some(Self {
                name: "AVX2",
                multiply: x86::multiply_avx2,
                widened: Some((x86::widen_weights, x86::multiply_widened_avx2)),
                prepare: x86::widen_factors,
                factor_bytes: 2,
                ..portable
            }),
            #[cfg(target_arch = "aarch64")]
            std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self {
                name: "NEON",
                multiply: neon::multiply_dotprod,
                ..portable
            }),
            Some(portable),
        ];
        candidates.into_iter().flatten().collect()
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    /// Puts a row's block of integers into the form that `multiply` reads. Returns the row's excess:
    /// the sum that `multiply` gives for it when every weight is zero.
    pub(super) fn prepare(self, integers: &[i8], factors: &mut [u8]) -> i32 {
        // SAFETY: a kernel exists only where its instructions were detected.
        unsafe { (self.prepare)(integers, factors) }
    }

    /// Each output's excess: the sum that `multiply` gives for it when every factor is zero.
    pub(super) fn excess(self, weights: &[i8]) -> Sums {
        let (mut sums, mut zeros) = ([[0; STRIP]], [0; 2 * BLOCK]);
        self.prepare(&[0; BLOCK], &mut zeros[..BLOCK * self.factor_bytes]);
        let tile = Tile { factors: &zeros, row_step: 0, weights, upcoming: &[] };
        self.multiply(tile, &mut sums);
        sums[0]
    }

    /// Each sum is too large by the excess of its row and that of its output.
    pub(super) fn multiply(self, tile: Tile, sums: &mut [Sums]) {
        // SAFETY: a kernel exists only where its instructions were detected.
        unsafe { (self.multiply)(tile, sums) }
    }

    /// Widens the weights into `to` and returns [`Kernel::multiply`] for those, if that is any faster.
    pub(super) fn widen(
        self,
        weights: &[i8],
        to: &mut [i16],
    ) -> Option<impl Fn(Tile<i16>, &mut [Sums]) + use<>> {
        let (widen, multiply) = self.widened?;
        // SAFETY: as above.
        unsafe { widen(weights, to) };
        // SAFETY: as above.
        Some(move |tile: Tile<i16>, sums: &mut [Sums]| unsafe { multiply(tile, sums) })
    }
}
