//! The memory plan: what the weights take, and how many rows of a tree fit beside them.

use std::ops::Range;

use crate::decoder::{LOGIT_ROWS, record_width, scratch_width};
use crate::pass::{FORWARD_ROWS, Room};
use crate::tree::{Sequence, Tree};
use crate::{Config, Error, Options, Result, Tuning};

const GIB: f64 = (1u64 << 30) as f64;
const F32: usize = size_of::<f32>();
const BF16: usize = 2;
/// The share of the free memory that a job plans to use.
const USABLE_SHARE: f64 = 0.9;
/// Scoring and plain sampling gain nothing from larger trees.
const USUAL_CACHED_ROWS: usize = 8192;

/// What a plan must know of the device.
#[derive(Clone, Copy)]
pub(crate) struct Machine {
    pub available: u64,
    pub total: u64,
    pub is_gpu: bool,
    /// How many share the trainable numbers.
    pub ranks: usize,
}

/// Bytes for activations, and what a row costs under each way of keeping it.
pub(crate) struct Budget {
    pub bytes: usize,
    /// What `bytes` would be on an idle machine. Micro-batches set the order of the gradient's
    /// sums, so they are cut by this: nothing else that a budget decides changes a bit.
    nominal_bytes: usize,
    cached_row: usize,
    checkpointed_row: usize,
    recorded_row: usize,
}

impl Budget {
    /// Refuses a job that cannot fit.
    pub fn plan(
        config: &Config,
        options: &Options,
        machine: Machine,
        is_bf16: bool,
    ) -> Result<Self> {
        let rank = options.tuning.rank();
        let cached_row = F32 * (config.layers * 2 * config.heads.key_width() + config.hidden);
        let mut scratch_row = F32 * scratch_width(config, rank);
        let mut fixed =
            weight_bytes(config, options, machine, is_bf16) + F32 * LOGIT_ROWS * config.vocabulary;
        if machine.is_gpu {
            // The bf16 copies of a product's operands, and a scoring pass beside the sampler's.
            scratch_row += BF16 * (2 * config.intermediate + config.hidden);
            fixed += BF16 * LOGIT_ROWS * config.vocabulary + USUAL_CACHED_ROWS * cached_row;
        }
        fixed += (FORWARD_ROWS + LOGIT_ROWS) * scratch_row;
        let usable_of = |bytes| (bytes as f64 * USABLE_SHARE) as usize;
        let usable = usable_of(machine.available);
        let spare = usable.saturating_sub(fixed);
        let (bytes, nominal_bytes) = match options.activation_bytes {
            Some(bytes) => (bytes, bytes),
            None if machine.is_gpu => (spare, spare),
            None => {
                // A host has other work, and its total differs a little from boot to boot.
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
        // A learning row may also be cached by the reference's pass.
        let checkpointed_row = 2 * cached_row + F32 * config.layers * config.hidden + scratch_row;
        Ok(Self {
            bytes,
            nominal_bytes,
            cached_row,
            checkpointed_row,
            recorded_row: checkpointed_row + F32 * config.layers * record_width(config),
        })
    }

    /// Refuses a sequence that is too long to sample, or to learn from, even alone.
    pub fn check_length(&self, tokens: usize, learning: bool) -> Result<()> {
        let row = if learning { self.checkpointed_row } else { self.cached_row };
        match tokens.saturating_mul(row) {
            needed if needed <= self.bytes => Ok(()),
            needed => Err(Error::Memory(format!(
                "a prompt and answer of {tokens} tokens need {:.2} GiB for activations and have \
                 {:.2} GiB; shorten them or raise the activation memory",
                needed as f64 / GIB,
                self.bytes as f64 / GIB,
            ))),
        }
    }

    /// The most rows to sample at once.
    pub fn sampling_rows(&self) -> usize {
        self.bytes / self.cached_row
    }

    /// Room to sample up to `rows` rows while recording as many as fit, with `spare` more for
    /// sequences that will be scored beside them.
    pub fn room_to_sample_and_learn(&self, rows: usize, spare: usize) -> Room {
        let left = self.bytes.saturating_sub(rows * self.cached_row);
        // Rounded up, so that the next step finds its buffers large enough.
        let recorded = (rows + spare).next_power_of_two().min(left / self.recorded_row);
        Room { cached: rows.max(recorded), checkpointed: recorded, recorded }
    }

    pub fn batches_to_score(&self, sequences: &[Sequence]) -> Vec<(Range<usize>, Room)> {
        let limit = USUAL_CACHED_ROWS.min(self.bytes / self.checkpointed_row);
        let room = |cached| Room { cached, ..Room::default() };
        cut(sequences, limit, 0).into_iter().map(|(batch, rows)| (batch, room(rows))).collect()
    }

    /// Layers are recomputed only when recording them would leave no room to share a prompt, or
    /// when other programs hold the memory.
    pub fn batches_to_learn(&self, sequences: &[Sequence]) -> Result<Vec<(Range<usize>, Room)>> {
        let recordable = self.nominal_bytes / self.recorded_row;
        let longest = sequences.iter().map(Sequence::rows).max().unwrap_or(0);
        let limit = match 2 * longest <= recordable {
            true => recordable,
            false => self.nominal_bytes / self.checkpointed_row,
        };
        let with_room = |(batch, rows): (_, usize)| match rows * self.checkpointed_row {
            needed if needed <= self.bytes => {
                let recorded = if rows <= self.bytes / self.recorded_row { rows } else { 0 };
                Ok((batch, Room { cached: rows, checkpointed: rows, recorded }))
            }
            needed => Err(Error::Memory(format!(
                "a micro-batch needs {:.2} GiB for activations and only {:.2} GiB was free; stop \
                 other programs, or lower the activation memory",
                needed as f64 / GIB,
                self.bytes as f64 / GIB,
            ))),
        };
        cut(sequences, limit, 0).into_iter().map(with_room).collect()
    }
}

/// Cuts sequences, in order, into batches whose trees have at most `limit` rows, if each sequence
/// grows by `growth` more. Gives each batch with its rows. A sequence is never split.
pub(crate) fn cut(
    sequences: &[Sequence],
    limit: usize,
    growth: usize,
) -> Vec<(Range<usize>, usize)> {
    let mut batches: Vec<(Range<usize>, usize)> = Vec::new();
    let mut tree = Tree::default();
    for (index, &sequence) in sequences.iter().enumerate() {
        let added = tree.missing_rows(sequence) + growth;
        match batches.last_mut() {
            Some((batch, rows)) if *rows + added <= limit => {
                batch.end += 1;
                *rows += added;
            }
            _ => {
                tree = Tree::default();
                batches.push((index..index + 1, sequence.rows() + growth));
            }
        }
        tree.insert(sequence);
    }
    batches
}

fn weight_bytes(config: &Config, options: &Options, machine: Machine, is_bf16: bool) -> usize {
    let (frozen, trainable) = match options.tuning {
        Tuning::Full => (0, config.weight_count()),
        Tuning::Frozen => (config.weight_count(), 0),
        Tuning::Lora { rank, .. } => (config.weight_count(), config.adapter_count(rank)),
    };
    // Master values and the working copy; to learn, also the gradient, two moments and the reference.
    let (states, copies) = if options.learns { (4, 2) } else { (1, 1) };
    let working = if machine.is_gpu { BF16 } else { F32 };
    // One stage at a time is whole in f32, and is held twice while it is replaced.
    let stage = (config.vocabulary * config.hidden).max(config.weight_count() / config.layers);
    frozen * if is_bf16 { BF16 } else { working }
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

    /// The table in docs/gpu.md: whole GiB for weights and for activations, and the rows of a pass.
    #[test]
    fn qwen_7b_fits_one_80_gb_card_with_lora_and_four_in_full() {
        let config = Config::parse(QWEN_7B).unwrap();
        let plan = |tuning, ranks| {
            let machine = Machine { available: 78 << 30, total: 78 << 30, is_gpu: true, ranks };
            let options = Options::new(tuning);
            let budget = Budget::plan(&config, &options, machine, true).ok()?;
            let weights = weight_bytes(&config, &options, machine, true);
            let gib = |bytes| (bytes as f64 / GIB).round() as usize;
            Some([gib(weights), gib(budget.bytes), budget.bytes / budget.checkpointed_row])
        };
        assert_eq!(plan(Tuning::Lora { rank: 16, alpha: 32.0 }, 1), Some([15, 53, 41174]));
        assert_eq!(plan(Tuning::Full, 2), None);
        assert_eq!(plan(Tuning::Full, 4), Some([60, 9, 6604]));
        assert_eq!(plan(Tuning::Full, 8), Some([46, 23, 17597]));
    }

    #[test]
    fn a_busy_host_gets_less_memory_and_the_same_micro_batches() {
        let config = Config::parse(QWEN_7B).unwrap();
        let options = Options::new(Tuning::Lora { rank: 16, alpha: 32.0 });
        let prompts: Vec<Vec<u32>> = (0..40).map(|first| (first..first + 100).collect()).collect();
        let sequences: Vec<_> =
            prompts.iter().map(|prompt| Sequence { prompt, answer: &[1] }).collect();
        let batches = |free_gib: u64| {
            let machine =
                Machine { available: free_gib << 30, total: 64 << 30, is_gpu: false, ranks: 1 };
            Budget::plan(&config, &options, machine, true)?.batches_to_learn(&sequences)
        };
        let (idle, busy) = (batches(63).unwrap(), batches(24).unwrap());
        assert!(idle.len() > 1 && idle.iter().map(|it| &it.0).eq(busy.iter().map(|it| &it.0)));
        assert!(idle[0].1.recorded > 0 && busy[0].1.recorded == 0);
        assert!(batches(19).unwrap_err().to_string().contains("stop other programs"));
    }
}
