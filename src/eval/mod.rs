//! Measuring how a model weighs passages against what it knows.

mod bootstrap;
mod break_even;
mod evaluation;
mod examiner;
#[cfg(test)]
pub(crate) mod fixtures;
mod json;
mod metrics;
mod rivals;
mod subsets;
mod systems;
mod verdict;
mod worth;

pub use bootstrap::Figure;
pub(crate) use bootstrap::{Estimate, Outcome};
pub(crate) use break_even::BreakEven;
pub use evaluation::{Evaluation, Reply, Role, System};
pub(crate) use examiner::{Examiner, searching_replies};
pub(crate) use metrics::{Scores, precedence};
pub use metrics::{Summary, summarize};
pub(crate) use subsets::{Kind, Metric};
pub use systems::evaluate;
pub(crate) use systems::{Baseline, Extras, evaluate_with, is_untrained_system, with_reasoning};
pub(crate) use verdict::{Verdict, knowledge_note};
pub(crate) use worth::worth;
