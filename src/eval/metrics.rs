//! From replies to figures.

use std::collections::BTreeMap;
use std::ops::Index;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::bootstrap::Bootstrap;
use super::{BreakEven, Estimate, Evaluation, Figure, Kind, Metric, Reply, Role, System};
use crate::data::Context;

/// The trained method that the others are also measured against.
const RIVAL: &str = "grpo-rag";

/// Orders trained systems by whom a reader asks about: the paper's method first, its rival last.
pub(crate) fn precedence(name: &str) -> (bool, bool) {
    (name != "kr1", name == RIVAL)
}

/// Every figure of an [`Evaluation`]. It serializes to what `kr1 eval --json` prints.
#[derive(Clone, Debug)]
pub struct Summary {
    kinds: Vec<Kind>,
    /// The share of rows that the starting model gets right with or without passages.
    pub(crate) union_bound: Estimate,
    pub(crate) systems: Vec<Scores>,
}

/// One system's figures, indexed by metric.
#[derive(Clone, Debug)]
pub(crate) struct Scores {
    pub name: String,
    pub role: Role,
    pub seeds: usize,
    pub replies: ReplyCounts,
    estimates: BTreeMap<Metric, Estimate>,
}

/// Replies over all seeds. One that breaks the format is never counted as wrong.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct ReplyCounts {
    pub total: usize,
    pub right: usize,
    pub wrong: usize,
    pub format_breaks: usize,
}

/// Computes every metric of every system, with 95% intervals. The same replies always give the
/// same figures. A system with no run is left out, and a missing reply breaks the format.
pub fn summarize(evaluation: &Evaluation) -> Summary {
    let kinds = Kind::of_rows(evaluation);
    let systems = evaluation.systems.iter().filter(|s| !s.runs.is_empty());
    let runs: Vec<&Vec<Reply>> = systems.clone().flat_map(|system| &system.runs).collect();

    // The columns: each run's exact match, then each run's F1, then the union.
    let scores_of = |(row, &kind): (usize, &Kind)| {
        let replies = runs.iter().map(|run| run.get(row));
        let exact = replies.clone().map(|r| r.map_or(0.0, |r| r.correct.into()));
        let f1 = replies.map(|reply| reply.map_or(0.0, |reply| reply.f1));
        let union = f64::from(Metric::Union.covers(kind));
        exact.chain(f1).chain([union]).collect()
    };
    let scores: Vec<Vec<f64>> = kinds.iter().enumerate().map(scores_of).collect();
    let union = 2 * runs.len();
    let bootstrap = Bootstrap::new(&evaluation.rows, &kinds, &scores, union + 1);

    let mut systems: Vec<Scores> = systems.map(|s| Scores::new(s, kinds.len())).collect();
    for metric in Metric::ALL {
        let subset = bootstrap.subset(|kind| metric.covers(kind));
        let mut column = if metric == Metric::F1 { runs.len() } else { 0 };
        for system in &mut systems {
            let estimate = match metric.halves() {
                Some(halves) => Estimate::mean(&halves.map(|half| &system[half])),
                None => subset.estimate(column..column + system.seeds),
            };
            system.estimates.insert(metric, estimate);
            column += system.seeds;
        }
    }
    Summary { union_bound: bootstrap.subset(|_| true).estimate(union..union + 1), kinds, systems }
}

impl Summary {
    /// One figure by its JSON keys, such as `("kr1", "tife")`; `None` for an unknown name.
    pub fn figure(&self, method: &str, metric: &str) -> Option<Figure> {
        let metric = Metric::ALL.into_iter().find(|m| m.key() == metric)?;
        Some(self.system(method)?[metric].figure())
    }

    pub(crate) fn rows(&self) -> usize {
        self.kinds.len()
    }

    /// How many answers the starting model gives without passages.
    pub(crate) fn known(&self) -> usize {
        self.kinds.iter().filter(|kind| kind.knew).count()
    }

    /// How many rows have this label; `None` counts the unlabelled.
    pub(crate) fn labelled(&self, context: Option<Context>) -> usize {
        self.kinds.iter().filter(|k| k.context == context).count()
    }

    /// How many rows a metric is taken on.
    pub(crate) fn size(&self, metric: Metric) -> usize {
        self.systems.first().map_or(0, |system| system[metric].n)
    }

    pub(crate) fn system(&self, name: &str) -> Option<&Scores> {
        self.systems.iter().find(|system| system.name == name)
    }

    pub(crate) fn with_role(&self, role: Role) -> impl Iterator<Item = &Scores> {
        self.systems.iter().filter(move |s| s.role == role)
    }

    pub(crate) fn rag(&self) -> Option<&Scores> {
        self.with_role(Role::Rag).next()
    }

    /// The trained system that a verdict is about.
    pub(crate) fn main_system(&self) -> Option<&Scores> {
        let trained = self.with_role(Role::Trained);
        trained.min_by_key(|system| precedence(&system.name))
    }

    /// What a trained system is measured against.
    pub(crate) fn references(&self, system: &Scores) -> impl Iterator<Item = &Scores> {
        let rival = self.system(RIVAL).filter(|_| system.name != RIVAL);
        self.rag().into_iter().chain(rival)
    }

    /// The one figure that ranks systems: `cq` where the labels allow a verdict, else `em`.
    pub(crate) fn overall(&self) -> Metric {
        match self.systems.first() {
            Some(system) if system[Metric::Cq].enough_rows => Metric::Cq,
            _ => Metric::Em,
        }
    }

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
                    format_breaks: sum(|counts| counts.format_breaks),
                },
                estimates: Metric::ALL.map(estimate).into(),
            })
        };
        Self {
            kinds: sets.iter().flat_map(|set| &set.kinds).copied().collect(),
            union_bound: mean(sets.iter().map(|set| &set.union_bound).collect()),
            systems: sets[0].systems.iter().filter_map(average).collect(),
        }
    }
}

impl Scores {
    fn new(system: &System, rows: usize) -> Self {
        let replies = || system.runs.iter().flat_map(|run| run.iter().take(rows));
        let total = rows * system.runs.len();
        Self {
            name: system.name.clone(),
            role: system.role,
            seeds: system.runs.len(),
            replies: ReplyCounts {
                total,
                right: replies().filter(|reply| reply.correct).count(),
                wrong: replies().filter(|r| r.well_formed && !r.correct).count(),
                format_breaks: total - replies().filter(|reply| reply.well_formed).count(),
            },
            estimates: BTreeMap::new(),
        }
    }

    /// The accuracy to expect when this share of the passages is wrong and the rest are right.
    pub fn at_wrong_share(&self, share: f64) -> Estimate {
        Estimate::weighted(&[(1.0 - share, &self[Metric::Te]), (share, &self[Metric::Fe])])
    }
}

impl Index<Metric> for Scores {
    type Output = Estimate;

    fn index(&self, metric: Metric) -> &Estimate {
        &self.estimates[&metric]
    }
}

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let all = || self.systems.iter();
        let trained = || self.with_role(Role::Trained);
        let differences = |system: &Scores| {
            by_system(self.references(system), |reference| {
                by_metric(|metric| {
                    let difference = system[metric].minus(&reference[metric]);
                    let mut figure = json!(difference.figure());
                    figure["verdict"] = json!(difference.outcome());
                    figure
                })
            })
        };
        let break_even = |system: &Scores| BreakEven::between(system, self.rag()?);
        json!({
            "rows": self.rows(),
            "methods": by_system(all(), |system| by_metric(|m| json!(system[m].figure()))),
            "known": self.known(),
            "contexts": {
                "correct": self.labelled(Some(Context::Correct)),
                "wrong": self.labelled(Some(Context::Wrong)),
                "mixed": self.labelled(Some(Context::Mixed)),
                "irrelevant": self.labelled(Some(Context::Irrelevant)),
                "unlabelled": self.labelled(None),
            },
            "union_bound": self.union_bound.figure(),
            "replies": by_system(all(), |system| json!(system.replies)),
            "break_even": by_system(trained(), |system| json!(break_even(system))),
            "differences": by_system(trained(), differences),
            "per_seed": by_system(trained(), |system| by_metric(|m| json!(system[m].per_seed))),
        })
        .serialize(serializer)
    }
}

fn by_system<'a>(
    systems: impl Iterator<Item = &'a Scores>,
    value: impl Fn(&Scores) -> Value,
) -> Value {
    systems.map(|s| (s.name.as_str(), value(s))).collect()
}

fn by_metric(value: impl Fn(Metric) -> Value) -> Value {
    Value::from_iter(Metric::ALL.map(|metric| (metric.key(), value(metric))))
}

#[cfg(test)]
mod tests;
