//! The CUDA back end. NVIDIA's libraries are found at run time, so building needs none of them.
//!
//! Matrices and activations are bf16. Sums, the residual stream, logits and the optimizer are f32.

mod attention;
mod calls;
mod compiler;
mod device;
mod driver;
mod graph;
mod launch;
mod libraries;
mod matmul;
mod matrix;
mod memory;
mod nccl;
mod nvrtc;
mod timer;
mod tree_walk;
mod vocabulary;

pub(crate) use attention::check_heads;
pub(crate) use device::Cuda;
