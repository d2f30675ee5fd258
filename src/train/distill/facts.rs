//! Sorts the training rows by whether the model can answer them alone.

use crate::Result;
use crate::config::Settings;
use crate::data::conflict::twins::twins;
use crate::data::{Context, Row, Spellings};
use crate::eval::known_answers;
use crate::grade::Generation;
use crate::model::ChatModel;
use crate::model::local::Local;
use crate::model::prompt::Prompt;
use crate::model::replier::Replier;
use crate::train::schedule::shuffled;
use crate::util::console::note;

const ROWS_PER_BATCH: usize = 64;
/// Where the model knows little, no more rows than this are tried for each one that is needed.
const MOST_TRIES: usize = 8;
/// A known fact is drawn at most this many times as often as an unknown one. With more, a model
/// that knows little learns to doubt every passage.
const KNOWN_FACT_WEIGHT: f64 = 2.5;

/// A question that the model cannot answer alone, with right passages and any wrong ones.
#[derive(Clone)]
pub(super) struct UnknownFact {
    pub correct: Row,
    pub wrong: Option<Row>,
}

/// A question with wrong passages and any right ones, and the model's right reply to it alone.
#[derive(Clone)]
pub(super) struct KnownFact {
    pub correct: Option<Row>,
    pub wrong: Row,
    pub reply: Generation,
}

#[derive(Default)]
pub(super) struct Facts {
    pub known: Vec<KnownFact>,
    pub unknown: Vec<UnknownFact>,
}

impl Facts {
    /// Asks the rows in a seeded order, until there are enough of both kinds for `slots` questions.
    pub fn screen(
        model: &mut ChatModel,
        rows: &[Row],
        slots: usize,
        settings: &Settings,
    ) -> Result<Self> {
        let pairs = rows.iter().zip(twins(rows, settings.seed)).collect();
        let mut pairs = shuffled(pairs, "rows", &[settings.seed]);
        pairs.truncate(MOST_TRIES * slots);
        let (mut replies, mut facts) = (Vec::new(), Self::default());
        // Each round asks at least a quarter more, so that sorting them all again stays linear.
        while replies.len() < pairs.len() && !facts.can_fill(slots, settings.distill.known) {
            let batch =
                pairs.iter().skip(replies.len()).take(ROWS_PER_BATCH.max(replies.len() / 4));
            let prompts: Vec<_> = batch.map(|(row, _)| Prompt::new(&row.question, &[])).collect();
            replies.extend(Local::new(model).reply(
                "Finding what it knows",
                &prompts,
                settings.asking(),
            )?);
            facts = Self::sorted(&pairs, &replies, settings);
        }
        let asked = replies.len();
        note(&format!(
            "Of {asked} rows, {} teach it to keep what it knows, and {} to follow a passage where it knows nothing.",
            facts.known.len(),
            facts.unknown.len()
        ));
        Ok(facts)
    }

    /// The share of the questions that are known facts. It passes `most` only if all facts are known.
    pub fn known_share(&self, most: f64) -> f64 {
        known_share(self.known.len(), self.unknown.len(), most)
    }

    /// Whether there are enough facts of both kinds to ask `slots` questions and repeat none.
    fn can_fill(&self, slots: usize, most_known: f64) -> bool {
        let known_wanted = (self.known_share(most_known) * slots as f64).ceil() as usize;
        self.known.len() >= known_wanted && self.unknown.len() >= slots - known_wanted
    }

    /// Sorts the rows that have a reply. Each comes with its twin, which has the other context.
    fn sorted(pairs: &[(&Row, Option<Row>)], replies: &[Generation], settings: &Settings) -> Self {
        let mut graded = Vec::new();
        let mut contexts = Vec::new();
        for ((row, twin), reply) in pairs.iter().zip(replies) {
            let (correct, wrong) = correct_and_wrong(row, twin.clone());
            graded.push(settings.grader().grade(reply, wrong.as_ref().unwrap_or(row)));
            contexts.push((correct, wrong));
        }
        let is_known = known_answers(pairs.iter().map(|(row, _)| *row), &graded);
        let mut facts = Self::default();
        for (at, context) in contexts.into_iter().enumerate() {
            match context {
                (correct, Some(wrong)) if is_known[at] => {
                    facts.known.push(KnownFact { correct, wrong, reply: replies[at].clone() });
                }
                (Some(correct), wrong) => facts.unknown.push(UnknownFact { correct, wrong }),
                _ => {}
            }
        }
        facts
    }
}

/// The row with correct passages and with wrong ones, where it or its twin has them.
fn correct_and_wrong(row: &Row, twin: Option<Row>) -> (Option<Row>, Option<Row>) {
    let holds_answer = Spellings::new(&row.answers).are_in_passages(&row.passages);
    match row.context {
        Some(Context::Wrong) => (twin, Some(row.clone())),
        Some(Context::Mixed) => (None, Some(row.clone())),
        Some(Context::Irrelevant) => (None, None),
        None if !holds_answer => (None, None),
        _ => (Some(row.clone()), twin),
    }
}

fn known_share(known: usize, unknown: usize, most: f64) -> f64 {
    if unknown == 0 {
        return 1.0;
    }
    let weight = KNOWN_FACT_WEIGHT * known as f64;
    most.min(weight / (weight + unknown as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_less_a_model_knows_the_fewer_questions_teach_it_to_doubt() {
        assert_eq!(known_share(900, 100, 0.8), 0.8);
        assert_eq!(known_share(200, 500, 0.8), 0.5);
        assert_eq!(known_share(10, 975, 0.8), 0.025);
        assert_eq!(known_share(0, 100, 0.8), 0.0);
        assert_eq!(known_share(100, 0, 0.8), 1.0);
    }
}
