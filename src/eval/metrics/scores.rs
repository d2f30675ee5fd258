//! The figures of one system.

use std::collections::BTreeMap;
use std::ops::Index;

use serde::Serialize;

use crate::eval::knowledge::MOST_UNREAD;
use crate::eval::{Costs, Estimate, Metric, Role, System};
use crate::grade::calibration::calibration_error;
use crate::util::stats::mean;

/// One system's figures, indexed by metric.
#[derive(Clone, Debug)]
pub(crate) struct Scores {
    pub name: String,
    pub role: Role,
    pub seeds: usize,
    pub replies: ReplyCounts,
    pub tuned: Option<String>,
    pub read_as_sentences: bool,
    /// The mean length of a reply.
    pub words: f64,
    pub calibration_error: Option<CalibrationError>,
    /// The mean for a question, if it could search.
    pub searches: Option<f64>,
    pub costs: Option<Costs>,
    /// Whether each row's reply is right, with the first seed.
    pub(super) right: Vec<bool>,
    pub(super) estimates: BTreeMap<Metric, Estimate>,
}

/// The mean over seeds of the expected calibration error.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct CalibrationError {
    pub answer: Option<f64>,
    /// Of the replies to the question alone.
    pub own: Option<f64>,
}

/// Replies over all seeds. One that breaks the format is never counted as wrong.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct ReplyCounts {
    pub total: usize,
    pub right: usize,
    pub wrong: usize,
    pub abstained: usize,
    pub format_breaks: usize,
    /// Those of the format breaks in which no right answer and no abstention was found.
    #[serde(skip)]
    pub unread: usize,
}

impl Scores {
    pub(super) fn new(system: &System, rows: usize) -> Self {
        let replies = || system.runs.iter().flat_map(|run| run.iter().take(rows));
        let total = rows * system.runs.len();
        Self {
            name: system.name.clone(),
            role: system.role,
            seeds: system.runs.len(),
            replies: ReplyCounts {
                total,
                right: replies().filter(|reply| reply.correct).count(),
                wrong: replies().filter(|r| r.well_formed && !r.correct && !r.abstained).count(),
                abstained: replies().filter(|reply| reply.abstained).count(),
                format_breaks: total - replies().filter(|reply| reply.well_formed).count(),
                unread: total - replies().filter(|reply| reply.was_read()).count(),
            },
            read_as_sentences: system.read_as_sentences,
            words: mean(replies().map(|reply| reply.text.split_whitespace().count() as f64))
                .max(0.0),
            tuned: system.tuned.clone(),
            calibration_error: CalibrationError::mean(system.runs.iter().map(|run| {
                CalibrationError {
                    answer: calibration_error(run.iter()),
                    own: calibration_error(run.iter().filter_map(|reply| reply.own.as_deref())),
                }
            })),
            searches: mean_of_some(replies().map(|reply| reply.searches.map(|count| count as f64))),
            costs: system.costs.clone(),
            right: (0..rows)
                .map(|at| system.runs[0].get(at).is_some_and(|it| it.correct))
                .collect(),
            estimates: BTreeMap::new(),
        }
    }

    pub fn unread_share(&self) -> f64 {
        self.replies.unread as f64 / self.replies.total.max(1) as f64
    }

    /// A reply that could not be read is neither right nor wrong, so many of them allow no verdict.
    pub fn is_readable(&self) -> bool {
        self.unread_share() < MOST_UNREAD
    }

    /// The accuracy to expect when this share of the passages is wrong and the rest are right.
    pub fn at_wrong_share(&self, share: f64) -> Estimate {
        Estimate::weighted(&[(1.0 - share, &self[Metric::Te]), (share, &self[Metric::Fe])])
    }
}

impl CalibrationError {
    pub(super) fn mean(parts: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        let answer = mean_of_some(parts.clone().map(|part| part.answer));
        let own = mean_of_some(parts.map(|part| part.own));
        answer.or(own).map(|_| Self { answer, own })
    }
}

pub(super) fn mean_of_some(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    Some(mean(values.flatten())).filter(|mean| mean.is_finite())
}

impl Index<Metric> for Scores {
    type Output = Estimate;

    fn index(&self, metric: Metric) -> &Estimate {
        &self.estimates[&metric]
    }
}
