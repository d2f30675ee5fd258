//! The one figure by which systems are ranked and a verdict is given.

use super::{Estimate, Metric, Role, Scores, Summary};

pub(crate) struct Yardstick<'a> {
    pub summary: &'a Summary,
    /// The user's share of wrong passages, where the rows allow weighing by it.
    wrong_share: Option<f64>,
    /// In the order of the summary's systems.
    figures: Vec<Estimate>,
    /// Every system, the best first.
    pub ranking: Vec<&'a Scores>,
}

impl<'a> Yardstick<'a> {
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
