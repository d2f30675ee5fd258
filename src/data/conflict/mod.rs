//! Makes wrong, self-conflicting and irrelevant contexts from rows with correct passages.

mod donors;
pub(crate) mod forms;
mod kind;
pub(crate) mod swap;
pub(crate) mod twins;

use std::path::Path;

use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use self::donors::{Donors, FalseAnswer};
pub(crate) use self::kind::{MONTHS, is_asking};
use super::checks::{is_statement, is_yes_or_no};
use super::left_out::no_rows;
use super::mentions::{Spellings, texts, topic_words};
use super::sentences::sentences;
use super::terms::folded_terms;
use super::{Context, Dataset, LeftOut, Passage, Row};
use crate::Result;
use crate::util::random::keyed;

/// How many other rows are looked at for one row, which keeps the work linear.
const TRIES: usize = 256;

/// Up to [`TRIES`] of the items, in random order.
fn some_of<'a, T>(items: &'a [T], random: &mut impl Rng) -> std::vec::IntoIter<&'a T> {
    // A draw without repeats walks the whole list, and from a long one repeats are rare anyway.
    let drawn: Vec<_> = if items.len() <= 4 * TRIES {
        items.sample(random, TRIES).collect()
    } else {
        (0..TRIES).filter_map(|_| items.choose(random)).collect()
    };
    drawn.into_iter()
}

/// The share of rows to give each context. The rest keep their correct one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shares {
    pub wrong: f64,
    pub mixed: f64,
    pub irrelevant: f64,
}

impl Shares {
    fn need_swaps(self) -> bool {
        self.wrong + self.mixed > 0.0
    }

    /// A context for each of `count` rows, in these shares to the nearest row.
    fn contexts(self, count: usize, random: &mut impl Rng) -> Vec<Context> {
        let mut contexts = Vec::new();
        let mut share_so_far = 0.0;
        for (context, share) in [
            (Context::Wrong, self.wrong),
            (Context::Mixed, self.mixed),
            (Context::Irrelevant, self.irrelevant),
        ] {
            share_so_far += share;
            contexts.resize((share_so_far * count as f64).round() as usize, context);
        }
        contexts.resize(count, Context::Correct);
        contexts.shuffle(random);
        contexts
    }
}

/// What a row needs for any of the contexts that it may be given.
struct Plan<'a> {
    index: usize,
    wrong: Option<FalseAnswer<'a>>,
    foreign: Option<&'a [Passage]>,
}

/// The rows of `data` with their new contexts, in order. A row that could not be given each of
/// the contexts asked for is left out, so that nothing but the passages tells the contexts apart.
pub(crate) fn make(path: &Path, data: &Dataset, shares: Shares, seed: u64) -> Result<Dataset> {
    let random = &mut keyed("conflict", &[seed]);
    let mut faults: Vec<_> = data.rows.iter().map(|row| unusable(row, shares)).collect();
    let origins: Vec<_> = (0..faults.len()).filter(|&at| faults[at].is_none()).collect();
    let rows: Vec<_> = origins.iter().map(|&at| data.rows[at].clone()).collect();
    let donors = Donors::new(&rows);

    let mut plans = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let wrong = shares.need_swaps().then(|| FalseAnswer::choose(index, &donors, random));
        let foreign = (shares.irrelevant > 0.0).then(|| foreign_passages(row, &rows, random));
        match (wrong.transpose(), foreign.transpose()) {
            (Ok(wrong), Ok(foreign)) => plans.push(Plan { index, wrong, foreign }),
            (Err(reason), _) | (_, Err(reason)) => faults[origins[index]] = Some(reason),
        }
    }

    let contexts = shares.contexts(plans.len(), random);
    let mut matches = Vec::new();
    for (plan, context) in plans.iter_mut().zip(&contexts) {
        if let (Context::Wrong | Context::Mixed, Some(FalseAnswer::Borrowed(found))) =
            (context, &mut plan.wrong)
        {
            matches.push((plan.index, found));
        }
    }
    donors.deal(matches, random);

    let mut made = Dataset::default();
    for (plan, context) in plans.into_iter().zip(contexts) {
        let mut row = Row { context: Some(context), ..rows[plan.index].clone() };
        // A false answer that was written for the row stays, for training to make a twin with.
        if row.written_by.is_none() {
            row.wrong_answers.clear();
        }
        match (context, plan.wrong, plan.foreign) {
            (Context::Wrong | Context::Mixed, Some(wrong), _) => {
                give_wrong_answer(&mut row, wrong.text(&rows), random);
            }
            (Context::Irrelevant, _, Some(passages)) => row.passages = passages.to_vec(),
            _ => {}
        }
        made.rows.push(row);
    }
    let unused = data.places.iter().zip(faults);
    let unused: Vec<_> = unused.filter_map(|(&at, why)| Some(LeftOut::new(at, why?))).collect();
    made.left_out = [data.left_out.clone(), unused].concat();
    made.notes = made.left_out_notes();
    if made.rows.is_empty() {
        return Err(no_rows(path, &made.left_out));
    }
    Ok(made)
}

fn unusable(row: &Row, shares: Shares) -> Option<&'static str> {
    let truth = Spellings::new(&row.answers);
    Some(if row.answers.is_empty() {
        "it has no answer"
    } else if shares.need_swaps() && is_whole_statement(row) {
        "its answer is a whole sentence, in which `kr1 data questions` can find the key phrase"
    } else if row.passages.is_empty() {
        "it has no passages (--column passages=NAME names their column)"
    } else if row.context.is_some_and(|context| context != Context::Correct) {
        "its context is not a correct one (from a file that offers both, take --context correct)"
    } else if is_yes_or_no(row) {
        "its answer is yes or no, which no passage spells out"
    } else if !truth.are_in_passages(&row.passages) {
        "its passages do not hold the answer"
    } else if row.context.is_none() && is_there_by_chance(row, &truth) {
        "its answer is a number that stands in its passages by chance"
    } else if shares.need_swaps() && (truth.are_in(&row.question) || offers_a_choice(row)) {
        "its question holds the answer"
    } else {
        return None;
    })
}

/// Whether the answer is a small number, and no passage that holds it shares a word with the question.
fn is_there_by_chance(row: &Row, truth: &Spellings) -> bool {
    if row.answer().parse::<u8>().is_err()
        || !folded_terms(&row.question).iter().any(|it| is_asking(it))
    {
        return false;
    }
    let asked = topic_words(&row.question);
    let answers = |passage: &Passage| {
        let shown = texts(std::slice::from_ref(passage));
        let words: Vec<String> = shown.flat_map(|text| topic_words(text)).collect();
        // "It is 5." leaves its subject to the question.
        truth.are_in(&passage.text)
            && (words.len() <= 2 || words.iter().any(|it| asked.contains(it)))
    };
    !asked.is_empty() && !row.passages.iter().any(answers)
}

/// Another row's sentence in its place would speak of another subject, and contradict nothing.
fn is_whole_statement(row: &Row) -> bool {
    let answer = row.answer();
    let is_sentence_of = |text: &String| {
        let opening = folded_terms(sentences(answer).first().unwrap_or(&""));
        opening.len() >= 3 && sentences(text).iter().any(|it| folded_terms(it) == opening)
    };
    is_statement(answer) && (row.passages.is_empty() || texts(&row.passages).any(is_sentence_of))
}

/// "Who is older, Ada or Bram?" may shorten the answer that it offers.
fn offers_a_choice(row: &Row) -> bool {
    let last_word = row.answer().rsplit(' ').take(1).map(str::to_owned);
    row.question.contains(" or ")
        && Spellings::new(&last_word.collect::<Vec<_>>()).are_in(&row.question)
}

/// Another row's passages, which name neither this row's answer nor its subject.
fn foreign_passages<'a>(
    row: &Row,
    rows: &'a [Row],
    random: &mut impl Rng,
) -> std::result::Result<&'a [Passage], &'static str> {
    let giveaways = Spellings::new(&[&row.answers, row.subject.as_slice()].concat());
    let is_foreign = |other: &&Row| {
        other.question != row.question && !giveaways.show_through_passages(&other.passages)
    };
    let other = some_of(rows, random).find(is_foreign);
    other
        .map(|other| other.passages.as_slice())
        .ok_or("no other row's passages are irrelevant to it")
}

fn give_wrong_answer(row: &mut Row, wrong: &str, random: &mut impl Rng) {
    let mut passages =
        swap::swapped(row, wrong).expect("a false answer is chosen for its clean swap");
    if row.context == Some(Context::Mixed) {
        let mut originals = row.passages.iter();
        passages.retain(|passage| originals.next() != Some(passage));
        passages.append(&mut row.passages);
        passages.shuffle(random);
    }
    row.passages = passages;
    row.wrong_answers = vec![wrong.to_owned()];
}
