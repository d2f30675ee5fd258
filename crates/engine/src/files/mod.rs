//! A model's folder, and the safetensors format.

mod dtype;
mod folder;
mod tensors;
mod write;

pub use dtype::Dtype;
pub use folder::{WEIGHTS_FILE, WEIGHTS_INDEX_FILE, model_file, shard_names};
pub use tensors::{Entry, TensorFiles};
pub(crate) use write::write_checkpoint;
pub use write::write_tensors;
