//! The ways of answering that need no training, which methods are measured against.

use clap::ValueEnum;

use super::RolloutKind;

/// The model as published, with passages, where a run began from other weights.
pub(crate) const UNTOUCHED: &str = "untouched";
/// The starting model without passages.
pub(crate) const QUERY_ONLY: &str = "query-only";
/// The starting model with passages.
pub(crate) const RAG: &str = "rag";

/// The untrained systems that must be asked for.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum UntrainedBaseline {
    /// Chain of thought: the question alone, with reasoning
    Cot,
    /// A warning in the prompt that the passages may be wrong
    Warning,
    /// Context-aware decoding
    Cad,
    /// The model's own answer where it is confident
    Router,
    /// Searching an index while answering
    SearchO1,
}

impl UntrainedBaseline {
    /// Those that are tuned on validation rows.
    pub const TUNED: [Self; 3] = [Self::Warning, Self::Cad, Self::Router];

    pub fn rollout(self) -> RolloutKind {
        if self == Self::SearchO1 { RolloutKind::SearchWithDigest } else { RolloutKind::OneTurn }
    }

    pub fn name(self) -> String {
        self.to_possible_value().expect("no baseline is hidden").get_name().to_owned()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::from_str(name, false).ok()
    }
}

pub(crate) fn is_untrained_system(name: &str) -> bool {
    [UNTOUCHED, QUERY_ONLY, RAG].contains(&name) || UntrainedBaseline::named(name).is_some()
}
