//! Matrix products with 8-bit weights, in integer arithmetic.
//!
//! Each output's weights share a scale. The other operand is rounded to 16 bits, not 8: a few
//! activations of a language model are far larger than the rest, and AVX2 multiplies no faster in
//! 8 bits. Sums are exact, so every kernel gives the same result.

mod kernel;
mod layout;
mod matrix;
#[cfg(target_arch = "aarch64")]
mod neon;
mod product;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use kernel::Kernel;
pub(super) use matrix::Matrix;
pub(super) use product::{linear, linear_backward};
