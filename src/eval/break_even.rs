//! The share of wrong passages at which a trained model and the published one change places.

use serde::Serialize;

use super::bootstrap::interval;
use super::{Metric, Outcome, Scores, share_in_words, whole_percents};
use crate::util::stats::percent;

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
    pub clearly_wins: Option<Stretch>,
    pub clearly_loses: Option<Stretch>,
}

/// Shares of wrong passages in whole percents, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Stretch {
    from: f64,
    to: f64,
}

impl Stretch {
    /// The longest one with this outcome.
    fn with(wanted: Outcome, by_share: &[(f64, Outcome)]) -> Option<Self> {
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
        let (low, high) = interval(resampled.map(|(&right, &wrong)| share(right, wrong)));
        let gain_at = |share| trained.at_wrong_share(share).minus(&rag.at_wrong_share(share));
        let by_share: Vec<_> = whole_percents().map(|it| (it, gain_at(it).outcome())).collect();
        Some(Self {
            wins,
            share: share(right.value, wrong.value),
            low,
            high,
            clearly_wins: Stretch::with(Outcome::Better, &by_share),
            clearly_loses: Stretch::with(Outcome::Worse, &by_share),
        })
    }

    /// The share at which the two are level, unless they never cross or differ only by noise.
    pub fn crossing(&self) -> Option<f64> {
        let differ = self.clearly_wins.or(self.clearly_loses).is_some();
        (differ && matches!(self.wins, Wins::Above | Wins::Below)).then_some(self.share)
    }

    pub fn sentence(&self, name: &str, other: &str) -> String {
        let at = |stretch: Stretch| format!("at {} of wrong passages", stretch.words());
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
