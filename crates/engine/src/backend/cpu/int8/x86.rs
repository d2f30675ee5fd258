//! The integer instructions of x86. Each widens the weights to 16 bits and sums pairs of products.
#![expect(
    unsafe_op_in_unsafe_fn,
    reason = "each function is one instruction, under its trait's contract"
)]

use std::arch::x86_64::*;
use std::marker::PhantomData;

use super::layout::{GROUP, PANEL};
use super::tile::{Instructions, Sums, Tile, multiply};

/// Four rows of two vectors leave eight of the 16 registers for the operands.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn multiply_avx2(tile: Tile, sums: &mut [Sums]) {
    multiply::<Avx2<i8>, 4, 2>(tile, sums);
}

#[target_feature(enable = "avx2")]
pub(super) unsafe fn multiply_widened_avx2(tile: Tile<i16>, sums: &mut [Sums]) {
    multiply::<Avx2<i16>, 4, 2>(tile, sums);
}

#[target_feature(enable = "avx2,avxvnni")]
pub(super) unsafe fn multiply_avx_vnni(tile: Tile, sums: &mut [Sums]) {
    multiply::<AvxVnni, 6, 2>(tile, sums);
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
pub(super) unsafe fn multiply_avx512_vnni(tile: Tile, sums: &mut [Sums]) {
    multiply::<Avx512Vnni, 6, 4>(tile, sums);
}

/// Without VNNI the multipliers are the bottleneck, so this uses Winograd's inner product, which
/// trades half of the multiplications for additions:
///
/// `x₀ w₀ + x₁ w₁ = (x₀ + w₁)(x₁ + w₀) - x₀ x₁ - w₀ w₁`
///
/// The last two terms are left in the sums, since they are the same for a whole row or output. Sums
/// wrap around on the way, and are exact once those terms are taken off.
struct Avx2<W>(PhantomData<W>);

/// A weight that can be read 16 at a time, as 16-bit numbers.
trait Widen: Copy {
    unsafe fn load(from: *const Self) -> __m256i;
}

impl Widen for i8 {
    #[inline(always)]
    unsafe fn load(from: *const i8) -> __m256i {
        _mm256_cvtepi8_epi16(from.cast::<__m128i>().read_unaligned())
    }
}

impl Widen for i16 {
    #[inline(always)]
    unsafe fn load(from: *const i16) -> __m256i {
        from.cast::<__m256i>().read_unaligned()
    }
}

/// The sum of `x₀ x₁` that [`Avx2`] leaves in each result of a row.
#[target_feature(enable = "avx2")]
pub(super) fn winograd_excess(factors: &mut [i16]) -> i32 {
    let mut sums = _mm256_setzero_si256();
    for factors in factors.as_chunks::<16>().0 {
        let groups: __m256i = bytemuck::cast(*factors);
        // Each second group moves under the one before it, and leaves zeros behind.
        let products = _mm256_madd_epi16(groups, _mm256_srli_epi64::<32>(groups));
        sums = _mm256_add_epi32(sums, products);
    }
    bytemuck::cast::<_, [i32; 8]>(sums).into_iter().fold(0, i32::wrapping_add)
}

impl<W: Widen> Instructions for Avx2<W> {
    const LANES: usize = 8;
    const GROUPS: usize = 2;
    type Weight = W;
    type Weights = [__m256i; 2];
    type Factors = [__m256i; 2];
    type Sums = __m256i;

    #[inline(always)]
    unsafe fn zero() -> __m256i {
        AvxVnni::zero()
    }

    #[inline(always)]
    unsafe fn load_weights(from: *const W) -> Self::Weights {
        [W::load(from), W::load(from.add(PANEL * GROUP))]
    }

    #[inline(always)]
    unsafe fn load_factors(from: *const i16) -> Self::Factors {
        [AvxVnni::load_factors(from), AvxVnni::load_factors(from.add(GROUP))]
    }

    #[inline(always)]
    unsafe fn dot(sums: __m256i, [w0, w1]: Self::Weights, [x0, x1]: Self::Factors) -> __m256i {
        let products = _mm256_madd_epi16(_mm256_add_epi16(x0, w1), _mm256_add_epi16(x1, w0));
        _mm256_add_epi32(sums, products)
    }

    #[inline(always)]
    unsafe fn store(sums: __m256i, to: *mut i32) {
        AvxVnni::store(sums, to);
    }
}

/// Only its `dot` needs more than AVX2.
struct AvxVnni;

impl Instructions for AvxVnni {
    const LANES: usize = 8;
    type Weight = i8;
    type Weights = __m256i;
    type Factors = __m256i;
    type Sums = __m256i;

    #[inline(always)]
    unsafe fn zero() -> __m256i {
        _mm256_setzero_si256()
    }

    #[inline(always)]
    unsafe fn load_weights(from: *const i8) -> __m256i {
        i8::load(from)
    }

    #[inline(always)]
    unsafe fn load_factors(from: *const i16) -> __m256i {
        _mm256_set1_epi32(from.cast::<i32>().read_unaligned())
    }

    #[inline(always)]
    unsafe fn dot(sums: __m256i, weights: __m256i, factors: __m256i) -> __m256i {
        _mm256_dpwssd_avx_epi32(sums, weights, factors)
    }

    #[inline(always)]
    unsafe fn store(sums: __m256i, to: *mut i32) {
        to.cast::<__m256i>().write_unaligned(sums);
    }
}

struct Avx512Vnni;

impl Instructions for Avx512Vnni {
    const LANES: usize = 16;
    type Weight = i8;
    type Weights = __m512i;
    type Factors = __m512i;
    type Sums = __m512i;

    #[inline(always)]
    unsafe fn zero() -> __m512i {
        _mm512_setzero_si512()
    }

    #[inline(always)]
    unsafe fn load_weights(from: *const i8) -> __m512i {
        _mm512_cvtepi8_epi16(from.cast::<__m256i>().read_unaligned())
    }

    #[inline(always)]
    unsafe fn load_factors(from: *const i16) -> __m512i {
        _mm512_set1_epi32(from.cast::<i32>().read_unaligned())
    }

    #[inline(always)]
    unsafe fn dot(sums: __m512i, weights: __m512i, factors: __m512i) -> __m512i {
        _mm512_dpwssd_epi32(sums, weights, factors)
    }

    #[inline(always)]
    unsafe fn store(sums: __m512i, to: *mut i32) {
        to.cast::<__m512i>().write_unaligned(sums);
    }
}
