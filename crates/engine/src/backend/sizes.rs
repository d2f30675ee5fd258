//! What a back end tells the decoder and the memory budget about itself.

use crate::types::MAX_MERGED;

/// Rows whose length is a multiple of this many bf16 numbers suit tensor cores best.
const ROW_MULTIPLE: usize = 64;
/// So many bf16 numbers are 16 bytes. cuBLAS's manual asks for rows that are whole multiples of that.
pub(super) const ALIGNED_NUMBERS: usize = 8;
/// A GPU takes one more node at a time for each so many bytes of its memory.
const BYTES_PER_CHUNK_NODE: u64 = 8 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    /// Of one number in a buffer from [`super::Backend::activations`].
    pub activation_bytes: usize,
    /// Nodes that go through the layers together.
    pub chunk_nodes: usize,
    /// Prompt tokens that open jobs read in a step: enough for products at full speed, and few
    /// enough that the answers under way are not held up for long.
    pub prefill_nodes: usize,
    /// Nodes whose logits are computed together. At most `chunk_nodes`.
    pub logit_rows: usize,
    /// Whether [`super::Backend::project`] needs spare columns after its input.
    pub joins_adapters: bool,
    /// Whether attention's backward pass needs the log totals of its forward pass.
    pub keeps_log_totals: bool,
    /// Whether logits are kept for the backward pass, like other activations.
    pub keeps_logits: bool,
    /// Whether it has [`super::Backend::decode_burst`].
    pub decodes_in_bursts: bool,
}

impl Sizes {
    pub const CPU: Self = Self {
        activation_bytes: size_of::<f32>(),
        // More would only push the activations out of the cache.
        chunk_nodes: 768,
        prefill_nodes: 256,
        // Enough to pay for reading the vocabulary's weights; 48 MiB of logits for SmolLM2.
        logit_rows: 256,
        joins_adapters: false,
        keeps_log_totals: false,
        keeps_logits: false,
        decodes_in_bursts: false,
    };

    /// For a GPU with so much memory in all.
    pub fn gpu(total_bytes: u64) -> Self {
        let chunk_nodes = 1 << (total_bytes / BYTES_PER_CHUNK_NODE).clamp(256, 8192).ilog2();
        Self {
            activation_bytes: size_of::<u16>(),
            chunk_nodes,
            prefill_nodes: chunk_nodes,
            logit_rows: (chunk_nodes / 4).max(256),
            joins_adapters: true,
            keeps_log_totals: true,
            keeps_logits: true,
            decodes_in_bursts: true,
        }
    }

    /// Whether f32 numbers must be copied to an activation buffer before they are multiplied.
    pub fn has_narrow_activations(self) -> bool {
        self.activation_bytes < size_of::<f32>()
    }

    /// The columns of a table of logits. Those past the vocabulary hold zeros.
    pub fn logit_columns(self, vocabulary: usize) -> usize {
        vocabulary.next_multiple_of(if self.has_narrow_activations() { ALIGNED_NUMBERS } else { 1 })
    }

    /// After each row of a projection's input and of its weight, for an adapter of this rank.
    pub fn spare_columns(self, rank: usize) -> usize {
        if self.joins_adapters { (MAX_MERGED * rank).next_multiple_of(ROW_MULTIPLE) } else { 0 }
    }
}
