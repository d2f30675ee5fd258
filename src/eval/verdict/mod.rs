//! What the figures mean, in plain sentences.

mod caveats;
mod comparison;
mod costs;
mod headline;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub(crate) use self::caveats::caveats;
use self::comparison::Comparison;
pub(crate) use self::headline::Headline;
use super::{BreakEven, Metric, Outcome, Role, Scores, Summary, Yardstick};

const CONFLICTS: [Metric; 4] = [Metric::Tife, Metric::Fite, Metric::Sc, Metric::Update];

/// A headline, with the figures behind it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Verdict {
    pub outcome: Outcome,
    pub headline: String,
    pub details: Vec<String>,
    /// What training cost, against the published model.
    pub costs: Vec<String>,
    /// The trained methods, the best first. The verdict is about that one.
    pub ranking: Vec<String>,
}

impl Verdict {
    /// `wrong_share` is the share of wrong passages that the user expects.
    pub fn new(summary: &Summary, wrong_share: Option<f64>) -> Self {
        let yardstick = Yardstick::new(summary, wrong_share);
        let headline = Headline::new(&yardstick);
        let mut verdict = Self {
            outcome: headline.outcome,
            headline: headline.text(),
            details: Vec::new(),
            costs: Vec::new(),
            ranking: yardstick.ranked(Role::Trained).map(|it| it.name.clone()).collect(),
        };
        if let Some(subject) = yardstick.subject() {
            match summary.starting_point(subject) {
                Some(_) if headline.outcome == Outcome::Unreadable => {}
                Some(before) if subject.role == Role::Trained => {
                    verdict.explain_training(&yardstick, subject, before);
                }
                Some(alone) => verdict.explain_passages(&yardstick, subject, alone),
                None => {}
            }
            verdict.costs.extend(subject.costs.iter().flat_map(|costs| costs.sentences()));
        }
        verdict.details.extend(caveats(summary, wrong_share));
        verdict
    }

    fn explain_training(&mut self, yardstick: &Yardstick, trained: &Scores, before: &Scores) {
        let (summary, details) = (yardstick.summary, &mut self.details);
        let change = Comparison {
            system: trained,
            system_words: "after training",
            reference: before,
            reference_words: "before",
        };
        details.extend(change.by(yardstick));
        let flips = summary.flips(trained, before);
        details.push(format!(
            "Of {} answers, {} got better and {} got worse{}.",
            summary.rows(),
            flips.better,
            flips.worse,
            if trained.seeds > 1 { ", with the first seed" } else { "" }
        ));
        details.extend(CONFLICTS.into_iter().filter_map(|metric| change.on(metric)));
        if trained.replies.abstained > 0 {
            details.extend(change.on(Metric::WrongRate));
        }
        let break_even = BreakEven::between(trained, before);
        details.extend(break_even.map(|it| it.sentence(&trained.name, summary.before_in_words())));
        let next_best = yardstick.ranked(Role::Trained).skip(1).take(1);
        for other in next_best.chain(yardstick.ranked(Role::Rival).take(1)) {
            let against = Comparison {
                system: trained,
                system_words: &format!("by {}", trained.name),
                reference: other,
                reference_words: &format!("by {}", other.name),
            };
            details.extend(against.by(yardstick));
        }
        self.costs.extend(change.on(Metric::Te));
        self.costs.push(format!(
            "Length: replies to these questions have {:.1} words after training and {:.1} before.",
            trained.words, before.words
        ));
    }

    fn explain_passages(&mut self, yardstick: &Yardstick, rag: &Scores, alone: &Scores) {
        let change = Comparison {
            system: rag,
            system_words: "with passages",
            reference: alone,
            reference_words: "without",
        };
        self.details.extend(change.by(yardstick));
        self.details.extend(CONFLICTS.into_iter().filter_map(|metric| change.on(metric)));
        if let Some(best) = yardstick.ranked(Role::Rival).next() {
            let against = Comparison {
                system: best,
                system_words: &format!("by {}", best.name),
                reference: rag,
                reference_words: "as it is",
            };
            let label = "The best way without training";
            self.details.extend(against.sentence(label, |it| yardstick.of(it).clone()));
        }
    }
}
