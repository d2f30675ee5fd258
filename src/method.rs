//! The training methods. Each is a row of settings for the one objective, not code of its own.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::objective::{Baseline, Gain, Shaping, Terms, Transfer};
use crate::settings::CaseWeights;

/// A way to train.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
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
}

/// One of a question's prompts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String")]
pub(crate) enum Cue {
    /// The question alone.
    Parametric,
    /// The passages and the question: the prompt that will be deployed.
    Contextual,
    /// One of the question's other prompts, counted from 0.
    Other(usize),
}

impl Cue {
    /// Keys its random numbers.
    pub fn number(self) -> u64 {
        match self {
            Self::Parametric => 0,
            Self::Contextual => 1,
            Self::Other(at) => 2 + at as u64,
        }
    }
}

impl From<Cue> for String {
    fn from(cue: Cue) -> Self {
        match cue {
            Cue::Parametric => "parametric".to_owned(),
            Cue::Contextual => "contextual".to_owned(),
            Cue::Other(at) => format!("other-{}", at + 1),
        }
    }
}

/// The settings whose default depends on the method.
#[derive(Default)]
pub(crate) struct Defaults {
    pub both_contexts: bool,
    pub consistency: f64,
    pub cases: CaseWeights,
}

pub(crate) enum Learning {
    Reinforcement(Terms),
    Supervised(Cue),
}

impl Method {
    pub(crate) fn learning(self) -> Learning {
        use Learning::{Reinforcement, Supervised};
        let paper = Transfer {
            baseline: Baseline::AllGroups,
            shaping: Shaping::Leaky,
            gain: Gain::Probability,
        };
        let with = |transfer| Reinforcement(Terms { only: None, transfer: Some(transfer) });
        let without = |only| Reinforcement(Terms { only, transfer: None });
        match self {
            Self::Kr1 => with(paper),
            Self::Kr1NoTransfer => without(None),
            Self::Kr1NoLrelu => with(Transfer { shaping: Shaping::None, ..paper }),
            Self::Kr1OwnGroup => with(Transfer { baseline: Baseline::OwnGroup, ..paper }),
            Self::Kr1RatioQuery => with(Transfer { gain: Gain::RatioToSampled, ..paper }),
            Self::Kr1RatioRag => with(Transfer { gain: Gain::Ratio, ..paper }),
            Self::Kr1Adaptive | Self::Kr1Balanced => {
                with(Transfer { shaping: Shaping::Adaptive, gain: Gain::ClippedRatio, ..paper })
            }
            Self::GrpoRag => without(Some(Cue::Contextual)),
            Self::GrpoInner | Self::SearchR1 => without(Some(Cue::Parametric)),
            Self::SftRag => Supervised(Cue::Contextual),
            Self::SftInner => Supervised(Cue::Parametric),
        }
    }

    pub(crate) fn defaults(self, may_abstain: bool) -> Defaults {
        let even = CaseWeights::default();
        // Uneven weights would change the cost that the user put on a wrong answer.
        let cases = if may_abstain { even } else { CaseWeights { fite: 3.0, fife: 0.5, ..even } };
        match self {
            Self::Kr1Balanced => Defaults { both_contexts: true, consistency: 0.5, cases },
            _ => Defaults::default(),
        }
    }

    /// The prompt that the trained policy answers from. The paper measures a method that never
    /// saw passages without them.
    pub(crate) fn deployed_cue(self) -> Cue {
        match self.learning() {
            Learning::Reinforcement(terms) => terms.only.unwrap_or(Cue::Contextual),
            Learning::Supervised(cue) => cue,
        }
    }

    /// Its name in flags, configs and tables.
    pub fn name(self) -> String {
        self.to_possible_value().expect("no method is hidden").get_name().to_owned()
    }
}
