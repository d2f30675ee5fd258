//! The Walsh-Hadamard transform, which prepares numbers for rounding to 8 bits.
//!
//! A few activations of a language model are far larger than the rest, and would leave the others
//! no bits. The transform spreads each number over its run. It is orthogonal, so it keeps the dot
//! product of two rows that both went through it, and it is its own inverse.

/// The numbers that are mixed with each other.
pub(crate) const HADAMARD_RUN: usize = 64;
/// One over the square root of [`HADAMARD_RUN`].
const NORMALISER: f32 = 0.125;

/// Transforms each run of `values`, which must be whole runs.
pub(crate) fn hadamard(values: &mut [f32]) {
    let (runs, rest) = values.as_chunks_mut();
    assert!(rest.is_empty());
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the instructions were just detected.
        return unsafe { with_avx(runs) };
    }
    runs.iter_mut().for_each(plain);
}

fn plain(run: &mut [f32; HADAMARD_RUN]) {
    butterflies(run, |a, b| (a + b, a - b));
    run.iter_mut().for_each(|value| *value *= NORMALISER);
}

/// Replaces the pairs that are 1 apart, then those that are 2 apart, then 4, and so on.
#[inline(always)]
fn butterflies<T: Copy, const N: usize>(items: &mut [T; N], mix: impl Fn(T, T) -> (T, T)) {
    for stage in 0..N.ilog2() {
        let gap = 1 << stage;
        for first in (0..N).step_by(2 * gap) {
            for at in first..first + gap {
                (items[at], items[at + gap]) = mix(items[at], items[at + gap]);
            }
        }
    }
}

/// The same sums in the same order as [`plain`].
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
fn with_avx(runs: &mut [[f32; HADAMARD_RUN]]) {
    use std::arch::x86_64::*;
    // The second of each pair is negated, and then its partner is added.
    let mix = |own, partners, gap: usize| {
        let signs: [f32; 8] = std::array::from_fn(|lane| if lane & gap == 0 { 0.0 } else { -0.0 });
        _mm256_add_ps(partners, _mm256_xor_ps(own, bytemuck::cast(signs)))
    };
    for run in runs {
        let mut vectors: [__m256; 8] = bytemuck::cast(*run);
        for v in &mut vectors {
            *v = mix(*v, _mm256_permute_ps::<0b10_11_00_01>(*v), 1);
            *v = mix(*v, _mm256_permute_ps::<0b01_00_11_10>(*v), 2);
            *v = mix(*v, _mm256_permute2f128_ps::<1>(*v, *v), 4);
        }
        butterflies(&mut vectors, |a, b| (_mm256_add_ps(a, b), _mm256_sub_ps(a, b)));
        for v in &mut vectors {
            *v = _mm256_mul_ps(*v, _mm256_set1_ps(NORMALISER));
        }
        *run = bytemuck::cast(vectors);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_multiplies_by_sylvesters_matrix_with_the_same_bits_on_every_processor() {
        let values: [f32; HADAMARD_RUN] = std::array::from_fn(|at| (at as f32).sin());
        let (mut fast, mut slow) = (values, values);
        hadamard(&mut fast);
        plain(&mut slow);
        assert_eq!(fast, slow);
        for (row, found) in fast.into_iter().enumerate() {
            let sign = |col: usize| (-1f32).powi((row & col).count_ones().cast_signed());
            let expected: f32 = (0..HADAMARD_RUN).map(|col| sign(col) * values[col] / 8.0).sum();
            assert!((found - expected).abs() < 1e-5);
        }
    }
}
