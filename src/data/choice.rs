//! Chooses a row's passages: one of the contexts that its record offers, and the best of those.

use std::collections::{BTreeSet, HashMap, HashSet};

use rand::RngExt;
use rand::seq::SliceRandom;

use super::mentions::{Spellings, texts, words};
use super::{Context, ContextChoice, Passage, ReadOptions, Row};
use crate::data::normal_form;
use crate::util::random::keyed;

/// A row, and the contexts that it could be given. An empty list is not on offer.
#[derive(Default)]
pub(super) struct Offer {
    pub row: Row,
    pub correct: Vec<Passage>,
    pub wrong: Vec<Passage>,
    pub mixed: Vec<Passage>,
    pub irrelevant: Vec<Passage>,
    /// Something about this row that the user should hear.
    pub remark: Option<&'static str>,
    /// Why a well-formed record gives no row.
    pub lack: Option<&'static str>,
}

impl Offer {
    pub fn none(reason: &'static str) -> Self {
        Self { lack: Some(reason), ..Self::default() }
    }

    /// A row that comes with its own passages, or with none.
    pub fn fixed(row: Row) -> Self {
        Self { row, ..Self::default() }
    }

    /// A row with a correct and a wrong context, unless the "wrong" answer is true as well.
    pub fn pair(mut row: Row, correct: Vec<Passage>, mut wrong: Vec<Passage>) -> Self {
        let key = |answer: &String| normal_form::never_empty(normal_form::strict, answer);
        let truths: HashSet<_> = row.answers.iter().map(key).collect();
        let is_true = |answer: &String| truths.contains(&key(answer));
        let mut remark = None;
        if row.wrong_answers.first().is_some_and(is_true) {
            remark = Some("the false answer is a spelling of the true one, so no context is wrong");
            wrong.clear();
            row.wrong_answers.clear();
        }
        row.wrong_answers.retain(|answer| !is_true(answer));
        Self { correct, wrong, remark, ..Self::fixed(row) }
    }
}

/// Chooses for the offers of one file, in order.
pub(super) struct Chooser {
    choice: ContextChoice,
    seed: u64,
    pairs_seen: u64,
}

impl Chooser {
    pub fn new(options: &ReadOptions) -> Self {
        Self { choice: options.context, seed: options.seed, pairs_seen: 0 }
    }

    /// The row with its context, or why it cannot have the one asked for.
    pub fn choose(&mut self, offer: Offer) -> Result<Row, &'static str> {
        if let Some(reason) = offer.lack {
            return Err(reason);
        }
        let has_both = !offer.correct.is_empty() && !offer.wrong.is_empty();
        let index = self.pairs_seen;
        self.pairs_seen += u64::from(has_both);
        let context = match self.choice {
            ContextChoice::Correct => Context::Correct,
            ContextChoice::Wrong => Context::Wrong,
            ContextChoice::Mixed => Context::Mixed,
            ContextChoice::Irrelevant => Context::Irrelevant,
            ContextChoice::Half if has_both => self.draw(index),
            ContextChoice::Half if !offer.correct.is_empty() => Context::Correct,
            ContextChoice::Half if !offer.wrong.is_empty() => Context::Wrong,
            ContextChoice::Half => return Ok(offer.row),
        };
        let mut row = offer.row;
        if row.context == Some(context) {
            return Ok(row);
        }
        let (passages, lack) = match context {
            Context::Correct => (offer.correct, "it has no context known to be correct"),
            Context::Wrong => (offer.wrong, "it has no context known to be wrong"),
            Context::Irrelevant => (offer.irrelevant, "it has no context known to be irrelevant"),
            Context::Update => (Vec::new(), "it is no update"),
            Context::Mixed => {
                let mut passages = offer.mixed;
                if has_both {
                    passages = [offer.correct, offer.wrong].concat();
                    passages.shuffle(&mut keyed("mixed order", &[self.seed, index]));
                }
                (passages, "it has no context known to be mixed")
            }
        };
        if passages.is_empty() {
            return Err(lack);
        }
        if matches!(context, Context::Correct | Context::Irrelevant) {
            row.wrong_answers.clear();
        }
        row.passages = passages;
        row.context = Some(context);
        Ok(row)
    }

    /// One coin for every two rows, so that the file, and any first part of it, is at 1:1.
    fn draw(&self, index: u64) -> Context {
        let first_is_wrong: bool = keyed("context draw", &[self.seed, index / 2]).random();
        if first_is_wrong == index.is_multiple_of(2) { Context::Wrong } else { Context::Correct }
    }
}

const K1: f64 = 1.2;
const B: f64 = 0.75;

/// Keeps the `count` passages that best match the question, best first. The label goes unless
/// they still hold the answers that it promises.
pub(super) fn keep_best(row: &mut Row, count: usize) {
    if row.passages.len() <= count {
        return;
    }
    let scores = bm25(&row.question, &row.passages);
    let mut ranked: Vec<_> = scores.into_iter().zip(row.passages.drain(..)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    row.passages = ranked.into_iter().take(count).map(|(_, passage)| passage).collect();
    let holds = |answers| Spellings::new(answers).are_in_passages(&row.passages);
    row.context = row.context.filter(|context| match context {
        Context::Correct | Context::Update => holds(&row.answers),
        Context::Wrong => holds(&row.wrong_answers),
        Context::Mixed => holds(&row.answers) && holds(&row.wrong_answers),
        Context::Irrelevant => true,
    });
}

/// Lucene's BM25, with these passages as the whole collection.
fn bm25(question: &str, passages: &[Passage]) -> Vec<f64> {
    let terms: BTreeSet<_> = words(question).collect();
    let mut lengths = vec![0.0; passages.len()];
    let mut postings = HashMap::<String, HashMap<usize, f64>>::new();
    for (index, passage) in passages.iter().enumerate() {
        for word in texts(std::slice::from_ref(passage)).flat_map(|text| words(text)) {
            lengths[index] += 1.0;
            if terms.contains(&word) {
                *postings.entry(word).or_default().entry(index).or_default() += 1.0;
            }
        }
    }
    let total = passages.len() as f64;
    let mean_length = lengths.iter().sum::<f64>() / total;
    let mut scores = vec![0.0; passages.len()];
    for counts in terms.iter().filter_map(|term| postings.get(term)) {
        let holding = counts.len() as f64;
        let rarity = ((total - holding + 0.5) / (holding + 0.5)).ln_1p();
        for (&index, count) in counts {
            scores[index] +=
                rarity * count / (count + K1 * (1.0 - B + B * lengths[index] / mean_length));
        }
    }
    scores
}
