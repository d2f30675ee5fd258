//! Splits rows into training and test parts that share nothing.

use std::collections::{HashMap, HashSet};

use rand::seq::SliceRandom;

use super::conflict::swap::with_truth_restored;
use super::mentions::{Spellings, comparable};
use super::sentences::is_stop;
use super::{Context, Row};
use crate::util::random::keyed;
use crate::{Error, Result};

/// A shorter text is a label or a bare answer, which many rows may have by chance.
const SHORTEST_PASSAGE_BYTES: usize = 16;
/// Passages with a clause this long in common are versions of one text, or overlap.
const SHORTEST_CLAUSE_BYTES: usize = 40;
/// A clause in more passages than this is boilerplate.
const MOST_VERSIONS: usize = 8;

/// What a training row and a test row may not share.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum SplitBy {
    /// Not a subject, a passage or a question.
    Subject,
    /// Only a question.
    Question,
    /// Not a subject or a question. Stored runs drew their validation rows so, and must draw the
    /// same ones when they resume.
    #[value(skip)]
    SubjectWithoutPassages,
}

/// What keeps two rows together. Each level adds to those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Ties {
    Question,
    Subject,
    PassageWithAnswer,
    AnyPassage,
}

/// The training and the test rows, each in the given order. Neither part is empty.
pub(crate) fn split(
    rows: Vec<Row>,
    by: SplitBy,
    test_share: f64,
    seed: u64,
) -> Result<(Vec<Row>, Vec<Row>)> {
    let wanted =
        ((rows.len() as f64 * test_share).round() as usize).min(rows.len().saturating_sub(1));
    let draw = |ties| test_rows(groups(&rows, ties), wanted, seed);
    let drawn = match by {
        SplitBy::Question => draw(Ties::Question),
        SplitBy::SubjectWithoutPassages => draw(Ties::Subject),
        SplitBy::Subject => match draw(Ties::AnyPassage) {
            Some(drawn) if 2 * drawn.len() >= wanted => Some(drawn),
            // Retrieved passages that answer nothing can chain most of the rows together.
            _ => draw(Ties::PassageWithAnswer),
        },
    };
    let drawn = drawn.ok_or_else(|| {
        let ties = match by {
            SplitBy::Subject => {
                "a subject, a passage or a question; --by question heeds only the last"
            }
            _ => "a subject or a question",
        };
        Error::Input(format!("cannot split: all the rows are tied together by {ties}"))
    })?;
    let (mut train, mut test) = (Vec::new(), Vec::new());
    for (index, row) in rows.into_iter().enumerate() {
        if drawn.contains(&index) { &mut test } else { &mut train }.push(row);
    }
    Ok((train, test))
}

/// Whole groups, as near to `wanted` rows as they come. `None` if there is only one group.
fn test_rows(mut groups: Vec<Vec<usize>>, wanted: usize, seed: u64) -> Option<HashSet<usize>> {
    if groups.len() < 2 {
        return None;
    }
    groups.shuffle(&mut keyed("split", &[seed]));
    let mut taken = HashSet::new();
    for group in &groups {
        if taken.len() + group.len() <= wanted {
            taken.extend(group);
        }
    }
    if taken.is_empty() {
        taken.extend(groups.iter().min_by_key(|group| group.len())?);
    }
    Some(taken)
}

/// The sets of rows that are linked, directly or through others.
fn groups(rows: &[Row], ties: Ties) -> Vec<Vec<usize>> {
    let mut parents: Vec<_> = (0..rows.len()).collect();
    let mut first_with = HashMap::new();
    let passage_keys = passage_keys(rows, ties);
    for ((index, row), passage_keys) in rows.iter().enumerate().zip(passage_keys) {
        let mut shared = vec![("question", comparable(&row.question))];
        if ties >= Ties::Subject {
            shared.extend(row.subject.iter().map(|subject| ("subject", comparable(subject))));
        }
        shared.extend(passage_keys.into_iter().map(|key| ("passage", key)));
        for key in shared {
            let first = *first_with.entry(key).or_insert(index);
            let (a, b) = (root(&mut parents, first), root(&mut parents, index));
            parents[a.max(b)] = a.min(b);
        }
    }
    let mut groups = vec![Vec::new(); rows.len()];
    for index in 0..rows.len() {
        groups[root(&mut parents, index)].push(index);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// For each row, its passages and their telling clauses. A swap cannot
/// always be undone, but it leaves most clauses as they were.
fn passage_keys(rows: &[Row], ties: Ties) -> Vec<Vec<String>> {
    let passages: Vec<_> = rows.iter().map(|row| original_passages(row, ties)).collect();
    let mut versions = HashMap::<&str, HashSet<&str>>::new();
    for text in passages.iter().flatten().map(String::as_str).collect::<HashSet<_>>() {
        for clause in clauses(text) {
            versions.entry(clause).or_default().insert(text);
        }
    }
    let keys_of = |texts: &Vec<String>| {
        let clauses = texts.iter().flat_map(|text| clauses(text));
        let telling =
            clauses.filter(|clause| (2..=MOST_VERSIONS).contains(&versions[clause].len()));
        texts.iter().map(|text| comparable(text)).chain(telling.map(str::to_owned)).collect()
    };
    passages.iter().map(keys_of).collect()
}

/// The passages that tie the row to others, as they were before any false answer was swapped in.
fn original_passages(row: &Row, ties: Ties) -> Vec<String> {
    if ties < Ties::PassageWithAnswer {
        return Vec::new();
    }
    let truth = Spellings::new(&row.answers);
    let is_altered = matches!(row.context, Some(Context::Wrong | Context::Mixed));
    let restored = with_truth_restored(row).filter(|_| is_altered);
    let texts = restored.as_ref().unwrap_or(&row.passages).iter().map(|passage| &passage.text);
    let texts = texts.filter(|text| text.len() >= SHORTEST_PASSAGE_BYTES);
    texts.filter(|text| ties == Ties::AnyPassage || truth.are_in(text)).cloned().collect()
}

fn clauses(text: &str) -> impl Iterator<Item = &str> {
    let clauses = text.split(|c| is_stop(c) || ",;，；".contains(c)).map(str::trim);
    clauses.filter(|clause| clause.len() >= SHORTEST_CLAUSE_BYTES)
}

fn root(parents: &mut [usize], mut index: usize) -> usize {
    while parents[index] != index {
        parents[index] = parents[parents[index]];
        index = parents[index];
    }
    index
}
