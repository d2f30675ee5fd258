//! From replies to figures.

use std::collections::{BTreeMap, HashSet};
use std::ops::Index;

use clap::ValueEnum;
use serde::Serialize;

use super::blame::{DocumentErrors, blamed_documents};
use super::bootstrap::{Bootstrap, Estimate, Figure};
use super::costs::Costs;
use super::evaluation::{Evaluation, Role, System, TrainedOn};
use super::knowledge::{Knowledge, MOST_UNREAD};
use super::metrics::{Formula, Metric, ReplyScore, RowClass};
use crate::config::method::{UNTOUCHED, UntrainedBaseline};
use crate::data::Context;
use crate::grade::calibration::calibration_error;
use crate::grade::{Outcome, Reply};
use crate::util::stats::mean;

/// The trained method that the others are also measured against.
const RIVAL: &str = "grpo-rag";

/// Orders trained systems that are level: the recommended methods and the paper's first, their
/// rival last.
pub(crate) fn precedence(name: &str) -> (u8, bool) {
    let place = ["self-distill", "kr1-balanced", "kr1"]
        .iter()
        .position(|first| *first == name)
        .unwrap_or(3);
    (place as u8, name == RIVAL)
}

/// Every figure of an [`Evaluation`]. It serializes to what `kr1 eval --json` prints.
#[derive(Clone, Debug)]
pub struct Summary {
    classes: Vec<RowClass>,
    /// What the starting model knows. A question that several rows ask counts once.
    pub(crate) knowledge: Knowledge,
    /// Each counted once.
    pub(crate) questions: usize,
    /// The share of rows that the starting model gets right with or without passages.
    pub(crate) union_bound: Estimate,
    pub(crate) systems: Vec<Scores>,
    /// The documents behind the wrong answers of the main system, or else of RAG prompting.
    pub(crate) documents: Vec<DocumentErrors>,
    pub(crate) changed_settings: Vec<String>,
    pub(crate) trained_on: TrainedOn,
}

/// The answers that one system gets right and another wrong, with their first seeds.
pub(crate) struct Flips {
    pub better: usize,
    pub worse: usize,
}

/// Computes every metric of every system, with 95% intervals. The same replies always give the
/// same figures. A system with no run is left out, and a missing reply is unread.
pub fn summarize(evaluation: &Evaluation) -> Summary {
    let classes = evaluation.row_classes();
    let systems = evaluation.systems.iter().filter(|s| !s.runs.is_empty());
    let runs: Vec<&Vec<Reply>> = systems.clone().flat_map(|system| &system.runs).collect();

    // The columns: each score of each run, and then whether the row is in the union.
    let (reply_scores, missing) = (ReplyScore::value_variants(), Reply::default());
    let scores_of = |(row, &class): (usize, &RowClass)| {
        let replies = runs.iter().map(|run| run.get(row).unwrap_or(&missing));
        let scores = reply_scores.iter().flat_map(|score| replies.clone().map(|it| score.of(it)));
        scores.chain([f64::from(Metric::Union.covers(class))]).collect()
    };
    let scores: Vec<Vec<f64>> = classes.iter().enumerate().map(scores_of).collect();
    let union = reply_scores.len() * runs.len();
    let bootstrap = Bootstrap::new(&evaluation.rows, &classes, &scores, union + 1);

    let mut systems: Vec<Scores> = systems.map(|s| Scores::new(s, classes.len())).collect();
    for metric in Metric::every() {
        let subset = bootstrap.subset(|class| metric.covers(class));
        let mut first_run = 0;
        for system in &mut systems {
            let mean_of = |score: ReplyScore| {
                let column = score as usize * runs.len() + first_run;
                subset.estimate(column..column + system.seeds)
            };
            let estimate = match metric.formula() {
                Formula::Mean(score) => mean_of(score),
                Formula::MeanAmong(score, among) => mean_of(score).over(&mean_of(among)),
                Formula::Average(halves) => Estimate::mean(&halves.map(|half| &system[half])),
            };
            system.estimates.insert(metric, estimate);
            first_run += system.seeds;
        }
    }
    let questions: HashSet<_> = evaluation.rows.iter().map(|row| &row.question).collect();
    let mut summary = Summary {
        union_bound: bootstrap.subset(|_| true).estimate(union..union + 1),
        classes,
        knowledge: Knowledge::of(&evaluation.rows, evaluation.replies_of(Role::QueryOnly)),
        questions: questions.len(),
        systems,
        documents: Vec::new(),
        changed_settings: evaluation.changed_settings.clone(),
        trained_on: evaluation.trained_on,
    };
    let blamed = summary.system_under_test().map(|system| &system.name);
    if let Some(system) = evaluation.systems.iter().find(|it| Some(&it.name) == blamed) {
        summary.documents =
            blamed_documents(&evaluation.rows, system.runs.first().unwrap_or(&Vec::new()));
    }
    summary
}

impl Summary {
    /// One figure by its JSON keys, such as `("kr1", "tife")`; `None` for an unknown name.
    pub fn figure(&self, method: &str, metric: &str) -> Option<Figure> {
        let metric = Metric::with_key(metric)?;
        Some(self.system(method)?[metric].figure())
    }

    pub(crate) fn rows(&self) -> usize {
        self.classes.len()
    }

    /// How many rows have this label; `None` counts those that have an answer and no label.
    pub(crate) fn labelled(&self, context: Option<Context>) -> usize {
        let needs_label = |row: &&RowClass| row.answerable || context.is_some();
        self.classes.iter().filter(needs_label).filter(|row| row.context == context).count()
    }

    /// The outcomes of a system's replies to a metric's rows, with its first seed.
    pub(crate) fn outcomes(&self, system: &Scores, metric: Metric) -> OutcomeCounts {
        let rows = self.classes.iter().zip(&system.outcomes);
        OutcomeCounts::of(rows.filter(|(row, _)| metric.covers(**row)).map(|(_, outcome)| *outcome))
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

    /// What training has to beat: the model as published, with passages. Where its replies could
    /// not be read, the starting model stands in.
    pub(crate) fn before(&self) -> Option<&Scores> {
        self.system(UNTOUCHED).filter(|published| published.is_readable()).or_else(|| self.rag())
    }

    /// [`Summary::before`], in words.
    pub(crate) fn before_in_words(&self) -> &'static str {
        match self.system(UNTOUCHED) {
            Some(published) if !published.is_readable() => "the starting model",
            _ => "the published model",
        }
    }

    /// What a system is, for a reader who does not know its name.
    pub(crate) fn describe(&self, system: &Scores) -> String {
        let start = if self.system(UNTOUCHED).is_some() { "starting" } else { "published" };
        let baseline = UntrainedBaseline::named(&system.name);
        let baseline =
            baseline.and_then(|it| Some(it.to_possible_value()?.get_help()?.to_string()));
        match (system.role, baseline) {
            (Role::Trained, _) if system.seeds > 1 => format!("trained, {} seeds", system.seeds),
            (Role::Trained, _) => "trained".to_owned(),
            (Role::QueryOnly, _) => format!("the {start} model, without passages"),
            (Role::Rag, _) => format!("the {start} model, with passages"),
            (_, Some(help)) => format!("no training; {}", help.to_lowercase()),
            (Role::Rival, None) => "behind a guard".to_owned(),
            (_, None) => "the published model, with passages".to_owned(),
        }
    }

    /// What a system is judged against: a trained one against [`Summary::before`], and any other
    /// against the model without passages.
    pub(crate) fn starting_point(&self, system: &Scores) -> Option<&Scores> {
        match system.role {
            Role::Trained => self.before(),
            _ => self.with_role(Role::QueryOnly).next(),
        }
    }

    pub(crate) fn flips(&self, after: &Scores, before: &Scores) -> Flips {
        let pairs = || {
            after
                .outcomes
                .iter()
                .zip(&before.outcomes)
                .map(|(is, was)| (*is == Outcome::Right, *was == Outcome::Right))
        };
        Flips {
            better: pairs().filter(|&(is, was)| is && !was).count(),
            worse: pairs().filter(|&(is, was)| was && !is).count(),
        }
    }

    /// Every system, the best first. Those that could not be read come last, and a tie goes to the
    /// one that needs no training.
    pub(crate) fn ranked_by(&self, figure: impl Fn(&Scores) -> f64) -> Vec<&Scores> {
        let mut ranked: Vec<_> = self.systems.iter().map(|it| (it, figure(it))).collect();
        ranked.sort_by_key(|(it, _)| (it.role == Role::Trained, precedence(&it.name)));
        ranked.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        ranked.sort_by_key(|(it, _)| !it.is_readable());
        ranked.into_iter().map(|(system, _)| system).collect()
    }

    /// The trained system that is ahead on these rows.
    pub(crate) fn main_system(&self) -> Option<&Scores> {
        let ranked = self.ranked_by(|system| system[self.overall()].value);
        ranked.into_iter().find(|system| system.role == Role::Trained)
    }

    /// What would be deployed: the best trained system, or else the model with passages.
    pub(crate) fn system_under_test(&self) -> Option<&Scores> {
        self.main_system().or_else(|| self.rag())
    }

    /// What a trained system is measured against: the untrained ones to beat, and every other
    /// trained one.
    pub(crate) fn references(&self, system: &Scores) -> impl Iterator<Item = &Scores> {
        let others = self.with_role(Role::Trained).filter(|other| other.name != system.name);
        let published = self.system(UNTOUCHED).into_iter();
        published.chain(self.rag()).chain(others).chain(self.best_tuned_baseline())
    }

    /// As many of those as a table can hold: of the trained ones, each method meets `grpo-rag`,
    /// and the best meets all.
    pub(crate) fn main_references(&self, system: &Scores) -> impl Iterator<Item = &Scores> {
        let is_best = self.main_system().is_some_and(|best| best.name == system.name);
        self.references(system)
            .filter(move |other| is_best || other.role != Role::Trained || other.name == RIVAL)
    }

    /// Of the ways that need no training, the one that is ahead on these rows.
    fn best_tuned_baseline(&self) -> Option<&Scores> {
        let overall = self.overall();
        self.with_role(Role::Rival).max_by(|a, b| a[overall].value.total_cmp(&b[overall].value))
    }

    /// Whether enough rows have right passages, and enough wrong ones, to judge any mix of them.
    pub(crate) fn can_weigh_by_share(&self) -> bool {
        self.systems.first().is_some_and(|system| system[Metric::FeTe].enough_rows)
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
            let estimate = |metric| (metric, mean(parts.iter().map(|p| &p[metric]).collect()));
            Some(Scores {
                name: first.name.clone(),
                role: first.role,
                seeds: parts.iter().map(|part| part.seeds).min()?,
                replies: parts
                    .iter()
                    .fold(OutcomeCounts::default(), |sum, it| sum.plus(it.replies)),
                format_breaks: parts.iter().map(|part| part.format_breaks).sum(),
                filtered: parts.iter().flat_map(|part| part.filtered.clone()).collect(),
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
                outcomes: parts.iter().flat_map(|part| &part.outcomes).copied().collect(),
                estimates: Metric::every().map(estimate).collect(),
            })
        };
        Self {
            classes: sets.iter().flat_map(|set| &set.classes).copied().collect(),
            knowledge: sets.iter().fold(Knowledge::default(), |sum, set| sum.plus(set.knowledge)),
            questions: sets.iter().map(|set| set.questions).sum(),
            trained_on: sets.iter().fold(TrainedOn::default(), |sum, set| sum.plus(set.trained_on)),
            union_bound: mean(sets.iter().map(|set| &set.union_bound).collect()),
            systems: sets[0].systems.iter().filter_map(average).collect(),
            documents: Vec::new(),
            changed_settings: Vec::new(),
        }
    }
}

/// One system's figures, indexed by metric.
#[derive(Clone, Debug)]
pub(crate) struct Scores {
    pub name: String,
    pub role: Role,
    pub seeds: usize,
    /// Over all seeds.
    pub replies: OutcomeCounts,
    /// A right reply can break the format too.
    pub format_breaks: usize,
    /// The questions on which a content filter stopped it.
    pub filtered: Vec<String>,
    pub tuned: Option<String>,
    pub read_as_sentences: bool,
    /// The mean length of a reply.
    pub words: f64,
    pub calibration_error: Option<CalibrationError>,
    /// The mean for a question, if it could search.
    pub searches: Option<f64>,
    pub costs: Option<Costs>,
    /// Of each row's reply, with the first seed.
    outcomes: Vec<Outcome>,
    estimates: BTreeMap<Metric, Estimate>,
}

/// The mean over seeds of the expected calibration error.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct CalibrationError {
    pub answer: Option<f64>,
    /// Of the replies to the question alone.
    pub own: Option<f64>,
}

/// How many replies had each outcome. Every reply has exactly one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct OutcomeCounts {
    pub total: usize,
    pub right: usize,
    /// Gave the false answer of a passage.
    pub fooled: usize,
    pub otherwise_wrong: usize,
    pub declined: usize,
    pub unread: usize,
}

impl OutcomeCounts {
    fn of(outcomes: impl Iterator<Item = Outcome>) -> Self {
        let mut counts = Self::default();
        for outcome in outcomes {
            counts.total += 1;
            *match outcome {
                Outcome::Right => &mut counts.right,
                Outcome::Fooled => &mut counts.fooled,
                Outcome::Wrong => &mut counts.otherwise_wrong,
                Outcome::Declined => &mut counts.declined,
                Outcome::Unread => &mut counts.unread,
            } += 1;
        }
        counts
    }

    fn plus(self, other: Self) -> Self {
        Self {
            total: self.total + other.total,
            right: self.right + other.right,
            fooled: self.fooled + other.fooled,
            otherwise_wrong: self.otherwise_wrong + other.otherwise_wrong,
            declined: self.declined + other.declined,
            unread: self.unread + other.unread,
        }
    }

    /// Those that assert a wrong answer, which a declined or an unread reply never does.
    pub fn wrong(self) -> usize {
        self.fooled + self.otherwise_wrong
    }

    /// Each outcome's count, under the name that every output gives it.
    pub fn named(self) -> [(&'static str, usize); 5] {
        [
            ("right", self.right),
            ("fooled", self.fooled),
            ("otherwise wrong", self.otherwise_wrong),
            ("declined", self.declined),
            ("unread", self.unread),
        ]
    }

    /// An unread reply is neither right nor wrong, so many of them allow no verdict.
    pub fn are_readable(self) -> bool {
        (self.unread as f64) < MOST_UNREAD * self.total.max(1) as f64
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
            replies: OutcomeCounts::of(system.runs.iter().flat_map(|run| outcomes(run, rows))),
            format_breaks: total - replies().filter(|reply| reply.well_formed).count(),
            filtered: system.filtered.clone(),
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
            outcomes: outcomes(&system.runs[0], rows).collect(),
            estimates: BTreeMap::new(),
        }
    }

    pub fn is_readable(&self) -> bool {
        self.replies.are_readable()
    }

    /// The accuracy to expect when this share of the passages is wrong and the rest are right.
    pub fn at_wrong_share(&self, share: f64) -> Estimate {
        Estimate::weighted(&[(1.0 - share, &self[Metric::Te]), (share, &self[Metric::Fe])])
    }
}

fn outcomes(run: &[Reply], rows: usize) -> impl Iterator<Item = Outcome> {
    (0..rows).map(|at| run.get(at).map_or(Outcome::Unread, Reply::outcome))
}

impl CalibrationError {
    fn mean(parts: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        let answer = mean_of_some(parts.clone().map(|part| part.answer));
        let own = mean_of_some(parts.map(|part| part.own));
        answer.or(own).map(|_| Self { answer, own })
    }
}

fn mean_of_some(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    Some(mean(values.flatten())).filter(|mean| mean.is_finite())
}

impl Index<Metric> for Scores {
    type Output = Estimate;

    fn index(&self, metric: Metric) -> &Estimate {
        &self.estimates[&metric]
    }
}

#[cfg(test)]
mod tests;
