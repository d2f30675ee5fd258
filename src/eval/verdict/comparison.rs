//! One figure of two systems, in a sentence.

use crate::eval::{Estimate, Metric, Outcome, Scores, Yardstick};
use crate::util::stats::{percent, signed_points};

/// Two systems, each with the words that follow its figure.
#[derive(Clone, Copy)]
pub(super) struct Comparison<'a> {
    pub system: &'a Scores,
    pub system_words: &'a str,
    pub reference: &'a Scores,
    pub reference_words: &'a str,
}

impl Comparison<'_> {
    /// `None` when the metric has no rows.
    pub fn on(&self, metric: Metric) -> Option<String> {
        let label = match metric {
            Metric::Tife => "Where the model knew the answer and the passage is wrong",
            Metric::Fite => "Where it did not know and the passage is right",
            Metric::Te => "Where the passage is right",
            Metric::Sc => "Where the passages disagree",
            Metric::Update => "Where a trusted passage brings an update",
            Metric::WrongRate => "Wrong answers",
            _ => "Right answers overall",
        };
        self.sentence(label, |system| system[metric].clone())
    }

    pub fn by(&self, yardstick: &Yardstick) -> Option<String> {
        self.sentence(&format!("Right answers {}", yardstick.place()), |system| {
            yardstick.of(system).clone()
        })
    }

    pub fn sentence(&self, label: &str, figure: impl Fn(&Scores) -> Estimate) -> Option<String> {
        let (ours, theirs) = (figure(self.system), figure(self.reference));
        if ours.is_empty() {
            return None;
        }
        let gain = ours.minus(&theirs);
        let (low, high) = gain.interval();
        let [value, low, high] = [gain.value, low, high].map(signed_points);
        let judged = match gain.outcome() {
            Outcome::Better | Outcome::Worse => {
                format!("{value} points, 95% interval {low} to {high}")
            }
            Outcome::WithinNoise => format!("{value} points, within noise"),
            Outcome::TooFewRows | Outcome::Unreadable => {
                "too few rows or subjects for a verdict".to_owned()
            }
        };
        Some(format!(
            "{label}: {} {}, {} {} ({judged}).",
            percent(ours.value),
            self.system_words,
            percent(theirs.value),
            self.reference_words
        ))
    }
}
