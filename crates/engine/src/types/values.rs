//! A weight in host memory, on its way from a file to a device.

use rayon::prelude::*;

/// The largest magnitude of an 8-bit weight. -128 is left out, so that the range is symmetric.
const MAX_WEIGHT: f32 = 127.0;

/// A weight's values, row by row.
pub(crate) enum HostValues {
    Bf16(Vec<u16>),
    F32(Vec<f32>),
    /// A weight is its integer times the scale of its row.
    Int8 {
        integers: Vec<i8>,
        scales: Vec<f32>,
    },
}

impl HostValues {
    pub fn into_f32(self) -> Vec<f32> {
        match self {
            Self::Bf16(bits) => bits.into_iter().map(widen_bf16).collect(),
            Self::F32(values) => values,
            Self::Int8 { integers, scales } => {
                let mut values = Vec::with_capacity(integers.len());
                for (row, scale) in integers.chunks(integers.len() / scales.len()).zip(scales) {
                    values.extend(row.iter().map(|&integer| f32::from(integer) * scale));
                }
                values
            }
        }
    }

    /// Rounds to 8 bits, so that the largest magnitude in each row of `cols` becomes 127.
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
    let mut integers = vec![0; values.len()];
    let rows = integers.par_chunks_mut(cols).zip(values.par_chunks(cols));
    let scales = rows.map(|(integers, values)| {
        let rounding = Rounding::fitting(values.iter().map(|&it| widen(it)), MAX_WEIGHT);
        for (integer, &value) in integers.iter_mut().zip(values) {
            *integer = rounding.apply(widen(value)) as i8;
        }
        rounding.scale
    });
    let scales = scales.collect();
    HostValues::Int8 { integers, scales }
}

/// Turns numbers into integers that share a scale. Its loops compile to vector instructions, which
/// those over `f32::max` and `f32::round` do not.
#[derive(Clone, Copy)]
pub(crate) struct Rounding {
    /// What the integer 1 stands for. It is not finite if one of the numbers was not.
    pub scale: f32,
    inverse: f32,
}

impl Rounding {
    /// The rounding under which the largest magnitude among `values` becomes `max_integer`.
    #[inline(always)]
    pub fn fitting(values: impl Iterator<Item = f32>, max_integer: f32) -> Self {
        // Magnitudes are in the same order as their bits, with NaN above all.
        let largest = values.fold(0, |max, value| value.abs().to_bits().cast_signed().max(max));
        let scale = f32::from_bits(largest.cast_unsigned()) / max_integer;
        Self { scale, inverse: if scale.is_normal() { scale.recip() } else { 0.0 } }
    }

    /// The nearest integer, with ties to even.
    #[inline(always)]
    pub fn apply(self, value: f32) -> i16 {
        // Near 1.5 · 2²³, neighbouring floats are 1 apart. So the addition rounds, and leaves the
        // integer in the low bits.
        (value * self.inverse + 12_582_912.0).to_bits() as i16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_rounded_to_the_nearest_multiple_of_its_own_scale() {
        let values = vec![-254.0, 2.9, 3.1, 0.0, 0.0, 0.0, 63.5, -0.3, 0.2, 1.0, f32::NAN, 0.0];
        let rounded = HostValues::F32(values).into_int8(3).into_f32();
        assert_eq!(rounded[..9], [-254.0, 2.0, 4.0, 0.0, 0.0, 0.0, 63.5, -0.5, 0.0]);
        assert!(rounded[9..].iter().all(|it| it.is_nan()));
    }
}
