//! The integer instructions of x86. VNNI multiplies bytes; AVX2 widens them to 16 bits first.
#![expect(
    unsafe_op_in_unsafe_fn,
    reason = "each function is one instruction, under its trait's contract"
)]

use std::arch::x86_64::*;
use std::marker::PhantomData;

use super::layout::GROUP;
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

/// VNNI takes one operand unsigned. The 128 that this adds to each goes into the outputs' excess.
#[target_feature(enable = "avx2")]
pub(super) fn make_unsigned(integers: &[i8], factors: &mut [u8]) -> i32 {
    for (factor, integer) in factors.iter_mut().zip(integers) {
        *factor = integer.cast_unsigned() ^ 0x80;
    }
    0
}

/// Without VNNI the multipliers are the bottleneck, so this uses Winograd's inner product, which
/// trades half of the multiplications for additions:
///
/// `x₀ w₀ + x₁ w₁ = (x₀ + w₁)(x₁ + w₀) - x₀ x₁ - w₀ w₁`
///
/// The last two terms are left in the sums, since they are the same for a whole row or output.
struct Avx2<W>(PhantomData<W>);

/// A weight that can be read 32 at a time, as 16-bit numbers: the even ones, and the odd ones.
trait Widen: Copy {
    unsafe fn load(from: *const Self) -> [__m256i; 2];
}

impl Widen for i8 {
    #[inline(always)]
    unsafe fn load(from: *const i8) -> [__m256i; 2] {
        let bytes = from.cast::<__m256i>().read_unaligned();
        [_mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(bytes)), _mm256_srai_epi16::<8>(bytes)]
    }
}

/// As [`widen_weights`] left them.
impl Widen for i16 {
    #[inline(always)]
    unsafe fn load(from: *const i16) -> [__m256i; 2] {
        from.cast::<[__m256i; 2]>().read_unaligned()
    }
}

#[target_feature(enable = "avx2")]
pub(super) unsafe fn widen_weights(weights: &[i8], to: &mut [i16]) {
    for (bytes, to) in weights.as_chunks::<32>().0.iter().zip(to.as_chunks_mut::<32>().0) {
        *to = bytemuck::cast(i8::load(bytes.as_ptr()));
    }
}

/// Writes each group as its even integers and then its odd ones, in 16 bits. Returns the sum of
/// `x₀ x₁` that [`Avx2`] leaves in each result of the row.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn widen_factors(integers: &[i8], factors: &mut [u8]) -> i32 {
    let mut sums = _mm256_setzero_si256();
    for (bytes, to) in integers.as_chunks::<32>().0.iter().zip(factors.as_chunks_mut::<64>().0) {
        let [even, odd] = i8::load(bytes.as_ptr());
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(even, odd));
        let (low, high) = (_mm256_unpacklo_epi32(even, odd), _mm256_unpackhi_epi32(even, odd));
        *to = bytemuck::cast([
            _mm256_permute2x128_si256::<0x20>(low, high),
            _mm256_permute2x128_si256::<0x31>(low, high),
        ]);
    }
    bytemuck::cast::<_, [i32; 8]>(sums).into_iter().sum()
}

impl<W: Widen> Instructions for Avx2<W> {
    const LANES: usize = 8;
    const FACTOR_BYTES: usize = 2;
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
        W::load(from)
    }

    #[inline(always)]
    unsafe fn load_factors(from: *const u8) -> Self::Factors {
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
        from.cast::<__m256i>().read_unaligned()
    }

    #[inline(always)]
    unsafe fn load_factors(from: *const u8) -> __m256i {
        _mm256_set1_epi32(from.cast::<i32>().read_unaligned())
    }

    #[inline(always)]
    unsafe fn dot(sums: __m256i, weights: __m256i, factors: __m256i) -> __m256i {
        _mm256_dpbusd_avx_epi32(sums, factors, weights)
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
        from.cast::<__m512i>().read_unaligned()
    }

    #[inline(always)]
    unsafe fn load_factors(from: *const u8) -> __m512i {
        _mm512_set1_epi32(from.cast::<i32>().read_unaligned())
    }

    #[inline(always)]
    unsafe fn dot(sums: __m512i, weights: __m512i, factors: __m512i) -> __m512i {
        _mm512_dpbusd_epi32(sums, factors, weights)
    }

    #[inline(always)]
    unsafe fn store(sums: __m512i, to: *mut i32) {
        to.cast::<__m512i>().write_unaligned(sums);
    }
}
