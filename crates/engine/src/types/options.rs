use crate::{Error, Ranks, Result};

const MAX_RANK: usize = 1024;

/// Which weights can learn.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Tuning {
    /// An adapter on every linear layer of the blocks. The model's own weights stay as on disk.
    Lora { rank: usize, alpha: f32 },
    /// Every weight, in f32.
    Full,
    /// None: the model only samples and scores.
    Frozen,
}

impl Tuning {
    pub(crate) fn rank(self) -> usize {
        match self {
            Self::Lora { rank, .. } => rank,
            Self::Full | Self::Frozen => 0,
        }
    }
}

/// How a model's own matrices are held and multiplied. An adapter is always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// As they are on disk.
    #[default]
    Exact,
    /// Rounded to 8 bits and multiplied as integers, on the CPU. They cannot learn.
    Int8,
    /// `Int8` wherever it can be used and is known to be faster, and otherwise `Exact`.
    Fastest,
}

/// Where a model runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// A GPU if one works, and otherwise the CPU.
    Auto,
    Cpu,
    Cuda,
}

/// How a model is loaded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    pub tuning: Tuning,
    pub precision: Precision,
    pub device: Device,
    /// Who shares the trainable numbers. See [`crate::Model`] for what they must do together.
    pub ranks: Ranks,
    /// Whether to plan memory for a gradient and an optimizer.
    pub learns: bool,
    /// Seeds the adapter, and random weights.
    pub seed: u64,
    /// The tokenizer's number of ids, where the embedding has spare rows.
    pub tokens: Option<usize>,
    /// One per core when `None`.
    pub threads: Option<usize>,
    /// Memory for activations, which sets the size of micro-batches. When `None`, a GPU takes
    /// what is free and a CPU a share of the machine's total, so that its results never depend on
    /// what else runs.
    pub activation_bytes: Option<usize>,
}

impl Options {
    /// A model that can learn, on all cores of the CPU.
    pub fn new(tuning: Tuning) -> Self {
        Self {
            tuning,
            precision: Precision::Exact,
            device: Device::Cpu,
            ranks: Ranks::default(),
            learns: true,
            seed: 0,
            tokens: None,
            threads: None,
            activation_bytes: None,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.tuning {
            Tuning::Lora { rank, alpha }
                if !(1..=MAX_RANK).contains(&rank) || !alpha.is_normal() =>
            {
                let rule =
                    format!("LoRA needs a rank from 1 to {MAX_RANK} and an alpha other than 0");
                Err(Error::Argument(rule))
            }
            Tuning::Full if self.learns && self.precision == Precision::Int8 => {
                let rule = "the precision int8 is for frozen weights; train a LoRA adapter, or \
                            train all weights at the exact precision";
                Err(Error::Argument(rule.to_owned()))
            }
            _ if self.tokens == Some(0) => Err(Error::Argument("there are no tokens".to_owned())),
            _ => Ok(()),
        }
    }
}
