//! Chooses, for each row, another row whose true answer becomes its wrong one.

use std::collections::{BTreeMap, HashMap};

use rand::Rng;
use rand::seq::SliceRandom;

use super::kind::{Kind, kinds};
use super::some_of;
use super::swap::swapped;
use crate::data::Row;
use crate::data::mentions::{Spellings, comparable};

/// A question with more answers than this, such as "Who wrote it?", is not one question.
const MAX_SHARED_ANSWERS: usize = 32;

/// A row's stand-in answer.
#[derive(Clone, Copy)]
pub(super) struct Match {
    /// The kind that the two rows share, as an index.
    pool: usize,
    pub donor: usize,
}

/// The rows of a file, gathered by the kind of their answer.
pub(super) struct Donors<'a> {
    rows: &'a [Row],
    pools: Vec<Vec<usize>>,
    /// For each row, its pools, the narrowest first.
    pools_of: Vec<Vec<usize>>,
    /// For each row, every answer that the file gives to its question.
    truths: Vec<usize>,
    truth_sets: Vec<Spellings>,
}

impl<'a> Donors<'a> {
    pub fn new(rows: &'a [Row]) -> Self {
        let mut pool_of_kind = HashMap::<Kind, usize>::new();
        let mut set_of_question = HashMap::new();
        let (mut pools, mut sets) = (Vec::<Vec<usize>>::new(), Vec::<Vec<String>>::new());
        let (mut pools_of, mut truths) = (Vec::new(), Vec::new());
        for (index, row) in rows.iter().enumerate() {
            let join = |kind| {
                let pool = *pool_of_kind.entry(kind).or_insert_with(|| open(&mut pools));
                pools[pool].push(index);
                pool
            };
            pools_of.push(kinds(row).into_iter().map(join).collect());
            let question = comparable(&row.question);
            let set = set_of_question.entry(question).or_insert_with(|| open(&mut sets));
            if sets[*set].len() > MAX_SHARED_ANSWERS {
                *set = open(&mut sets);
            }
            let known = &mut sets[*set];
            known.extend_from_slice(&row.answers);
            known.sort();
            known.dedup();
            truths.push(*set);
        }
        Self {
            rows,
            pools,
            pools_of,
            truths,
            truth_sets: sets.iter().map(|answers| Spellings::new(answers)).collect(),
        }
    }

    /// A donor from the narrowest kind that has one, each answer as likely as it is common.
    pub fn draw(&self, row: usize, random: &mut impl Rng) -> Result<Match, &'static str> {
        let mut reason = "no other row has an answer of the same kind";
        for &pool in &self.pools_of[row] {
            let drawn = some_of(&self.pools[pool], random);
            // Where a few swaps leave the truth showing, the passage is at fault.
            for &donor in drawn.filter(|&&donor| self.differ(row, donor)).take(3) {
                if self.swaps_cleanly(row, donor) {
                    return Ok(Match { pool, donor });
                }
                reason = "the true answer would still show, inside a longer word";
            }
        }
        Err(reason)
    }

    /// Deals the true answers of these rows back to them in another order, so that each answer is
    /// wrong as often as it is true. A row that cannot be dealt one keeps the donor that it drew.
    pub fn deal(&self, matches: &mut [(usize, Match)], random: &mut impl Rng) {
        let mut hands = BTreeMap::<usize, Vec<&mut (usize, Match)>>::new();
        for entry in matches {
            hands.entry(entry.1.pool).or_default().push(entry);
        }
        let fits = |row, donor| self.differ(row, donor) && self.swaps_cleanly(row, donor);
        for mut hand in hands.into_values() {
            let rows: Vec<_> = hand.iter().map(|entry| entry.0).collect();
            let mut deck = rows.clone();
            deck.shuffle(random);
            let seats: Vec<_> = (0..rows.len()).collect();
            for &seat in &seats {
                if !fits(rows[seat], deck[seat]) {
                    let mut others = some_of(&seats, random);
                    let trade = others.find(|&&other| {
                        self.differ(rows[other], deck[seat]) && fits(rows[seat], deck[other])
                    });
                    deck.swap(seat, *trade.unwrap_or(&seat));
                }
            }
            for (entry, donor) in hand.iter_mut().zip(deck) {
                if fits(entry.0, donor) {
                    entry.1.donor = donor;
                }
            }
        }
    }

    /// Whether the donor's answer is false for this row, and news to its question.
    fn differ(&self, row: usize, donor: usize) -> bool {
        let (truth, theirs) = (&self.truth_sets[self.truths[row]], &self.rows[donor].answers);
        let row = &self.rows[row];
        if theirs[0] == row.answers[0] || truth.show_through(&theirs[0]) {
            return false;
        }
        let wrong = Spellings::new(&theirs[..1]);
        let is_alias = |answer: &String| answer.eq_ignore_ascii_case(&row.answers[0]);
        !theirs.iter().any(is_alias)
            && !row.answers.iter().chain([&row.question]).any(|text| wrong.are_in(text))
    }

    fn swaps_cleanly(&self, row: usize, donor: usize) -> bool {
        swapped(&self.rows[row], &self.rows[donor].answers[0]).is_some()
    }
}

/// Adds an empty list, and gives its index.
fn open<T>(lists: &mut Vec<Vec<T>>) -> usize {
    lists.push(Vec::new());
    lists.len() - 1
}
