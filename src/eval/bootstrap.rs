//! Intervals from resampling subjects and seeds.
//!
//! Every figure keeps its value in each resample, and all figures share the resamples. So any
//! difference or mean of figures gets its paired interval by the same arithmetic as its value.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use rand::RngExt;
use serde::Serialize;

use super::Kind;
use crate::data::Row;
use crate::util::random::keyed;

const RESAMPLES: usize = 1000;
/// A smaller subset gets no verdict.
pub(super) const LEAST_ROWS: usize = 30;
/// Resampling a handful of subjects gives an interval that is far too narrow, or a single point.
pub(super) const LEAST_SUBJECTS: usize = 10;

/// A fraction with its 95% interval. All three are `None` for an empty subset.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Figure {
    /// The mean over seeds.
    pub value: Option<f64>,
    /// How many rows it was taken on.
    pub n: usize,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

/// What a paired difference shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    Better,
    Worse,
    WithinNoise,
    TooFewRows,
    /// Only of a verdict: too many replies could not be read.
    Unreadable,
}

/// A figure before it is reduced to an interval. NaN stands for "no rows".
#[derive(Clone, Debug)]
pub(crate) struct Estimate {
    pub value: f64,
    pub n: usize,
    /// Whether every subset behind it is large enough for a verdict.
    pub enough_rows: bool,
    pub per_seed: Vec<f64>,
    pub(super) resampled: Vec<f64>,
}

impl Estimate {
    pub fn is_empty(&self) -> bool {
        self.n == 0
    }

    /// A weighted sum of figures that were taken on different rows.
    pub fn weighted(terms: &[(f64, &Self)]) -> Self {
        let sum = |part: &dyn Fn(&Self) -> f64| {
            let sum: f64 = terms.iter().map(|(weight, term)| weight * part(term)).sum();
            // Rounding error must not turn a tie into a win.
            if sum.abs() < 1e-12 { 0.0 } else { sum }
        };
        let parts = || terms.iter().map(|(_, term)| term);
        let seeds = parts().map(|term| term.per_seed.len()).min().unwrap_or(0);
        let value = sum(&|term| term.value);
        let rows = parts().map(|term| term.n).sum();
        Self {
            value,
            n: if value.is_nan() { 0 } else { rows },
            enough_rows: parts().all(|term| term.enough_rows),
            per_seed: (0..seeds).map(|at| sum(&|t| t.per_seed[at])).collect(),
            resampled: (0..RESAMPLES).map(|at| sum(&|t| t.resampled[at])).collect(),
        }
    }

    /// The unweighted mean of one or more figures.
    pub fn mean(parts: &[&Self]) -> Self {
        let weight = 1.0 / parts.len() as f64;
        Self::weighted(&parts.iter().map(|&part| (weight, part)).collect::<Vec<_>>())
    }

    /// The paired difference from a figure on the same rows.
    pub fn minus(&self, other: &Self) -> Self {
        Self { n: self.n, per_seed: Vec::new(), ..Self::weighted(&[(1.0, self), (-1.0, other)]) }
    }

    /// This figure among the share of its rows that `other` gives.
    pub fn over(&self, other: &Self) -> Self {
        let divided = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a / b).collect();
        let rows = (other.value * self.n as f64).round() as usize;
        Self {
            value: self.value / other.value,
            n: rows,
            enough_rows: self.enough_rows && rows >= LEAST_ROWS,
            per_seed: divided(&self.per_seed, &other.per_seed),
            resampled: divided(&self.resampled, &other.resampled),
        }
    }

    /// The ends of the 95% interval.
    pub fn interval(&self) -> (f64, f64) {
        interval(self.resampled.iter().copied())
    }

    pub fn figure(&self) -> Figure {
        let (low, high) = self.interval();
        let known = |value: f64| (!self.is_empty()).then_some(value);
        Figure { value: known(self.value), n: self.n, low: known(low), high: known(high) }
    }

    /// For a difference: whether its interval leaves out zero.
    pub fn outcome(&self) -> Outcome {
        match self.interval() {
            _ if !self.enough_rows => Outcome::TooFewRows,
            (low, _) if low > 0.0 => Outcome::Better,
            (_, high) if high < 0.0 => Outcome::Worse,
            _ => Outcome::WithinNoise,
        }
    }
}

/// Cuts 2.5% from each end, leaving out the resamples that drew no row of the subset.
pub(super) fn interval(resampled: impl Iterator<Item = f64>) -> (f64, f64) {
    let mut values: Vec<f64> = resampled.filter(|value| !value.is_nan()).collect();
    let count = values.len();
    if count == 0 {
        return (f64::NAN, f64::NAN);
    }
    let mut nth = |place| *values.select_nth_unstable_by(place, f64::total_cmp).1;
    (nth(count / 40), nth(count - 1 - count / 40))
}

/// The rows of one kind in one sample: how many there are, and each column's sum over them.
#[derive(Clone)]
struct Tally {
    rows: f64,
    sums: Vec<f64>,
}

impl Tally {
    fn new(columns: usize) -> Self {
        Self { rows: 0.0, sums: vec![0.0; columns] }
    }

    fn add(&mut self, rows: f64, times: f64, values: &[f64]) {
        self.rows += rows;
        for (sum, value) in self.sums.iter_mut().zip(values) {
            *sum += times * value;
        }
    }
}

/// A table of scores, summed by kind of row: first as it is, then for each resample of subjects.
pub(super) struct Bootstrap {
    columns: usize,
    /// Each row's kind and the number of its subject.
    rows: Vec<(Kind, usize)>,
    kinds: Vec<Kind>,
    samples: Vec<Vec<Tally>>,
}

impl Bootstrap {
    /// `scores` holds `columns` values for each row.
    pub fn new(rows: &[Row], row_kinds: &[Kind], scores: &[Vec<f64>], columns: usize) -> Self {
        let subjects = number_subjects(rows);
        let count = subjects.iter().max().map_or(0, |last| last + 1);
        let mut kinds = Vec::new();
        let mut slot_of = |kind: &Kind| {
            kinds.iter().position(|k| k == kind).unwrap_or_else(|| {
                kinds.push(*kind);
                kinds.len() - 1
            })
        };
        let slots: Vec<usize> = row_kinds.iter().map(&mut slot_of).collect();
        let tally = |times_drawn: &[f64]| {
            let mut tallies = vec![Tally::new(columns); kinds.len()];
            for (row, values) in scores.iter().enumerate() {
                let times = times_drawn[subjects[row]];
                if times > 0.0 {
                    tallies[slots[row]].add(times, times, values);
                }
            }
            tallies
        };
        let mut samples = vec![tally(&vec![1.0; count])];
        let mut random = keyed("bootstrap subjects", &[]);
        for _ in 0..RESAMPLES {
            let mut times_drawn = vec![0.0; count];
            for _ in 0..count {
                times_drawn[random.random_range(0..count)] += 1.0;
            }
            samples.push(tally(&times_drawn));
        }
        Self { columns, rows: row_kinds.iter().copied().zip(subjects).collect(), kinds, samples }
    }

    /// The rows whose kind passes the test.
    pub fn subset(&self, covers: impl Fn(Kind) -> bool) -> Subset {
        let rows = self.rows.iter().filter(|(kind, _)| covers(*kind));
        let subjects: HashSet<usize> = rows.clone().map(|&(_, subject)| subject).collect();
        let n = rows.count();
        let total = |tallies: &Vec<Tally>| {
            let mut total = Tally::new(self.columns);
            for (_, tally) in self.kinds.iter().zip(tallies).filter(|(k, _)| covers(**k)) {
                total.add(tally.rows, 1.0, &tally.sums);
            }
            total
        };
        Subset {
            n,
            enough_rows: n >= LEAST_ROWS && subjects.len() >= LEAST_SUBJECTS,
            totals: self.samples.iter().map(total).collect(),
        }
    }
}

/// Some of the rows, summed in each sample.
pub(super) struct Subset {
    n: usize,
    enough_rows: bool,
    totals: Vec<Tally>,
}

impl Subset {
    /// The mean of some columns, one for each seed of a system.
    pub fn estimate(&self, seeds: Range<usize>) -> Estimate {
        let count = seeds.len() as f64;
        // Keyed by the count alone, so that all methods draw the same seeds in a resample.
        let mut random = keyed("bootstrap seeds", &[seeds.len() as u64]);
        let resample = |total: &Tally| {
            let drawn = seeds.clone().map(|_| random.random_range(seeds.clone()));
            drawn.map(|seed| total.sums[seed]).sum::<f64>() / (count * total.rows)
        };
        let (rows, sums) = (self.totals[0].rows, &self.totals[0].sums[seeds.clone()]);
        Estimate {
            value: sums.iter().sum::<f64>() / (count * rows),
            n: self.n,
            enough_rows: self.enough_rows,
            per_seed: sums.iter().map(|sum| sum / rows).collect(),
            resampled: self.totals[1..].iter().map(resample).collect(),
        }
    }
}

/// Numbers the subjects from 0 as they first appear. A row without one is its own.
fn number_subjects(rows: &[Row]) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let mut subjects = Vec::new();
    for (at, row) in rows.iter().enumerate() {
        let name = row.subject.as_deref().map(str::trim);
        let key = name.filter(|name| !name.is_empty()).ok_or(at);
        let next = numbers.len();
        subjects.push(*numbers.entry(key).or_insert(next));
    }
    subjects
}
