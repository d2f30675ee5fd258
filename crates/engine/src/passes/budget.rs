//! The memory plan: what the weights take, and how many nodes of a tree fit beside them.

use std::ops::Range;

use super::pass::Capacity;
use crate::backend::Sizes;
use crate::decoder::{activations_bytes, scratch_bytes};
use crate::types::{Sequence, Tree};
use crate::{Config, Error, Options, Precision, Result, Tuning};

const GIB: f64 = (1u64 << 30) as f64;
const F32: usize = size_of::<f32>();
const BF16: usize = 2;
/// The share of the free memory that a job plans to use.
const USABLE_SHARE: f64 = 0.9;
/// Scoring and plain sampling gain nothing from larger trees.
const USUAL_CACHED_NODES: usize = 8192;

/// What a plan must know of the device.
#[derive(Clone, Copy)]
pub(crate) struct Machine {
    pub available: u64,
    pub total: u64,
    pub is_gpu: bool,
    pub sizes: Sizes,
    /// How many share the trainable numbers.
    pub ranks: usize,
}

/// Bytes for activations, and what a node costs under each way of keeping it.
pub(crate) struct Budget {
    pub bytes: usize,
    /// What `bytes` would be on an idle machine. Micro-batches are cut by this, since they set the
    /// order of the gradient's sums, and results must not depend on what else runs.
    nominal_bytes: usize,
    cached_node: usize,
    checkpointed_node: usize,
    saved_node: usize,
    empty_tree: Tree,
}

/// Neighbouring sequences that go through the decoder as one tree.
#[derive(Debug)]
pub(crate) struct MicroBatch {
    pub sequences: Range<usize>,
    pub capacity: Capacity,
}

impl Budget {
    /// Refuses a job that cannot fit.
    pub fn plan(
        config: &Config,
        options: &Options,
        machine: Machine,
        is_bf16: bool,
    ) -> Result<Self> {
        let (rank, sizes) = (options.tuning.rank(), machine.sizes);
        let keys_values = 2 * config.heads.key_width();
        let cached_node =
            sizes.activation_bytes * config.layers * keys_values + F32 * config.hidden;
        let mut scratch_row = scratch_bytes(config, rank, sizes);
        let logits = sizes.logit_rows * config.vocabulary;
        let mut fixed = weight_bytes(config, options, machine, is_bf16) + F32 * logits;
        if machine.is_gpu {
            // The sums that the backward kernels make in parts: of keys and values, and of a norm.
            scratch_row += F32 * (2 * keys_values + config.hidden.max(config.heads.query_width()));
            // The logits' gradient, and a scoring pass beside the sampler's.
            fixed += sizes.activation_bytes * logits + USUAL_CACHED_NODES * cached_node;
        }
        fixed += (sizes.chunk_nodes + sizes.logit_rows) * scratch_row;
        let usable_of = |bytes| (bytes as f64 * USABLE_SHARE) as usize;
        let usable = usable_of(machine.available);
        let spare = usable.saturating_sub(fixed);
        let (bytes, nominal_bytes) = match options.activation_bytes {
            Some(bytes) => (bytes, bytes),
            None if machine.is_gpu => (spare, spare),
            None => {
                // A quarter, since the machine has other work. Rounded, since its total differs a
                // little from boot to boot.
                let nominal =
                    (usable_of(machine.total).saturating_sub(fixed) / 4).next_power_of_two();
                (nominal.min(spare), nominal)
            }
        };
        if fixed.saturating_add(bytes) > usable {
            let cure = match options.tuning {
                _ if fixed < usable => "lower the activation memory",
                Tuning::Full => {
                    "train a LoRA adapter instead of all weights, spread them over more ranks, or choose a smaller model"
                }
                _ => "choose a smaller model, or a machine with more memory",
            };
            return Err(Error::Memory(format!(
                "this job needs {:.1} GiB of memory and {:.1} GiB can be used; {cure}",
                fixed.saturating_add(bytes) as f64 / GIB,
                usable as f64 / GIB,
            )));
        }
        // A learning node may also be cached by the reference's pass.
        let checkpointed_node = 2 * cached_node + F32 * config.layers * config.hidden + scratch_row;
        let logits = if sizes.keeps_logits { F32 * config.vocabulary } else { 0 };
        let activations = config.layers * activations_bytes(config, rank, sizes);
        Ok(Self {
            bytes,
            nominal_bytes,
            empty_tree: config.new_tree(),
            cached_node,
            checkpointed_node,
            saved_node: checkpointed_node + activations + logits,
        })
    }

    /// Refuses a sequence that is too long to sample, or to learn from, even alone.
    pub fn check_length(&self, tokens: usize, learning: bool) -> Result<()> {
        let per_node = if learning { self.checkpointed_node } else { self.cached_node };
        match tokens.saturating_mul(per_node) {
            needed if needed <= self.bytes => Ok(()),
            needed => Err(Error::Memory(format!(
                "a prompt and answer of {tokens} tokens need {:.2} GiB for activations and have \
                 {:.2} GiB; shorten them or raise the activation memory",
                needed as f64 / GIB,
                self.bytes as f64 / GIB,
            ))),
        }
    }

    /// The most nodes to sample at once.
    pub fn sampling_nodes(&self) -> usize {
        self.bytes / self.cached_node
    }

    /// Capacity to sample up to `nodes` nodes while saving the activations of as many as fit, with
    /// `spare` more for sequences that will be scored beside them.
    pub fn capacity_to_sample_and_learn(&self, nodes: usize, spare: usize) -> Capacity {
        let left = self.bytes.saturating_sub(nodes * self.cached_node);
        // Rounded up, so that the next step finds its buffers large enough.
        let saved = (nodes + spare).next_power_of_two().min(left / self.saved_node);
        Capacity { cached: nodes.max(saved), checkpointed: saved, saved }
    }

    pub fn batches_to_score(&self, sequences: &[Sequence]) -> Vec<MicroBatch> {
        let limit = USUAL_CACHED_NODES.min(self.bytes / self.checkpointed_node);
        self.cut(sequences, limit, 0)
    }

    /// Layers are recomputed only when saving their activations would leave no memory to share a
    /// prompt, or when other programs hold the memory.
    pub fn batches_to_learn(&self, sequences: &[Sequence]) -> Result<Vec<MicroBatch>> {
        let savable = self.nominal_bytes / self.saved_node;
        let longest = sequences.iter().map(Sequence::nodes).max().unwrap_or(0);
        let limit = if 2 * longest <= savable {
            savable
        } else {
            self.nominal_bytes / self.checkpointed_node
        };
        let mut batches = self.cut(sequences, limit, 0);
        for MicroBatch { capacity, .. } in &mut batches {
            let nodes = capacity.cached;
            let needed = nodes * self.checkpointed_node;
            if needed > self.bytes {
                return Err(Error::Memory(format!(
                    "a micro-batch needs {:.2} GiB for activations and only {:.2} GiB was free; \
                     stop other programs, or lower the activation memory",
                    needed as f64 / GIB,
                    self.bytes as f64 / GIB,
                )));
            }
            capacity.checkpointed = nodes;
            capacity.saved = if nodes <= self.bytes / self.saved_node { nodes } else { 0 };
        }
        Ok(batches)
    }

    /// Cuts sequences, in order, into batches whose trees have at most `limit` nodes, if each
    /// sequence grows by `growth` more. Each gets the capacity to cache its nodes. A sequence is
    /// never split.
    pub fn cut(&self, sequences: &[Sequence], limit: usize, growth: usize) -> Vec<MicroBatch> {
        let mut batches: Vec<MicroBatch> = Vec::new();
        let mut tree = self.empty_tree.clone();
        for (index, &sequence) in sequences.iter().enumerate() {
            let added = tree.insert_growing(sequence, growth);
            match batches.last_mut() {
                Some(batch) if batch.capacity.cached + added <= limit => {
                    batch.sequences.end += 1;
                    batch.capacity.cached += added;
                }
                _ => {
                    tree.clear();
                    let cached = tree.insert_growing(sequence, growth);
                    let capacity = Capacity { cached, ..Capacity::default() };
                    batches.push(MicroBatch { sequences: index..index + 1, capacity });
                }
            }
        }
        batches
    }
}

fn weight_bytes(config: &Config, options: &Options, machine: Machine, is_bf16: bool) -> usize {
    let (frozen, trainable) = match options.tuning {
        Tuning::Full => (0, config.weight_count()),
        Tuning::Frozen => (config.weight_count(), 0),
        Tuning::Lora { rank, .. } => (config.weight_count(), config.adapter_count(rank)),
    };
    // Master values and the working copy; to learn, also the gradient, two moments and the
    // reference.
    let (states, copies) = if options.learns { (4, 2) } else { (1, 1) };
    let working = if machine.is_gpu { BF16 } else { F32 };
    let per_frozen = match options.precision {
        Precision::Int8 => size_of::<i8>(),
        _ if is_bf16 => BF16,
        _ => working,
    };
    // One stage at a time is whole in f32, and is held twice while it is replaced.
    let stage = (config.vocabulary * config.hidden).max(config.weight_count() / config.layers);
    let outputs = config.qkv_width() + 2 * (config.hidden + config.intermediate);
    let spare = config.layers * outputs * machine.sizes.spare_columns(options.tuning.rank());
    (frozen + spare) * per_frozen
        + trainable * working * copies
        + trainable.div_ceil(machine.ranks) * F32 * states
        + stage.min(trainable) * (F32 + working)
}

#[cfg(test)]
mod tests {
    use super::*;

    const QWEN_7B: &str = r#"{"model_type": "qwen2", "vocab_size": 152064, "hidden_size": 3584,
        "intermediate_size": 18944, "num_hidden_layers": 28, "num_attention_heads": 28,
        "num_key_value_heads": 4}"#;

    /// The table in docs/gpu.md: whole GiB for weights and for activations, and the nodes of a pass.
    #[test]
    fn qwen_7b_fits_one_80_gb_card_with_lora_and_four_in_full() {
        let config = Config::parse(QWEN_7B).unwrap();
        let plan = |tuning, ranks| {
            let (total, sizes) = (78 << 30, Sizes::gpu(78 << 30));
            let machine = Machine { available: total, total, is_gpu: true, sizes, ranks };
            let options = Options::new(tuning);
            let budget = Budget::plan(&config, &options, machine, true).ok()?;
            let weights = weight_bytes(&config, &options, machine, true);
            let gib = |bytes| (bytes as f64 / GIB).round() as usize;
            Some([gib(weights), gib(budget.bytes), budget.bytes / budget.checkpointed_node])
        };
        assert_eq!(plan(Tuning::Lora { rank: 16, alpha: 32.0 }, 1), Some([15, 49, 55774]));
        assert_eq!(plan(Tuning::Full, 2), None);
        assert_eq!(plan(Tuning::Full, 4), Some([60, 4, 4992]));
        assert_eq!(plan(Tuning::Full, 8), Some([46, 19, 21208]));
    }

    #[test]
    fn a_busy_host_gets_less_memory_and_the_same_micro_batches() {
        let config = Config::parse(QWEN_7B).unwrap();
        let options = Options::new(Tuning::Lora { rank: 16, alpha: 32.0 });
        let prompts: Vec<Vec<u32>> = (0..40).map(|first| (first..first + 100).collect()).collect();
        let sequences: Vec<_> =
            prompts.iter().map(|prompt| Sequence { prompt, answer: &[1] }).collect();
        let batches = |free_gib: u64| {
            let machine = Machine {
                available: free_gib << 30,
                total: 64 << 30,
                is_gpu: false,
                sizes: Sizes::CPU,
                ranks: 1,
            };
            Budget::plan(&config, &options, machine, true)?.batches_to_learn(&sequences)
        };
        let (idle, busy) = (batches(63).unwrap(), batches(24).unwrap());
        assert!(
            idle.len() > 1
                && idle.iter().map(|it| &it.sequences).eq(busy.iter().map(|it| &it.sequences))
        );
        assert!(idle[0].capacity.saved > 0 && busy[0].capacity.saved == 0);
        assert!(batches(19).unwrap_err().to_string().contains("stop other programs"));
    }
}
