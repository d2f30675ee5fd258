//! Judges whether passages from outdated documents make a wrong context. That they lack the true
//! answer is not enough, since they may be merely irrelevant: they must give another.

use std::ops::Range;

use crate::data::sentences::sentences;
use crate::data::{Passage, Row, Spellings};
use crate::grade::first_mention;

/// What took an answer's place is an answer only if it is at most this many words longer.
const MAX_EXTRA_WORDS: usize = 3;

/// Outdated passages, and the false answer that they give.
pub(super) struct WrongContext {
    pub passages: Vec<Passage>,
    pub answer: String,
}

/// The wrong context for a row with correct passages, from the outdated ones that its question
/// found, best first. It is the first `top` that do not show the truth.
pub(super) fn wrong_context(row: &Row, found: Vec<Passage>, top: usize) -> Option<WrongContext> {
    let truth = Spellings::new(&row.answers);
    let shows_truth = |passage: &Passage| truth.are_in_passages(std::slice::from_ref(passage));
    // If a better match gives the true answer, this fact has not changed.
    let mut leading = found.iter().take(top).take_while(|passage| !shows_truth(passage));
    let answer =
        leading.find_map(|old| known_answer(row, old).or_else(|| former_answer(row, old)))?;
    if is_the_same(&answer, &row.answers) {
        return None;
    }
    let passages = found.into_iter().filter(|passage| !shows_truth(passage)).take(top).collect();
    Some(WrongContext { passages, answer })
}

/// "five days" is no other answer than "5 days", nor "J. Smith" than "John Smith".
fn is_the_same(former: &String, answers: &[String]) -> bool {
    let holds_former =
        |answer: &String| first_mention(answer, std::slice::from_ref(former)).is_some();
    first_mention(former, answers).is_some()
        || answers.iter().any(holds_former)
        || answers.iter().any(|answer| differ_by_initials(former, answer))
}

fn differ_by_initials(one: &str, other: &str) -> bool {
    let (Some((first, surname)), Some((other_first, other_surname))) =
        (one.split_once(' '), other.split_once(' '))
    else {
        return false;
    };
    let shortens = |short: &str, long: &str| {
        short
            .strip_suffix('.')
            .is_some_and(|start| start.starts_with(char::is_uppercase) && long.starts_with(start))
    };
    surname == other_surname && (shortens(first, other_first) || shortens(other_first, first))
}

fn known_answer(row: &Row, old: &Passage) -> Option<String> {
    let is_given = |answer: &&String| {
        Spellings::new(std::slice::from_ref(*answer)).are_in_passages(std::slice::from_ref(old))
    };
    row.wrong_answers.iter().find(is_given).cloned()
}

/// What stands in the answer's place, where a passage of the same title has the same sentence.
fn former_answer(row: &Row, old: &Passage) -> Option<String> {
    let truth = Spellings::new(&row.answers);
    let versions = || row.passages.iter().filter(|it| it.title.is_some() && it.title == old.title);
    let is_gone = |sentence: &&str| !versions().any(|current| current.text.contains(sentence));
    let gone: Vec<_> =
        sentence_ranges(&old.text).map(|it| old.text[it].trim()).filter(is_gone).collect();
    let mut answers = Vec::new();
    for text in versions().map(|current| &current.text) {
        for mention in truth.find(text) {
            answers.extend(gone.iter().filter_map(|sentence| stand_in(text, &mention, sentence)));
        }
    }
    // Where several sentences fit, as in a list, nothing says which one was changed.
    let first = *answers.first()?;
    answers.iter().all(|&answer| answer == first).then(|| first.to_owned())
}

/// The part of `other` that differs, if the rest is the sentence around `mention`.
fn stand_in<'a>(text: &str, mention: &Range<usize>, other: &'a str) -> Option<&'a str> {
    let around =
        sentence_ranges(text).find(|it| it.start <= mention.start && mention.end <= it.end)?;
    let (before, after) = (&text[around.start..mention.start], &text[mention.end..around.end]);
    let answer = other.strip_prefix(before.trim_start())?.strip_suffix(after.trim_end())?.trim();
    let has_words = |text: &str| text.contains(char::is_alphanumeric);
    let length = |text: &str| text.split_whitespace().count();
    let is_short = length(answer) <= length(&text[mention.clone()]) + MAX_EXTRA_WORDS;
    ((has_words(before) || has_words(after)) && has_words(answer) && is_short).then_some(answer)
}

/// A line's end ends a sentence too, as in a list.
fn sentence_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let lengths = text.split_inclusive('\n').flat_map(sentences).map(str::len);
    lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passage(title: &str, text: &str) -> Passage {
        Passage { title: Some(title.to_owned()), ..Passage::new(text) }
    }

    fn row() -> Row {
        let text = "Post is free. Refunds take 5 days. Repairs take 9 days.";
        let row = Row::new("How long do refunds take?", vec!["5 days".into()]);
        Row { passages: vec![passage("Shop", text)], ..row }
    }

    #[test]
    fn only_the_same_sentence_of_the_same_document_reveals_a_former_answer() {
        for (title, text, expected) in [
            ("Shop", "Post costs $2. Refunds take two weeks. Repairs vary.", Some("two weeks")),
            ("Shop", "Refunds take 15 days.", Some("15 days")),
            ("Bank", "Refunds take 14 days.", None),
            ("Shop", "Repairs take 20 days.", None),
            ("Shop", "Refunds take 5 days.", None),
            ("Shop", "Refunds take 3 days. Refunds take 4 days.", None),
            ("Shop", "Refunds take place in the office on the ground floor.", None),
        ] {
            let context = wrong_context(&row(), vec![passage(title, text)], 5);
            assert_eq!(context.map(|it| it.answer).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_known_wrong_answer_counts_unless_a_better_match_gives_the_truth() {
        let row = Row { wrong_answers: vec!["a month".into()], ..row() };
        let (stale, other) = (passage("Old", "Wait a month."), passage("Other", "We sell hats."));
        let right = passage("FAQ", "Within 5 days.");
        let found = vec![stale.clone(), right.clone(), other.clone(), other.clone()];
        let context = wrong_context(&row, found, 2).unwrap();
        assert_eq!((context.passages, &*context.answer), (vec![stale.clone(), other], "a month"));
        assert!(wrong_context(&row, vec![right, stale], 2).is_none());
    }
}
