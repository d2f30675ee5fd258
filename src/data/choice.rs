//! Takes one context from those that a record offers.

use std::collections::HashSet;

use rand::RngExt;
use rand::seq::SliceRandom;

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
