//! The CPU back end: all cores, with vector instructions chosen at run time.

mod attention;
mod attention_keys;
mod attention_plan;
mod device;
mod int8;
mod matmul;
mod memory;
mod microkernel;
mod packed;
mod peak;
mod rowwise;
mod simd;
mod threads;
mod tiles;
mod update;
mod vocabulary;

pub(crate) use device::Cpu;
pub(crate) use int8::Kernel as Int8Kernel;
pub(crate) use simd::InstructionSet;
