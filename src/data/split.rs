//! Splits rows into training and test parts that share no fact.
//!
//! A row's side comes from a hash of its fact, so it is the same in any file, and rows that are
//! added later never move a training row into the test part.

use std::collections::{HashMap, HashSet};

use rand::RngExt;

use super::conflict::swap::with_truth_restored;
use super::mentions::{Spellings, comparable, topic_words};
use super::sentences::is_stop;
use super::wording::{counted_rows, excerpt};
use super::{Context, Row, is_yes_or_no};
use crate::util::random::keyed;
use crate::{Error, Result};

/// A shorter text is a label or a bare answer, which many rows may have by chance.
const SHORTEST_PASSAGE_BYTES: usize = 16;
/// Passages with a clause this long in common are versions of one text, or overlap.
const SHORTEST_CLAUSE_BYTES: usize = 40;
/// A clause in more passages than this is boilerplate.
const MOST_VERSIONS: usize = 8;
/// How many of a row's answers, and of its question's names or words, tell its fact.
const MOST_PARTS: usize = 16;

/// What a training row and a test row may not share.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum SplitBy {
    /// Not a fact, a subject or a passage that answers.
    Subject,
    /// Only a fact: one question, in whatever words.
    Question,
}

/// Something that ties together the rows that have it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Tie {
    Subject(String),
    /// An answer and what it is asked of, in either order.
    Fact([String; 2]),
    Question(String),
    Passage(String),
}

/// The training and the test rows, each in the given order. Neither part is empty.
pub(crate) fn split(
    rows: Vec<Row>,
    by: SplitBy,
    test_share: f64,
    seed: u64,
) -> Result<(Vec<Row>, Vec<Row>)> {
    let mut ties: Vec<Vec<Tie>> = rows.iter().map(fact_ties).collect();
    if by == SplitBy::Subject {
        for ((ties, row), passages) in ties.iter_mut().zip(&rows).zip(passage_ties(&rows)) {
            ties.splice(0..0, row.subject.as_deref().map(comparable).map(Tie::Subject));
            ties.extend(passages);
        }
    }
    let draws = draws(&ties, seed);
    let least = draws.iter().copied().fold(f64::INFINITY, f64::min);
    let most = draws.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if least >= most {
        let ties = match by {
            SplitBy::Subject => {
                "a subject, a passage or a question; --by question heeds only the last"
            }
            SplitBy::Question => "a question",
        };
        return Err(Error::Input(format!(
            "cannot split: all the rows are tied together by {ties}"
        )));
    }
    let (mut train, mut test) = (Vec::new(), Vec::new());
    for (row, draw) in rows.into_iter().zip(draws) {
        // In a small file, every draw may fall on one side of the share.
        let is_test = (draw < test_share || draw == least) && draw < most;
        if is_test { &mut test } else { &mut train }.push(row);
    }
    Ok((train, test))
}

/// For each test row, whether a training row asks the same fact, in whatever words.
pub(crate) fn shares_fact(train: &[Row], test: &[Row]) -> Vec<bool> {
    let trained: HashSet<Tie> = train.iter().flat_map(fact_ties).collect();
    test.iter().map(|row| fact_ties(row).iter().any(|tie| trained.contains(tie))).collect()
}

/// Says so when test rows share a question or a subject with training rows.
pub(crate) fn overlap_warning(train: &[Row], test: &[Row]) -> Option<String> {
    let shared = |what: &str, part: fn(&Row) -> Option<&str>| {
        let seen: HashSet<_> = train.iter().filter_map(part).map(comparable).collect();
        let mut repeated = test.iter().filter_map(part).filter(|t| seen.contains(&comparable(t)));
        let example = excerpt(repeated.next()?);
        let count = counted_rows(1 + repeated.count());
        Some(format!("a {what} with {count} (such as \"{example}\")"))
    };
    let questions = shared("question", |row| Some(&row.question));
    let subjects = shared("subject", |row| row.subject.as_deref());
    let facts = questions.or_else(|| {
        let count = shares_fact(train, test).into_iter().filter(|&is_shared| is_shared).count();
        (count > 0).then(|| format!("a fact, in other words, with {}", counted_rows(count)))
    });
    let overlaps: Vec<_> = facts.into_iter().chain(subjects).collect();
    (!overlaps.is_empty()).then(|| {
        format!(
            "the training file shares {} of the test file, so results may flatter; \
             `kr1 data split --by subject` keeps them apart",
            overlaps.join(" and "),
        )
    })
}

/// For each row a number from 0 to 1, the same for rows that are tied, directly or through others.
/// The low ones are tested. A row that joins two groups gives both the higher number.
fn draws(ties: &[Vec<Tie>], seed: u64) -> Vec<f64> {
    let mut parents: Vec<usize> = (0..ties.len()).collect();
    let mut draws: Vec<Option<f64>> = vec![None; ties.len()];
    let mut first_with = HashMap::new();
    for (index, own) in ties.iter().enumerate() {
        for tie in own {
            let first = *first_with.entry(tie).or_insert(index);
            let (a, b) = (root(&mut parents, first), root(&mut parents, index));
            let higher = draws[a].into_iter().chain(draws[b]).reduce(f64::max);
            (parents[a.max(b)], draws[a.min(b)]) = (a.min(b), higher);
        }
        draws[root(&mut parents, index)].get_or_insert_with(|| {
            let key = match &own[0] {
                Tie::Fact(parts) => &parts.join("\n"),
                Tie::Subject(text) | Tie::Question(text) | Tie::Passage(text) => text,
            };
            let key: Vec<u64> = [seed].into_iter().chain(key.bytes().map(u64::from)).collect();
            keyed("split", &key).random()
        });
    }
    (0..ties.len()).filter_map(|index| draws[root(&mut parents, index)]).collect()
}

fn root(parents: &mut [usize], mut index: usize) -> usize {
    while parents[index] != index {
        parents[index] = parents[parents[index]];
        index = parents[index];
    }
    index
}

/// Two questions ask one fact if they have the same answer and name the same thing. A question
/// that names nothing is known by its other words.
fn fact_ties(row: &Row) -> Vec<Tie> {
    let mut about =
        row.subject.as_deref().map_or_else(|| names(&row.question), |it| vec![comparable(it)]);
    if about.is_empty() {
        about = topic_words(&row.question);
    }
    let answers = row.answers.iter().take(if is_yes_or_no(row) { 0 } else { MOST_PARTS });
    let mut ties = Vec::new();
    for answer in answers.map(|answer| comparable(answer)) {
        for thing in about.iter().rev().take(MOST_PARTS) {
            let mut pair = [answer.clone(), thing.clone()];
            pair.sort();
            ties.push(Tie::Fact(pair));
        }
    }
    ties.push(Tie::Question(comparable(&row.question)));
    ties
}

/// A question's runs of capitalised words and numbers. Its first word has a capital anyway, so
/// that is a name only before "'s" or "is".
fn names(question: &str) -> Vec<String> {
    let words: Vec<&str> = question.split_whitespace().collect();
    let opens_with_name = words.first().is_some_and(|first| {
        let is_subject =
            first.ends_with("'s") || first.ends_with("’s") || words.get(1) == Some(&"is");
        is_subject && !topic_words(first).is_empty()
    });
    let is_plain = |word: &&str| {
        let first = word.chars().find(|c| c.is_alphanumeric());
        *word == "I" || !first.is_some_and(|c| c.is_uppercase() || c.is_numeric())
    };
    let runs = words.get(usize::from(!opens_with_name)..).unwrap_or_default().split(is_plain);
    let name = |run: &[&str]| comparable(&run.join(" ")).trim_end_matches(" s").to_owned();
    runs.filter(|run| !run.is_empty()).map(name).collect()
}

/// For each row, its passages and their telling clauses. A swap cannot always be undone, but it
/// leaves most clauses as they were.
fn passage_ties(rows: &[Row]) -> Vec<Vec<Tie>> {
    let passages: Vec<_> = rows.iter().map(answering_passages).collect();
    let mut versions = HashMap::<&str, HashSet<&str>>::new();
    for text in passages.iter().flatten().map(String::as_str).collect::<HashSet<_>>() {
        for clause in clauses(text) {
            versions.entry(clause).or_default().insert(text);
        }
    }
    let ties_of = |texts: &Vec<String>| {
        let clauses = texts.iter().flat_map(|text| clauses(text));
        let telling = clauses.filter(|it| (2..=MOST_VERSIONS).contains(&versions[it].len()));
        let whole = texts.iter().map(|text| comparable(text));
        whole.chain(telling.map(str::to_owned)).map(Tie::Passage).collect()
    };
    passages.iter().map(ties_of).collect()
}

/// The passages that answer a row, as they were before any false answer was swapped in. Those
/// that were merely retrieved beside them would chain most rows together.
fn answering_passages(row: &Row) -> Vec<String> {
    let truth = Spellings::new(&row.answers);
    let restored = row.has_wrong_passage().then(|| with_truth_restored(row)).flatten();
    let is_only_one = row.passages.len() == 1 && row.context != Some(Context::Irrelevant);
    let texts = restored.as_ref().unwrap_or(&row.passages).iter().map(|passage| &passage.text);
    let texts = texts.filter(|text| text.len() >= SHORTEST_PASSAGE_BYTES);
    texts.filter(|text| is_only_one || truth.are_in(text)).cloned().collect()
}

fn clauses(text: &str) -> impl Iterator<Item = &str> {
    let clauses = text.split(|c| is_stop(c) || ",;，；".contains(c)).map(str::trim);
    clauses.filter(|clause| clause.len() >= SHORTEST_CLAUSE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Passage;

    fn row(question: &str, answer: &str, subject: Option<&str>) -> Row {
        Row { subject: subject.map(str::to_owned), ..Row::new(question, vec![answer.to_owned()]) }
    }

    #[test]
    fn a_fact_is_shared_in_whatever_words() {
        let train = [
            row("What is the capital of Peru?", "Lima", None),
            row("How long do refunds take?", "14 days", None),
            row("What sport does Ada Quill play?", "golf", None),
            row("Who created C?", "Dennis Ritchie", None),
            row("Is Peru large?", "yes", None),
        ];
        for (question, answer, is_shared) in [
            ("Which city is Peru's capital?", "Lima", true),
            ("Peru's capital?", "Lima", true),
            ("Lima is the capital of which country?", "Peru", true),
            ("When will I get my refund?", "14 days", true),
            ("How long does delivery last?", "14 days", false),
            ("What is the currency of Peru?", "sol", false),
            ("What sport does Ada Oake play?", "golf", false),
            ("Who created C++?", "Bjarne Stroustrup", false),
            ("Is Peru warm?", "yes", false),
        ] {
            assert_eq!(
                shares_fact(&train, &[row(question, answer, None)]),
                [is_shared],
                "{question}"
            );
        }
    }

    #[test]
    fn added_rows_never_move_a_training_row_into_the_test() {
        // Late rows share a passage with an early one, and their subject with another.
        let made = |n: usize| Row {
            passages: vec![Passage::new(format!("The record of hall {}.", n % 170))],
            ..row(&format!("Who keeps hall {n}?"), "Ada", Some(&format!("s{}", n % 150)))
        };
        let parts =
            |count| split((0..count).map(made).collect(), SplitBy::Subject, 0.2, 0).unwrap();
        let (train, test) = parts(100);
        assert!((10..=30).contains(&test.len()), "{}", test.len());
        assert_eq!(parts(150).1[..test.len()], test);
        for count in [160, 175, 200] {
            assert!(parts(count).1.iter().all(|row| !train.contains(row)), "{count}");
        }
        let reversed = split((0..100).rev().map(made).collect(), SplitBy::Subject, 0.2, 0).unwrap();
        assert!(reversed.1.iter().rev().eq(&test));
    }

    #[test]
    fn overlap_counts_questions_and_subjects() {
        let train = [row("Who built it?", "a", Some("Tower"))];
        let test = [
            row("who built it", "a", None),
            row("How tall?", "b", Some("tower")),
            row("How old?", "c", Some("Bridge")),
        ];
        let warning = overlap_warning(&train, &test).unwrap();
        assert!(warning.contains("a question with 1 row (such as \"who built it\")"), "{warning}");
        assert!(warning.contains("a subject with 1 row (such as \"tower\")"), "{warning}");
        assert_eq!(overlap_warning(&train, &test[2..]), None);
    }
}
