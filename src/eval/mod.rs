//! Measuring how a model weighs passages against what it knows.

mod blame;
mod bootstrap;
mod break_even;
mod costs;
mod evaluate;
mod evaluation;
mod evaluator;
#[cfg(test)]
pub(crate) mod fixtures;
mod json;
mod knowledge;
mod metrics;
mod models;
mod stored;
mod subsets;
mod systems;
mod tuned_baselines;
mod validation_score;
mod verdict;
mod yardstick;

pub(crate) use blame::Blame;
pub use bootstrap::Figure;
pub(crate) use bootstrap::{Estimate, Outcome};
pub(crate) use break_even::{BreakEven, Stretch};
pub(crate) use costs::{Conduct, Costs};
pub use evaluate::evaluate;
pub(crate) use evaluate::evaluate_with;
pub use evaluation::{Evaluation, Role, System};
pub(crate) use evaluator::Evaluator;
pub(crate) use knowledge::{Knowledge, known_answers};
pub(crate) use metrics::{Scores, precedence};
pub use metrics::{Summary, summarize};
pub(crate) use models::Models;
pub(crate) use stored::{are_same_rows, changed_settings};
pub(crate) use subsets::{Kind, Metric};
pub(crate) use systems::Extras;
pub(crate) use validation_score::validation_score;
pub(crate) use verdict::{Headline, Verdict, caveats};
pub(crate) use yardstick::{Yardstick, share_in_words, whole_percents};

pub use crate::grade::Reply;
