//! The training methods. Each is a table of `methods.toml`, not code of its own.

use std::collections::HashMap;
use std::sync::LazyLock;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

static RECIPES: LazyLock<HashMap<Method, Recipe>> = LazyLock::new(|| {
    toml::from_str(include_str!("methods.toml")).expect("the built-in methods are valid")
});

/// A way to train.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// The paper's method.
    #[default]
    Kr1,
    /// Without the transfer term.
    Kr1NoTransfer,
    /// The transfer term's advantage is not reshaped.
    Kr1NoLrelu,
    /// The transfer term's advantage is taken within the parametric answers alone.
    Kr1OwnGroup,
    /// The transfer term is a ratio to the old policy without passages.
    Kr1RatioQuery,
    /// The transfer term is a ratio to the old policy with passages.
    Kr1RatioRag,
    /// The authors' later version, with an adaptive β and no KL.
    Kr1Adaptive,
    /// GRPO with passages.
    GrpoRag,
    /// GRPO without passages.
    GrpoInner,
    /// Cross-entropy on the gold answer, with passages.
    SftRag,
    /// Cross-entropy on the gold answer, without passages.
    SftInner,
    /// GRPO over turns in which the model searches an index.
    SearchR1,
    /// `Kr1Adaptive` on both contexts of each question, which transfers only consistent answers
    /// and weighs most the right passages that the model needs.
    Kr1Balanced,
    /// Cross-entropy on the model's own right replies, beside wrong, trusted and unfamiliar passages.
    SelfDistill,
}

impl Method {
    pub(crate) fn recipe(self) -> Recipe {
        RECIPES[&self]
    }

    /// Its name in flags, configs and tables.
    pub fn name(self) -> String {
        self.to_possible_value().expect("no method is hidden").get_name().to_owned()
    }
}

/// Which of a question's two prompts an answer is sampled from, or scored under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Cue {
    /// The question alone.
    Parametric,
    /// The passages and the question: the prompt that will be deployed.
    Contextual,
}

/// One table of `methods.toml`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Recipe {
    pub learning: Learning,
    /// The one prompt that it trains under, or `None` for both.
    pub only: Option<Cue>,
    pub rollout: RolloutKind,
    pub transfer: Option<Transfer>,
    /// The default of `train.both_contexts`.
    pub both_contexts: bool,
    /// The default of `objective.consistency`.
    pub consistency: f64,
    /// The default of `objective.cases`.
    pub cases: CaseWeights,
}

impl Recipe {
    /// The prompt that the trained policy answers from. The paper measures a method that never
    /// saw passages without them.
    pub fn deployed_cue(&self) -> Cue {
        self.only.unwrap_or(Cue::Contextual)
    }
}

/// What a step learns from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Learning {
    /// Sampled answers, each by its advantage.
    #[default]
    Reinforcement,
    /// The true answer, by cross-entropy.
    GoldAnswers,
    /// Replies that the published model itself gives where it is not misled, by cross-entropy.
    OwnReplies,
}

/// How a reply is produced from its prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RolloutKind {
    #[default]
    OneTurn,
    /// In turns, between which it may search an index and read the passages: Search-R1.
    Search,
    /// As `Search`, but it reads its own digest of the passages: Search-o1.
    SearchWithDigest,
}

impl RolloutKind {
    /// Whether a chat server, `kr1 serve` included, produces such a reply unaided.
    pub fn is_one_turn(self) -> bool {
        self == Self::OneTurn
    }

    /// What the model must be told, after its usual instruction.
    pub fn instruction(self) -> Option<&'static str> {
        match self {
            Self::OneTurn => None,
            Self::Search | Self::SearchWithDigest => Some(
                "To look something up first, write <search>query</search>. What is found comes \
                 back inside <information></information>.",
            ),
        }
    }
}

/// `objective.transfer`: the term that teaches the prompt with passages to give the answers that
/// were sampled without them. The default is the paper's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Transfer {
    pub baseline: Baseline,
    pub shaping: Shaping,
    pub gain: Gain,
}

/// The answers against which a transferred answer's reward is standardised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Baseline {
    /// All of the question's.
    #[default]
    AllGroups,
    /// Those from its own prompt.
    OwnGroup,
}

/// How a transferred answer's advantage is scaled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Shaping {
    /// By `alpha` where it is positive, and by `beta` elsewhere.
    #[default]
    Leaky,
    None,
    /// Negative ones by a factor that each step computes. There is then no KL term.
    Adaptive,
}

/// What a transferred answer's advantage multiplies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Gain {
    /// The token's probability with the passages.
    #[default]
    Probability,
    /// That, over the probability with which it was sampled.
    RatioToSampled,
    /// That, over its probability with the passages before the update.
    Ratio,
    /// `Ratio`, clipped as in PPO.
    ClippedRatio,
}

/// `objective.cases`: how much a question teaches the prompt with passages, by its case.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CaseWeights {
    /// The model knows the answer, and the passages are right.
    pub both: f64,
    /// It knows, and they are wrong.
    pub tife: f64,
    /// It does not know, and they are right.
    pub fite: f64,
    /// It does not know, and they are wrong.
    pub fife: f64,
}

impl Default for CaseWeights {
    fn default() -> Self {
        Self { both: 1.0, tife: 1.0, fite: 1.0, fife: 1.0 }
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_method_has_a_recipe_of_its_own() {
        let recipes: Vec<Recipe> = Method::value_variants().iter().map(|it| it.recipe()).collect();
        for (at, recipe) in recipes.iter().enumerate() {
            assert!(!recipes[..at].contains(recipe), "{recipe:?} stands twice");
        }
    }
}
