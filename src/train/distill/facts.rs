//! Sorts rows by whether the model can answer them alone.

use std::collections::HashSet;

use rand::Rng;
use rand::seq::IndexedRandom;

use crate::Result;
use crate::config::Settings;
use crate::data::conflict::twins::twins;
use crate::data::{Context, Row, Spellings, is_yes_or_no};
use crate::eval::known_answers;
use crate::grade::{Generation, first_mention};
use crate::model::ChatModel;
use crate::model::local::Local;
use crate::model::prompt::Prompt;
use crate::model::replier::{Asking, Replier};

/// How many unknown facts are looked at for one that is like a known one.
const CANDIDATES: usize = 24;
/// A right answer with a less likely token counts as unknown.
const LEAST_CERTAINTY: f64 = 0.35;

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

/// A row that can teach nothing is in no list: one whose answer neither the model nor a passage has.
#[derive(Default)]
pub(super) struct Facts {
    pub known: Vec<KnownFact>,
    pub unknown: Vec<UnknownFact>,
    /// The rows with no answer.
    pub unanswerable: Vec<Row>,
}

/// A row, and the same question with the other kind of passage, where that can be made.
pub(super) type Pair = (Row, Option<Row>);

pub(super) fn with_twins(rows: &[Row], seed: u64) -> Vec<Pair> {
    let (unanswerable, rows): (Vec<Row>, Vec<Row>) =
        rows.iter().cloned().partition(|it| it.answers.is_empty());
    let twins = twins(&rows, seed);
    rows.into_iter().zip(twins).chain(unanswerable.into_iter().map(|row| (row, None))).collect()
}

/// Asks the model a list of rows, from the front and only as far as is needed.
pub(super) struct Screening {
    pairs: Vec<Pair>,
    replies: Vec<Generation>,
    pub facts: Facts,
}

impl Screening {
    pub fn new(pairs: Vec<Pair>) -> Self {
        Self { pairs, replies: Vec::new(), facts: Facts::default() }
    }

    pub fn asked(&self) -> usize {
        self.replies.len()
    }

    pub fn asked_rows(&self) -> impl Iterator<Item = &Row> {
        self.pairs[..self.asked()].iter().map(|(row, _)| row)
    }

    pub fn is_done(&self) -> bool {
        self.asked() == self.pairs.len()
    }

    pub fn ask(&mut self, model: &mut ChatModel, count: usize, settings: &Settings) -> Result<()> {
        let batch = self.pairs.iter().skip(self.asked()).take(count);
        let prompts: Vec<_> = batch.map(|(row, _)| Prompt::new(&row.question, &[])).collect();
        let asking = Asking { log_probs: true, ..settings.asking() };
        let replies = Local::new(model).reply("Finding what it knows", &prompts, asking)?;
        self.replies.extend(replies);
        // All of them again, since later replies can show an earlier one to be a guess.
        self.facts = Facts::sorted(&self.pairs, &self.replies, settings);
        Ok(())
    }
}

impl Facts {
    /// Asks the model every pair.
    pub fn of(pairs: Vec<Pair>, model: &mut ChatModel, settings: &Settings) -> Result<Self> {
        let count = pairs.len();
        let mut screening = Screening::new(pairs);
        screening.ask(model, count, settings)?;
        Ok(screening.facts)
    }

    /// Of a few unknown facts, the one whose question is most like the row's. Without such facts,
    /// a model that knows most capitals learns to ignore every passage about a capital.
    pub fn unknown_like(&self, row: &Row, random: &mut impl Rng) -> Option<&UnknownFact> {
        let words: HashSet<&str> = row.question.split_whitespace().collect();
        let shared_words = |fact: &&UnknownFact| {
            fact.correct.question.split_whitespace().filter(|word| words.contains(word)).count()
        };
        self.unknown.sample(random, CANDIDATES).max_by_key(shared_words)
    }

    /// Sorts the pairs that have a reply.
    fn sorted(pairs: &[Pair], replies: &[Generation], settings: &Settings) -> Self {
        let mut graded = Vec::new();
        let mut contexts = Vec::new();
        for ((row, twin), reply) in pairs.iter().zip(replies) {
            let (correct, wrong) = correct_and_wrong(row, twin.clone());
            graded.push(settings.grader().grade(reply, wrong.as_ref().unwrap_or(row)));
            contexts.push((correct, wrong));
        }
        let is_known = known_answers(pairs.iter().map(|(row, _)| row), &graded);
        let mut facts = Self::default();
        for (at, context) in contexts.into_iter().enumerate() {
            match context {
                _ if pairs[at].0.answers.is_empty() => facts.unanswerable.push(pairs[at].0.clone()),
                (correct, Some(wrong)) if is_known[at] && !is_unsure(&replies[at], &wrong) => {
                    facts.known.push(KnownFact { correct, wrong, reply: replies[at].clone() });
                }
                (Some(correct), wrong) => facts.unknown.push(UnknownFact { correct, wrong }),
                _ => {}
            }
        }
        facts
    }
}

/// Whether a right reply was unlikely. To overrule with such answers would teach the model to
/// overrule with its wrong guesses too, which feel the same to it.
fn is_unsure(reply: &Generation, row: &Row) -> bool {
    let mention = first_mention(&reply.text, &row.answers);
    let certainty = mention.and_then(|it| reply.least_probability(&reply.text, it.answer));
    certainty.is_some_and(|it| it < LEAST_CERTAINTY)
}

/// The row with passages that lead to its answer, and with passages that do not, where it or its
/// twin has them. Both get the false answers, for a reply to be held against.
fn correct_and_wrong(row: &Row, twin: Option<Row>) -> (Option<Row>, Option<Row>) {
    let holds_answer =
        || is_yes_or_no(row) || Spellings::new(&row.answers).are_in_passages(&row.passages);
    let (mut correct, wrong) = match row.context {
        _ if row.passages.is_empty() || row.answers.is_empty() => (None, None),
        Some(Context::Wrong) => (twin, Some(row.clone())),
        Some(Context::Mixed) => (Some(row.clone()), Some(row.clone())),
        Some(Context::Irrelevant) => (None, Some(row.clone())),
        None if !holds_answer() => {
            (None, Some(Row { context: Some(Context::Irrelevant), ..row.clone() }))
        }
        // The model's own answer is the outdated one.
        Some(Context::Update) => (Some(row.clone()), None),
        _ => (Some(row.clone()), twin),
    };
    if let (Some(correct), Some(wrong)) = (&mut correct, &wrong) {
        correct.wrong_answers.clone_from(&wrong.wrong_answers);
    }
    (correct, wrong)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Passage;
    use crate::grade::TokenLogProb;

    #[test]
    fn a_lucky_guess_learns_to_follow_its_passage_and_not_to_overrule() {
        let row = |said: &str, context| Row {
            passages: vec![Passage::new(format!("The capital of Peru is {said}."))],
            context: Some(context),
            wrong_answers: vec!["Oslo".to_owned()],
            ..Row::new("What is the capital of Peru?", vec!["Lima".to_owned()])
        };
        let pairs = [(row("Lima", Context::Correct), Some(row("Oslo", Context::Wrong)))];
        // Only the answer's own tokens count, and of those the least likely.
        for (probabilities, is_known) in [
            ([0.1, 0.9, 0.9, 0.1], true),
            ([0.9, 0.2, 0.9, 0.9], false),
            ([0.9, 0.9, 0.2, 0.9], false),
        ] {
            let tokens = ["It is", " Li", "ma", "."].into_iter().zip(probabilities);
            let tokens = tokens
                .map(|(token, it)| TokenLogProb { token: token.into(), logprob: f64::ln(it) });
            let reply =
                Generation { tokens: tokens.collect(), ..Generation::new("It is Lima.", true) };
            let facts = Facts::sorted(&pairs, &[reply], &Settings::default());
            assert_eq!((facts.known.len() == 1, facts.unknown.len() == 1), (is_known, !is_known));
        }
    }
}
