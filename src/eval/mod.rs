//! Measuring how a model weighs passages against what it knows.

mod bootstrap;
mod break_even;
mod evaluation;
#[cfg(test)]
pub(crate) mod fixtures;
mod metrics;
mod subsets;
mod systems;
mod verdict;

pub use bootstrap::Figure;
pub(crate) use bootstrap::{Estimate, Outcome};
pub(crate) use break_even::BreakEven;
pub use evaluation::{Evaluation, Reply, Role, System};
pub(crate) use metrics::{Scores, precedence};
pub use metrics::{Summary, summarize};
pub(crate) use subsets::{Kind, Metric};
pub use systems::evaluate;
pub(crate) use systems::{Examiner, evaluate_with};
pub(crate) use verdict::{Verdict, knowledge_note};
