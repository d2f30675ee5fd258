//! Chooses, for each row, another row whose true answer becomes its wrong one.

use std::collections::{BTreeMap, HashMap};

use rand::Rng;
use rand::seq::SliceRandom;

use super::kind::{Kind, Who, kinds};
use super::swap::{is_false_answer, own_false_answer, swapped};
use super::{TRIES, some_of};
use crate::data::Row;
use crate::data::mentions::{Spellings, comparable};
use crate::util::random::keyed;

/// A question with more answers than this, such as "Who wrote it?", is not one question.
const MAX_SHARED_ANSWERS: usize = 32;

/// A row's stand-in answer.
#[derive(Clone, Copy)]
pub(super) struct Match {
    /// The kind that the two rows share, as an index.
    pool: usize,
    donor: usize,
}

/// Where a row's false answer comes from.
#[derive(Clone, Copy)]
pub(super) enum FalseAnswer<'a> {
    Own(&'a str),
    Borrowed(Match),
}

impl<'a> FalseAnswer<'a> {
    /// One that a model wrote for this very question comes first. Any other of the row's own comes
    /// last, since borrowed ones are as common as true ones and give nothing away.
    pub fn choose(
        index: usize,
        donors: &Donors<'a>,
        random: &mut impl Rng,
    ) -> Result<Self, &'static str> {
        let row = &donors.rows[index];
        let own = || own_false_answer(row).map(|answer| Self::Own(answer));
        if row.written_by.is_some()
            && let Some(own) = own()
        {
            return Ok(own);
        }
        donors.draw(index, random).map(Self::Borrowed).or_else(|reason| own().ok_or(reason))
    }

    pub fn text(self, rows: &'a [Row]) -> &'a str {
        match self {
            Self::Own(answer) => answer,
            Self::Borrowed(found) => rows[found.donor].answer(),
        }
    }
}

/// The rows of one kind.
struct Pool {
    kind: Kind,
    rows: Vec<usize>,
    has_several_answers: bool,
}

/// The rows of a file, gathered by the kind of their answer.
pub(super) struct Donors<'a> {
    rows: &'a [Row],
    pools: Vec<Pool>,
    /// For each row, its pools, the narrowest first.
    pools_of: Vec<Vec<usize>>,
    whos: Vec<Option<Who>>,
    /// For each row, every answer that the file gives to its question.
    truths: Vec<usize>,
    truth_sets: Vec<Spellings>,
}

impl<'a> Donors<'a> {
    pub fn new(rows: &'a [Row]) -> Self {
        let mut pool_of_kind = HashMap::<Kind, usize>::new();
        let mut set_of_question = HashMap::new();
        let (mut pools, mut sets) = (Vec::<Pool>::new(), Vec::<Vec<String>>::new());
        let (mut pools_of, mut truths) = (Vec::new(), Vec::new());
        for ((index, row), kinds) in rows.iter().enumerate().zip(kinds(rows)) {
            let join = |kind: Kind| {
                let at = *pool_of_kind.entry(kind.clone()).or_insert(pools.len());
                if at == pools.len() {
                    pools.push(Pool { kind, rows: Vec::new(), has_several_answers: false });
                }
                let pool = &mut pools[at];
                pool.rows.push(index);
                pool.has_several_answers |= rows[pool.rows[0]].answer() != row.answer();
                at
            };
            pools_of.push(kinds.into_iter().map(join).collect());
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
            whos: rows.iter().map(Who::of).collect(),
            truths,
            truth_sets: sets.iter().map(|answers| Spellings::new(answers)).collect(),
        }
    }

    /// A donor from the narrowest kind that has one, each answer as likely as it is common.
    fn draw(&self, row: usize, random: &mut impl Rng) -> Result<Match, &'static str> {
        let mut reason = "no other row has an answer of the same kind";
        for &at in &self.pools_of[row] {
            let pool = &self.pools[at];
            if pool.rows.len() > TRIES && !pool.has_several_answers {
                continue;
            }
            // This last resort draws apart, so that it never changes what a seed gives other rows.
            let drawn = match pool.kind.is_by_answer_alone() {
                true => some_of(&pool.rows, &mut keyed("donor", &[row as u64])),
                false => some_of(&pool.rows, random),
            };
            // Where a few swaps leave the truth showing, the passage is at fault.
            for &donor in drawn.filter(|&&donor| self.differ(row, donor)).take(3) {
                if self.swaps_cleanly(row, donor) {
                    return Ok(Match { pool: at, donor });
                }
                reason = "the true answer would still show, inside a longer word or by a clue";
            }
        }
        Err(reason)
    }

    /// Deals the true answers of these rows back to them in another order, so that each answer is
    /// wrong as often as it is true. A row that cannot be dealt one keeps the donor that it drew.
    pub fn deal(&self, matches: Vec<(usize, &mut Match)>, random: &mut impl Rng) {
        let mut hands = BTreeMap::<usize, Vec<(usize, &mut Match)>>::new();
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

    /// Whether the donor's answer could answer this row's question, and is false and news to it.
    fn differ(&self, row: usize, donor: usize) -> bool {
        if let (Some(ours), Some(theirs)) = (&self.whos[row], &self.whos[donor])
            && !theirs.can_stand_in_for(ours)
        {
            return false;
        }
        let (truth, theirs) = (&self.truth_sets[self.truths[row]], &self.rows[donor].answers);
        let row = &self.rows[row];
        if theirs.is_empty() || theirs[0] == row.answer() || truth.show_through(&theirs[0]) {
            return false;
        }
        let is_alias = |answer: &String| answer.eq_ignore_ascii_case(row.answer());
        !theirs.iter().any(is_alias) && is_false_answer(row, &theirs[0])
    }

    fn swaps_cleanly(&self, row: usize, donor: usize) -> bool {
        swapped(&self.rows[row], self.rows[donor].answer()).is_some()
    }
}

/// Adds an empty list, and gives its index.
fn open<T>(lists: &mut Vec<Vec<T>>) -> usize {
    lists.push(Vec::new());
    lists.len() - 1
}
