//! The figures of several sets as one.

use super::Summary;
use super::scores::{CalibrationError, ReplyCounts, Scores, mean_of_some};
use crate::eval::{Estimate, Metric};

impl Summary {
    /// The unweighted mean of one or more sets, for the systems that all of them have. Each
    /// metric is averaged over the sets that have rows for it. Counts are summed.
    pub(crate) fn average(sets: &[&Self]) -> Self {
        let mean = |mut parts: Vec<&Estimate>| {
            if parts.iter().any(|part| !part.is_empty()) {
                parts.retain(|part| !part.is_empty());
            }
            Estimate::mean(&parts)
        };
        let average = |first: &Scores| {
            let parts = sets.iter().map(|set| set.system(&first.name));
            let parts: Vec<&Scores> = parts.collect::<Option<_>>()?;
            let sum =
                |count: fn(ReplyCounts) -> usize| parts.iter().map(|p| count(p.replies)).sum();
            let estimate = |metric| (metric, mean(parts.iter().map(|p| &p[metric]).collect()));
            Some(Scores {
                name: first.name.clone(),
                role: first.role,
                seeds: parts.iter().map(|part| part.seeds).min()?,
                replies: ReplyCounts {
                    total: sum(|counts| counts.total),
                    right: sum(|counts| counts.right),
                    wrong: sum(|counts| counts.wrong),
                    abstained: sum(|counts| counts.abstained),
                    format_breaks: sum(|counts| counts.format_breaks),
                    unread: sum(|counts| counts.unread),
                },
                read_as_sentences: parts.iter().any(|part| part.read_as_sentences),
                words: mean_of_some(parts.iter().map(|part| Some(part.words))).unwrap_or(0.0),
                tuned: first
                    .tuned
                    .clone()
                    .filter(|_| parts.iter().all(|it| it.tuned == first.tuned)),
                calibration_error: CalibrationError::mean(
                    parts.iter().filter_map(|it| it.calibration_error),
                ),
                searches: mean_of_some(parts.iter().map(|part| part.searches)),
                costs: first.costs.clone(),
                right: parts.iter().flat_map(|part| &part.right).copied().collect(),
                estimates: Metric::every().map(estimate).collect(),
            })
        };
        Self {
            kinds: sets.iter().flat_map(|set| &set.kinds).copied().collect(),
            union_bound: mean(sets.iter().map(|set| &set.union_bound).collect()),
            systems: sets[0].systems.iter().filter_map(average).collect(),
            documents: Vec::new(),
            changed_settings: Vec::new(),
        }
    }
}
