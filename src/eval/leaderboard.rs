//! Which system is ahead at a share of wrong passages, and at which share two change places.

use serde::Serialize;

use super::bootstrap::{Estimate, Significance, interval};
use super::evaluation::Role;
use super::metrics::Metric;
use super::summary::{Scores, Summary};
use crate::util::stats::percent;

/// The systems in the order of the one figure that a verdict is given on.
pub(crate) struct Leaderboard<'a> {
    pub summary: &'a Summary,
    /// The user's share of wrong passages, where the rows allow weighing by it.
    pub(super) wrong_share: Option<f64>,
    /// In the order of the summary's systems.
    figures: Vec<Estimate>,
    /// Every system, the best first.
    pub ranking: Vec<&'a Scores>,
}

impl<'a> Leaderboard<'a> {
    pub fn new(summary: &'a Summary, wrong_share: Option<f64>) -> Self {
        let wrong_share = wrong_share.filter(|_| summary.can_weigh_by_share());
        let figure = |system: &Scores| match wrong_share {
            Some(share) => system.at_wrong_share(share),
            None => system[summary.overall()].clone(),
        };
        let figures = summary.systems.iter().map(figure).collect();
        let unranked = Self { summary, wrong_share, figures, ranking: Vec::new() };
        Self { ranking: summary.ranked_by(|system| unranked.of(system).value), ..unranked }
    }

    pub fn of(&self, system: &Scores) -> &Estimate {
        let at = self.summary.systems.iter().position(|it| it.name == system.name);
        &self.figures[at.expect("the system is one of the summary's")]
    }

    pub fn lead(&self, system: &Scores, reference: &Scores) -> Estimate {
        self.of(system).minus(self.of(reference))
    }

    /// The best first.
    pub fn ranked(&self, role: Role) -> impl Iterator<Item = &'a Scores> {
        self.ranking.iter().copied().filter(move |system| system.role == role)
    }

    /// What a verdict is about: the best trained system, or else the model with passages.
    pub fn subject(&self) -> Option<&'a Scores> {
        self.ranked(Role::Trained).next().or_else(|| self.summary.before())
    }

    /// The user's share of wrong passages, or else the rows' own to a whole percent.
    pub fn share(&self) -> Option<f64> {
        let summary = self.summary;
        let own = summary.size(Metric::Fe) as f64 / summary.size(Metric::Cq) as f64;
        let has_own = summary.overall() == Metric::Cq;
        self.wrong_share.or(has_own.then_some((100.0 * own).round() / 100.0))
    }

    /// Where the figure holds. Few deployments are as bad as a conflict set, so it says how bad.
    pub fn place(&self) -> String {
        match self.share() {
            Some(share) => format!("when {} of passages are wrong", share_in_words(share)),
            None => "on these questions".to_owned(),
        }
    }
}

/// As the user would write it: 5% or 0.25%.
pub(crate) fn share_in_words(share: f64) -> String {
    format!("{}%", (10_000.0 * share).round() / 100.0)
}

/// From 0 to 1, a percent apart.
pub(crate) fn whole_percents() -> impl Iterator<Item = f64> {
    (0..=100).map(|percent| f64::from(percent) / 100.0)
}

/// At which shares of wrong passages the trained model is ahead as measured, noise and all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Wins {
    Always,
    Never,
    Above,
    Below,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct BreakEven {
    pub wins: Wins,
    /// Where the two cross: 0 when the trained model always wins, 1 when it never does.
    pub share: f64,
    pub low: f64,
    pub high: f64,
    /// Where its gain is beyond noise. Words for people claim no more than these two.
    pub clearly_wins: Option<ShareRange>,
    pub clearly_loses: Option<ShareRange>,
}

/// Shares of wrong passages in whole percents, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct ShareRange {
    from: f64,
    to: f64,
}

impl ShareRange {
    /// The longest one with this outcome.
    fn with(wanted: Significance, by_share: &[(f64, Significance)]) -> Option<Self> {
        let stretches = by_share.chunk_by(|a, b| a.1 == b.1).filter(|it| it[0].1 == wanted);
        let longest = stretches.max_by_key(|it| it.len())?;
        Some(Self { from: longest.first()?.0, to: longest.last()?.0 })
    }

    pub fn words(self) -> String {
        let (from, to) = (share_in_words(self.from), share_in_words(self.to));
        match (self.from == 0.0, self.to == 1.0) {
            (true, true) => "any share".to_owned(),
            _ if from == to => from,
            (true, false) => format!("{to} or less"),
            (false, true) => format!("{from} or more"),
            (false, false) => format!("{from} to {to}"),
        }
    }
}

impl BreakEven {
    /// `None` when the rows with right or with wrong passages are too few for a verdict.
    pub fn between(trained: &Scores, rag: &Scores) -> Option<Self> {
        let [right, wrong] = [Metric::Te, Metric::Fe].map(|on| trained[on].minus(&rag[on]));
        if !(right.enough_rows && wrong.enough_rows) {
            return None;
        }
        let wins = match (right.value, wrong.value) {
            (right, wrong) if right <= 0.0 && wrong <= 0.0 => Wins::Never,
            (right, wrong) if right >= 0.0 && wrong >= 0.0 => Wins::Always,
            (right, _) if right < 0.0 => Wins::Above,
            _ => Wins::Below,
        };
        let share = |right: f64, wrong: f64| match wins {
            Wins::Below => 1.0 - share_to_win(wrong, right),
            _ => share_to_win(right, wrong),
        };
        let resampled = right.resampled.iter().zip(&wrong.resampled);
        let (mut low, mut high) = interval(resampled.map(|(&right, &wrong)| share(right, wrong)));
        if low == high {
            // Every row changed alike, so only the gains' own intervals say how far it could move.
            let (right, wrong) = (right.interval(), wrong.interval());
            let ends = [share(right.0, wrong.0), share(right.1, wrong.1)];
            (low, high) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
        }
        let gain_at = |share| trained.at_wrong_share(share).minus(&rag.at_wrong_share(share));
        let by_share: Vec<_> = whole_percents().map(|it| (it, gain_at(it).outcome())).collect();
        Some(Self {
            wins,
            share: share(right.value, wrong.value),
            low,
            high,
            clearly_wins: ShareRange::with(Significance::Better, &by_share),
            clearly_loses: ShareRange::with(Significance::Worse, &by_share),
        })
    }

    /// The share at which the two are level, unless they never cross or differ only by noise.
    pub fn crossing(&self) -> Option<f64> {
        let differ = self.clearly_wins.or(self.clearly_loses).is_some();
        (differ && matches!(self.wins, Wins::Above | Wins::Below)).then_some(self.share)
    }

    pub fn sentence(&self, name: &str, other: &str) -> String {
        let at = |stretch: ShareRange| format!("at {} of wrong passages", stretch.words());
        let mut text = match (self.clearly_wins, self.clearly_loses) {
            (Some(wins), Some(loses)) => format!(
                "{name} clearly beats {other} {}, and clearly trails it at {}.",
                at(wins),
                loses.words()
            ),
            (Some(wins), None) => format!("{name} clearly beats {other} {}.", at(wins)),
            (None, Some(loses)) => format!("{name} clearly trails {other} {}.", at(loses)),
            (None, None) => {
                format!("{name} is within noise of {other} at any share of wrong passages.")
            }
        };
        if let Some(share) = self.crossing() {
            let (share, low, high) = (percent(share), percent(self.low), percent(self.high));
            text += &format!(" They break even at {share} (95% interval {low} to {high}).");
        }
        text
    }
}

/// A gain runs straight from `start` at share 0 to `end` at share 1. Above which share is it
/// never a loss?
fn share_to_win(start: f64, end: f64) -> f64 {
    if start >= 0.0 && end >= 0.0 && start + end > 0.0 {
        0.0
    } else if end <= 0.0 {
        1.0
    } else {
        start / (start - end)
    }
}
