//! Matrix products with 8-bit weights, in integer arithmetic.
//!
//! Each output's weights share a scale. The other operand is rounded to 8 bits as well, with a scale
//! for each block of a row. Both first go through [`crate::types::hadamard`] along the inputs.
//! Sums are exact, so every kernel gives the same result, and no row's depends on another row.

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
