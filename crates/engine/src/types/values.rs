//! A weight in host memory, on its way from a file to a device.

use rayon::prelude::*;

use super::hadamard::{HADAMARD_RUN, hadamard};

/// The largest magnitude in 8 bits. -128 is left out, so that the range is symmetric.
const MAX_INTEGER: f32 = 127.0;

/// A weight's values, row by row.
pub(crate) enum HostValues {
    Bf16(Vec<u16>),
    F32(Vec<f32>),
    /// Each row of `cols` weights was padded to whole runs, transformed by [`hadamard`], and
    /// rounded to integers that share a scale.
    Int8 {
        integers: Vec<i8>,
        scales: Vec<f32>,
        cols: usize,
    },
}

impl HostValues {
    pub fn into_f32(self) -> Vec<f32> {
        match self {
            Self::Bf16(bits) => bits.into_iter().map(widen_bf16).collect(),
            Self::F32(values) => values,
            Self::Int8 { integers, scales, cols } => {
                let mut values = Vec::with_capacity(integers.len());
                for (row, scale) in integers.chunks(integers.len() / scales.len()).zip(scales) {
                    let start = values.len();
                    values.extend(row.iter().map(|&integer| f32::from(integer) * scale));
                    hadamard(&mut values[start..]);
                    values.truncate(start + cols);
                }
                values
            }
        }
    }

    /// Rounds each row of `cols` to 8 bits.
    pub fn into_int8(self, cols: usize) -> Self {
        match self {
            Self::Bf16(bits) => round_rows(&bits, cols, widen_bf16),
            Self::F32(values) => round_rows(&values, cols, |value| value),
            Self::Int8 { .. } => self,
        }
    }
}

fn widen_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

fn round_rows<T: Copy + Sync>(
    values: &[T],
    cols: usize,
    widen: impl Fn(T) -> f32 + Sync,
) -> HostValues {
    let padded = cols.next_multiple_of(HADAMARD_RUN);
    let mut integers = vec![0; values.len() / cols * padded];
    let rows = integers.par_chunks_mut(padded).zip(values.par_chunks(cols));
    let scales = rows.map_init(Vec::new, |row, (integers, values)| {
        row.clear();
        row.extend(values.iter().map(|&value| widen(value)));
        row.resize(padded, 0.0);
        hadamard(row);
        round_to_int8(row, integers)
    });
    let scales = scales.collect();
    HostValues::Int8 { integers, scales, cols }
}

/// Fills `integers` so that the largest magnitude becomes 127, and returns what 1 then stands for.
/// That is not finite if one of the values was not.
///
/// These loops compile to vector instructions, which those over `f32::max` and `f32::round` do not.
#[inline(always)]
pub(crate) fn round_to_int8(values: &[f32], integers: &mut [i8]) -> f32 {
    // Magnitudes are in the same order as their bits, with NaN above all.
    let largest = values.iter().fold(0, |max, value| value.abs().to_bits().cast_signed().max(max));
    let scale = f32::from_bits(largest.cast_unsigned()) / MAX_INTEGER;
    let inverse = if scale.is_normal() { scale.recip() } else { 0.0 };
    for (integer, value) in integers.iter_mut().zip(values) {
        // Near 1.5 · 2²³, neighbouring floats are 1 apart. So the addition rounds, and leaves the
        // integer in the low bits.
        *integer = (value * inverse + 12_582_912.0).to_bits() as i8;
    }
    scale
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_rounded_to_the_nearest_multiple_of_their_scale() {
        let rounded = |values: [f32; 3]| {
            let mut integers = [0; 3];
            (round_to_int8(&values, &mut integers), integers)
        };
        assert_eq!(rounded([-254.0, 2.9, 3.1]), (2.0, [-127, 1, 2]));
        assert_eq!(rounded([0.0; 3]), (0.0, [0; 3]));
        assert!(rounded([1.0, f32::NAN, 0.0]).0.is_nan());
    }

    #[test]
    fn one_large_weight_leaves_the_others_of_its_row_their_bits() {
        let mut values: Vec<f32> = (0..200).map(|at| (at as f32).sin()).collect();
        values[3] = 127.0;
        let rounded = HostValues::F32(values.clone()).into_int8(100).into_f32();
        assert_eq!(rounded.len(), values.len());
        // Rounded as they are, the first row's would be off by up to 0.5.
        assert!(values.iter().zip(rounded).all(|(exact, rounded)| (exact - rounded).abs() < 0.15));
    }
}
