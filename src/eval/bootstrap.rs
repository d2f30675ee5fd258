//! Intervals from resampling subjects and seeds.
//!
//! Every figure keeps its value in each resample, and all figures share the resamples. So any
//! difference or mean of figures gets its paired interval by the same arithmetic as its value.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use rand::RngExt;
use serde::Serialize;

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
pub(crate) enum Significance {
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
    /// The replies that score, where the figure is one system's plain share of `n`.
    pub count: Option<usize>,
    pub(super) resampled: Vec<f64>,
    /// How large a share of other subjects could behave unlike every one that was drawn.
    unseen: f64,
    /// The least value possible: 0 for a share, and -1 for a difference.
    floor: f64,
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
            count: None,
            resampled: (0..RESAMPLES).map(|at| sum(&|t| t.resampled[at])).collect(),
            unseen: terms.iter().map(|(weight, it)| weight.abs() * it.unseen).fold(0.0, f64::max),
            floor: 0.0,
        }
    }

    /// The unweighted mean of one or more figures.
    pub fn mean(parts: &[&Self]) -> Self {
        let weight = 1.0 / parts.len() as f64;
        Self::weighted(&parts.iter().map(|&part| (weight, part)).collect::<Vec<_>>())
    }

    /// The paired difference from a figure on the same rows.
    pub fn minus(&self, other: &Self) -> Self {
        let difference = Self::weighted(&[(1.0, self), (-1.0, other)]);
        Self { n: self.n, per_seed: Vec::new(), floor: -1.0, ..difference }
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
            count: self.count,
            resampled: divided(&self.resampled, &other.resampled),
            unseen: self.unseen.max(unseen_share(rows)),
            floor: 0.0,
        }
    }

    /// The ends of the 95% interval. Resampling only sees what the rows showed, and would call two
    /// right replies of two a sure 100%. So the interval also allows for subjects that were not drawn.
    pub fn interval(&self) -> (f64, f64) {
        let (low, high) = interval(self.resampled.iter().copied());
        let towards = |end: f64| self.value + self.unseen * (end - self.value);
        (low.min(towards(self.floor)), high.max(towards(1.0)))
    }

    pub fn figure(&self) -> Figure {
        let (low, high) = self.interval();
        let known = |value: f64| (!self.is_empty()).then_some(value);
        Figure { value: known(self.value), n: self.n, low: known(low), high: known(high) }
    }

    /// For a difference: whether its interval leaves out zero.
    pub fn outcome(&self) -> Significance {
        match self.interval() {
            _ if !self.enough_rows => Significance::TooFewRows,
            (low, _) if low > 0.0 => Significance::Better,
            (_, high) if high < 0.0 => Significance::Worse,
            _ => Significance::WithinNoise,
        }
    }
}

/// Clopper and Pearson's 95% bound on the share of something that none of so many subjects showed.
fn unseen_share(subjects: usize) -> f64 {
    1.0 - 0.025_f64.powf(1.0 / subjects as f64)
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

/// The rows of one class in one sample: how many there are, and each column's sum over them.
#[derive(Clone)]
struct Tally {
    rows: f64,
    sums: Vec<f64>,
}

impl Tally {
    fn new(columns: usize) -> Self {
        Self { rows: 0.0, sums: vec![0.0; columns] }
    }
}

/// A table of scores, summed by class of row: first as it is, then for each resample of subjects.
pub(super) struct Bootstrap<Class> {
    /// Each row's class and the number of its subject.
    rows: Vec<(Class, usize)>,
    /// Each once, in the order of a sample's tallies.
    classes: Vec<Class>,
    samples: Vec<Vec<Tally>>,
}

impl<Class: Copy + PartialEq> Bootstrap<Class> {
    /// `scores` holds `columns` values for each row.
    pub fn new(rows: &[Row], row_classes: &[Class], scores: &[Vec<f64>], columns: usize) -> Self {
        let subjects = number_subjects(rows);
        let count = subjects.iter().max().map_or(0, |last| last + 1);
        let mut classes = Vec::new();
        let number_of = |class: &Class| {
            classes.iter().position(|it| it == class).unwrap_or_else(|| {
                classes.push(*class);
                classes.len() - 1
            })
        };
        let class_numbers: Vec<usize> = row_classes.iter().map(number_of).collect();
        // Most scores are zero, and adding them a thousand times is the cost of a summary.
        let nonzero = |values: &Vec<f64>| -> Vec<(usize, f64)> {
            values.iter().copied().enumerate().filter(|&(_, value)| value != 0.0).collect()
        };
        let scores: Vec<_> = scores.iter().map(nonzero).collect();
        let tally = |times_drawn: &[f64]| {
            let mut tallies = vec![Tally::new(columns); classes.len()];
            for (row, values) in scores.iter().enumerate() {
                let (times, tally) = (times_drawn[subjects[row]], &mut tallies[class_numbers[row]]);
                if times > 0.0 {
                    tally.rows += times;
                    for &(column, value) in values {
                        tally.sums[column] += times * value;
                    }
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
        let rows = row_classes.iter().copied().zip(subjects).collect();
        Self { rows, classes, samples }
    }

    /// The rows whose class passes the test.
    pub fn subset(&self, covers: impl Fn(Class) -> bool) -> Subset<'_> {
        let rows = self.rows.iter().filter(|(class, _)| covers(*class));
        let subjects: HashSet<usize> = rows.clone().map(|&(_, subject)| subject).collect();
        Subset {
            n: rows.count(),
            subjects: subjects.len(),
            classes: (0..self.classes.len()).filter(|&at| covers(self.classes[at])).collect(),
            samples: &self.samples,
        }
    }
}

/// Some of the rows.
pub(super) struct Subset<'a> {
    n: usize,
    subjects: usize,
    /// The places of its classes' tallies in a sample.
    classes: Vec<usize>,
    samples: &'a [Vec<Tally>],
}

impl Subset<'_> {
    /// The mean of some columns, one for each seed of a system.
    pub fn estimate(&self, seeds: Range<usize>) -> Estimate {
        let sum = |sample: &[Tally], column: usize| -> f64 {
            self.classes.iter().fold(0.0, |sum, &class| sum + sample[class].sums[column])
        };
        let count = seeds.len() as f64;
        // Keyed by the count alone, so that all methods draw the same seeds in a resample.
        let mut random = keyed("bootstrap seeds", &[seeds.len() as u64]);
        let resample = |sample: &Vec<Tally>| {
            let rows: f64 = self.classes.iter().map(|&class| sample[class].rows).sum();
            let drawn = seeds.clone().map(|_| random.random_range(seeds.clone()));
            drawn.map(|seed| sum(sample, seed)).sum::<f64>() / (count * rows)
        };
        let sums: Vec<f64> = seeds.clone().map(|seed| sum(&self.samples[0], seed)).collect();
        let rows = self.n as f64;
        Estimate {
            value: sums.iter().sum::<f64>() / (count * rows),
            n: self.n,
            enough_rows: self.n >= LEAST_ROWS && self.subjects >= LEAST_SUBJECTS,
            per_seed: sums.iter().map(|sum| sum / rows).collect(),
            count: (sums.len() == 1 && sums[0].fract() == 0.0).then_some(sums[0] as usize),
            resampled: self.samples[1..].iter().map(resample).collect(),
            unseen: unseen_share(self.subjects),
            floor: 0.0,
        }
    }
}

/// Numbers the subjects from 0 as they first appear. A row without one has its question for one.
fn number_subjects(rows: &[Row]) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let mut subjects = Vec::new();
    for row in rows {
        let name = row.subject.as_deref().map(str::trim);
        let key = name.filter(|name| !name.is_empty()).ok_or(&row.question);
        let next = numbers.len();
        subjects.push(*numbers.entry(key).or_insert(next));
    }
    subjects
}
