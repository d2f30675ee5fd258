//! Measuring how a model weighs passages against what it knows.
//!
//! `systems` has each system reply through the `evaluator`, which gives an [`Evaluation`]. Its
//! `summary` holds a figure for each of the `metrics`, and the `verdict` puts those into words.

mod blame;
mod bootstrap;
mod costs;
mod evaluation;
mod evaluator;
#[cfg(test)]
pub(crate) mod fixtures;
mod knowledge;
mod leaderboard;
mod metrics;
mod models;
mod stored;
mod summary;
mod systems;
mod tuned_baselines;
mod verdict;

pub(crate) use blame::DocumentErrors;
pub use bootstrap::Figure;
pub(crate) use bootstrap::{Estimate, Significance};
pub(crate) use costs::{Costs, ProbeResults};
pub(crate) use evaluation::TrainedOn;
pub use evaluation::{Evaluation, Role, System};
pub(crate) use evaluator::Evaluator;
pub(crate) use knowledge::{Knowledge, known_answers, knows_next_to_none};
pub(crate) use leaderboard::{BreakEven, Leaderboard, ShareRange, share_in_words, whole_percents};
pub(crate) use metrics::{Metric, MetricGroup, RowClass, validation_score};
pub(crate) use models::Models;
pub(crate) use stored::are_same_rows;
pub(crate) use summary::{Scores, precedence};
pub use summary::{Summary, summarize};
pub use systems::evaluate;
pub(crate) use systems::{ExtraSystems, GUARD, evaluate_with, rows_behind};
pub(crate) use verdict::{Finding, Headline, Verdict, caveats};

pub use crate::grade::Reply;
