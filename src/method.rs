//! The training methods. Each is a row of settings for the one objective, not code of its own.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::objective::{Baseline, Gain, Shaping, Terms, Transfer};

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
}

/// One of a question's two prompts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Cue {
    /// The question alone.
    Parametric,
    /// The passages and the question.
    Contextual,
}

pub(crate) enum Learning {
    Reinforcement(Terms),
    Supervised(Cue),
}

impl Method {
    pub(crate) fn learning(self) -> Learning {
        use Learning::{Reinforcement, Supervised};
        let paper = Transfer {
            baseline: Baseline::BothGroups,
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
            Self::Kr1Adaptive => {
                with(Transfer { shaping: Shaping::Adaptive, gain: Gain::ClippedRatio, ..paper })
            }
            Self::GrpoRag => without(Some(Cue::Contextual)),
            Self::GrpoInner => without(Some(Cue::Parametric)),
            Self::SftRag => Supervised(Cue::Contextual),
            Self::SftInner => Supervised(Cue::Parametric),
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
