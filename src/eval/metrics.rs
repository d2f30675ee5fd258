//! From replies to figures.

mod average;
mod scores;

use clap::ValueEnum;

pub(crate) use self::scores::Scores;
use super::blame::{Blame, blamed_documents};
use super::bootstrap::Bootstrap;
use super::knowledge::Knowledge;
use super::{Estimate, Evaluation, Figure, Kind, Metric, Role};
use crate::config::method::{UNTOUCHED, UntrainedBaseline};
use crate::data::Context;
use crate::grade::Reply;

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
    kinds: Vec<Kind>,
    /// The share of rows that the starting model gets right with or without passages.
    pub(crate) union_bound: Estimate,
    pub(crate) systems: Vec<Scores>,
    /// The documents behind the wrong answers of the main system, or else of RAG prompting.
    pub(crate) documents: Vec<Blame>,
    pub(crate) changed_settings: Vec<String>,
}

/// The answers that one system gets right and another wrong, with their first seeds.
pub(crate) struct Flips {
    pub better: usize,
    pub worse: usize,
}

/// Computes every metric of every system, with 95% intervals. The same replies always give the
/// same figures. A system with no run is left out, and a missing reply breaks the format.
pub fn summarize(evaluation: &Evaluation) -> Summary {
    let kinds = Kind::of_rows(evaluation);
    let systems = evaluation.systems.iter().filter(|s| !s.runs.is_empty());
    let runs: Vec<&Vec<Reply>> = systems.clone().flat_map(|system| &system.runs).collect();

    // The columns: each run's exact match, then each run's F1, then whether each answered, then
    // the union.
    let scores_of = |(row, &kind): (usize, &Kind)| {
        let replies = runs.iter().map(|run| run.get(row));
        let exact = replies.clone().map(|r| r.map_or(0.0, |r| r.correct.into()));
        let answered =
            replies.clone().map(|reply| f64::from(!reply.is_some_and(|it| it.abstained)));
        let f1 = replies.map(|reply| reply.map_or(0.0, |reply| reply.f1));
        let union = f64::from(Metric::Union.covers(kind));
        exact.chain(f1).chain(answered).chain([union]).collect()
    };
    let scores: Vec<Vec<f64>> = kinds.iter().enumerate().map(scores_of).collect();
    let union = 3 * runs.len();
    let bootstrap = Bootstrap::new(&evaluation.rows, &kinds, &scores, union + 1);

    let mut systems: Vec<Scores> = systems.map(|s| Scores::new(s, kinds.len())).collect();
    for metric in Metric::every() {
        let subset = bootstrap.subset(|kind| metric.covers(kind));
        let mut column = match metric {
            Metric::F1 => runs.len(),
            Metric::Coverage => 2 * runs.len(),
            _ => 0,
        };
        for system in &mut systems {
            let estimate = match (metric, metric.halves()) {
                (_, Some(halves)) => Estimate::mean(&halves.map(|half| &system[half])),
                (Metric::Precision, _) => system[Metric::Em].over(&system[Metric::Coverage]),
                (Metric::WrongRate, _) => Estimate {
                    n: system[Metric::Em].n,
                    ..Estimate::weighted(&[
                        (1.0, &system[Metric::Coverage]),
                        (-1.0, &system[Metric::Em]),
                    ])
                },
                _ => subset.estimate(column..column + system.seeds),
            };
            system.estimates.insert(metric, estimate);
            column += system.seeds;
        }
    }
    let union_bound = bootstrap.subset(|_| true).estimate(union..union + 1);
    let mut summary = Summary {
        union_bound,
        kinds,
        systems,
        documents: Vec::new(),
        changed_settings: evaluation.changed_settings.clone(),
    };
    let blamed = summary.blamed_system().map(|system| &system.name);
    if let Some(system) = evaluation.systems.iter().find(|it| Some(&it.name) == blamed) {
        summary.documents =
            blamed_documents(&evaluation.rows, system.runs.first().unwrap_or(&Vec::new()));
    }
    summary
}

impl Summary {
    /// One figure by its JSON keys, such as `("kr1", "tife")`; `None` for an unknown name.
    pub fn figure(&self, method: &str, metric: &str) -> Option<Figure> {
        let metric = Metric::every().find(|m| m.key() == metric)?;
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

    /// What the starting model knows without passages.
    pub(crate) fn knowledge(&self) -> Knowledge {
        let unread = self.with_role(Role::QueryOnly).next().map_or(0, |alone| alone.replies.unread);
        Knowledge { known: self.known(), unread, rows: self.rows() }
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
        let pairs = || after.right.iter().zip(&before.right);
        Flips {
            better: pairs().filter(|&(&is, &was)| is && !was).count(),
            worse: pairs().filter(|&(&is, &was)| was && !is).count(),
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

    pub(crate) fn blamed_system(&self) -> Option<&Scores> {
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
}

#[cfg(test)]
mod tests;
