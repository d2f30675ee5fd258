//! How far a reply can be trusted: its probability, mapped to the chance that it is right.

use serde::{Deserialize, Serialize};

use crate::grade::Reply;

/// Keeps the odds of a reply of probability 1 finite.
const LEAST_DOUBT: f64 = 1e-6;
/// Holds the fit still where the validation rows say little.
const RIDGE: f64 = 1e-2;
const FIT_STEPS: usize = 500;
const ERROR_BINS: usize = 10;

/// A run's `calibration.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Calibration {
    /// The checkpoint that it holds for.
    pub step: usize,
    answer: ConfidenceCurve,
    own: ConfidenceCurve,
    /// The validation answers with passages, the most confident first: confidence, and rightness.
    outcomes: Vec<(f64, bool)>,
}

impl Calibration {
    /// From a policy's greedy replies to the validation rows, with their passages and without.
    pub fn fit(step: usize, with_passages: &[Reply], alone: &[Reply]) -> Self {
        let ranked = ranked(with_passages);
        let answer = ConfidenceCurve::fit(&ranked);
        let outcomes = ranked.iter().map(|&(log_prob, right)| (answer.at(log_prob), right));
        Self {
            step,
            answer,
            own: ConfidenceCurve::fit(&self::ranked(alone)),
            outcomes: outcomes.collect(),
        }
    }

    /// The chance that a reply with passages is right.
    pub fn answer(&self, log_prob: f64) -> f64 {
        self.answer.at(log_prob)
    }

    /// The chance that a reply to the question alone is right.
    pub fn own(&self, log_prob: f64) -> f64 {
        self.own.at(log_prob)
    }

    /// Gives a reply its confidence, and the reply to the question alone with its own.
    pub fn annotate(&self, reply: &mut Reply, mut own: Reply) {
        for (reply, curve) in [(&mut *reply, self.answer), (&mut own, self.own)] {
            reply.confidence = reply.log_prob.filter(|_| !reply.abstained).map(|it| curve.at(it));
        }
        reply.own = Some(Box::new(own));
    }

    /// The least confidence from which on at most `max_error` of the validation answers were wrong.
    pub fn threshold(&self, max_error: f64) -> Option<f64> {
        risks(&self.outcomes).filter(|cut| cut.risk <= max_error).last().map(|cut| cut.least)
    }
}

/// A whole reply's log-probability.
pub(crate) fn total(log_probs: &[f32]) -> f64 {
    log_probs.iter().copied().map(f64::from).sum()
}

/// The replies that gave an answer, the likeliest first: log-probability, and rightness.
pub(crate) fn ranked<'a>(replies: impl IntoIterator<Item = &'a Reply>) -> Vec<(f64, bool)> {
    let answered = replies.into_iter().filter(|reply| !reply.abstained);
    let mut ranked: Vec<_> = answered.filter_map(|it| Some((it.log_prob?, it.correct))).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked
}

/// What keeping only the answers from some score on would give.
pub(crate) struct Cut {
    pub least: f64,
    pub kept: usize,
    /// The share of them that is wrong.
    pub risk: f64,
}

/// A cut after each score of a ranking. Equal scores stay together.
pub(crate) fn risks(ranked: &[(f64, bool)]) -> impl Iterator<Item = Cut> {
    ranked.chunk_by(|a, b| a.0 == b.0).scan((0, 0), |(kept, wrong), tied| {
        *kept += tied.len();
        *wrong += tied.iter().filter(|(_, right)| !right).count();
        Some(Cut { least: tied[0].0, kept: *kept, risk: *wrong as f64 / *kept as f64 })
    })
}

/// The expected calibration error, over ten bins of equal width; `None` without confidences.
pub(crate) fn calibration_error<'a>(replies: impl Iterator<Item = &'a Reply>) -> Option<f64> {
    let (mut gaps, mut count) = ([0.0f64; ERROR_BINS], 0);
    for (confidence, right) in replies.filter_map(|it| Some((it.confidence?, it.correct))) {
        let bin = ((confidence * ERROR_BINS as f64) as usize).min(ERROR_BINS - 1);
        gaps[bin] += confidence - f64::from(right);
        count += 1;
    }
    (count > 0).then(|| gaps.iter().map(|gap| gap.abs()).sum::<f64>() / f64::from(count))
}

/// Platt scaling: a logistic curve from the log-odds that a model gives a reply to the chance that
/// the reply is right. It never falls. A run's confidence and a guard's are both such curves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ConfidenceCurve {
    slope: f64,
    intercept: f64,
}

impl ConfidenceCurve {
    pub fn at(self, log_prob: f64) -> f64 {
        self.at_odds(log_odds(log_prob))
    }

    fn at_odds(self, log_odds: f64) -> f64 {
        1.0 / (1.0 + (-self.slope * log_odds - self.intercept).exp())
    }

    /// Steps by the bound of 1/4 on the logistic loss's curvature, so no step overshoots.
    pub fn fit(outcomes: &[(f64, bool)]) -> Self {
        let count = outcomes.len() as f64;
        let right = outcomes.iter().filter(|(_, right)| *right).count() as f64;
        // Platt's targets, which keep a few rows from claiming certainty.
        let targets = [1.0 / (count - right + 2.0), (right + 1.0) / (right + 2.0)];
        let centre = outcomes.iter().map(|it| log_odds(it.0)).sum::<f64>() / count.max(1.0);
        let points: Vec<_> = outcomes
            .iter()
            .map(|it| (log_odds(it.0) - centre, targets[usize::from(it.1)]))
            .collect();
        let spread: f64 = points.iter().map(|(x, _)| x * x).sum();
        let mut curve = Self::default();
        for _ in 0..FIT_STEPS {
            let misses = points.iter().map(|&(x, target)| (x, curve.at_odds(x) - target));
            let (by_slope, by_intercept) = misses
                .fold((RIDGE * curve.slope, 0.0), |sums, (x, miss)| {
                    (sums.0 + miss * x, sums.1 + miss)
                });
            curve.slope = (curve.slope - by_slope / (spread / 4.0 + RIDGE)).max(0.0);
            curve.intercept -= by_intercept / (count / 4.0 + RIDGE);
        }
        Self { intercept: curve.intercept - curve.slope * centre, ..curve }
    }
}

fn log_odds(log_prob: f64) -> f64 {
    log_prob - (-log_prob.exp_m1()).max(LEAST_DOUBT).ln()
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::util::random::keyed;

    fn reply(probability: f64, correct: bool) -> Reply {
        Reply { log_prob: Some(probability.ln()), correct, ..Reply::default() }
    }

    /// Replies whose odds of being right are the square root of the odds that they claim, halved.
    fn overconfident(seed: u64) -> Vec<Reply> {
        let mut random = keyed("test", &[seed]);
        let draw = |_| {
            let odds = random.random_range(-3.0..8.0f64).exp();
            let true_odds = odds.sqrt() / 2.0;
            reply(odds / (1.0 + odds), random.random_bool(true_odds / (1.0 + true_odds)))
        };
        (0..4000).map(draw).collect()
    }

    #[test]
    fn overconfidence_is_corrected_on_new_rows() {
        let calibration = Calibration::fit(0, &overconfident(0), &[]);
        let ConfidenceCurve { slope, intercept } = calibration.answer;
        assert!((slope - 0.5).abs() < 0.05 && (intercept + 2f64.ln()).abs() < 0.15);

        let mut fresh = overconfident(1);
        fresh.iter_mut().for_each(|it| it.confidence = it.log_prob.map(f64::exp));
        assert!(calibration_error(fresh.iter()).unwrap() > 0.1);
        fresh.iter_mut().for_each(|it| calibration.annotate(it, Reply::default()));
        assert!(calibration_error(fresh.iter()).unwrap() < 0.03);

        let least = calibration.threshold(0.15).unwrap();
        fresh.retain(|it| it.confidence >= Some(least));
        let error = fresh.iter().filter(|it| !it.correct).count() as f64 / fresh.len() as f64;
        assert!((error - 0.15).abs() < 0.03, "{error}");
    }

    #[test]
    fn a_few_right_answers_do_not_make_it_certain() {
        let replies = [reply(1.0, true), reply(0.9, true), reply(1e-300, true)];
        let calibration = Calibration::fit(0, &replies, &[]);
        assert!((calibration.answer(0.0) - 0.8).abs() < 1e-3);
        assert_eq!(calibration.own(-1.0), 0.5);
    }

    #[test]
    fn a_threshold_never_parts_equal_confidences_or_counts_abstentions() {
        let silent = Reply { abstained: true, ..reply(0.99, false) };
        let replies = [silent, reply(0.9, true), reply(0.9, false), reply(0.1, false)];
        let calibration = Calibration::fit(0, &replies, &[]);
        assert_eq!(calibration.threshold(0.4), None);
        assert_eq!(calibration.threshold(0.5), Some(calibration.answer.at(0.9f64.ln())));
    }
}
