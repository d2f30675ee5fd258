//! Finds the documents behind wrong answers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::data::{Row, Spellings};
use crate::grade::Reply;

/// A document that was in the prompt when the model answered wrongly.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Blame {
    pub source: String,
    /// Wrong answers given with it in the prompt.
    pub wrong: usize,
    /// How many of those stand in its text.
    pub copied: usize,
    /// Prompts that held it.
    pub shown: usize,
    /// A question that was answered wrongly, from its text if any was.
    pub question: String,
}

/// The documents behind wrong replies, those that were copied from most first. `replies` holds
/// one for each row. A reply that breaks the format is no document's fault.
pub(crate) fn blamed_documents(rows: &[Row], replies: &[Reply]) -> Vec<Blame> {
    let mut blames = BTreeMap::<&str, Blame>::new();
    for (row, reply) in rows.iter().zip(replies) {
        let is_wrong = reply.well_formed && !reply.correct && !reply.abstained;
        let answer = Spellings::new(reply.answer.as_slice());
        let mut holds_answer = BTreeMap::<&str, bool>::new();
        for passage in &row.passages {
            if let Some(source) = &passage.source {
                *holds_answer.entry(source).or_default() |=
                    is_wrong && answer.are_in_passages(std::slice::from_ref(passage));
            }
        }
        for (source, is_copied) in holds_answer {
            let unblamed = || Blame { source: source.to_owned(), ..Blame::default() };
            let blame = blames.entry(source).or_insert_with(unblamed);
            if (is_wrong && blame.wrong == 0) || (is_copied && blame.copied == 0) {
                blame.question.clone_from(&row.question);
            }
            blame.shown += 1;
            blame.wrong += usize::from(is_wrong);
            blame.copied += usize::from(is_copied);
        }
    }
    let mut blames: Vec<_> = blames.into_values().filter(|blame| blame.wrong > 0).collect();
    blames.sort_by_key(|blame| (Reverse((blame.copied, blame.wrong)), blame.shown));
    blames
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Passage;
    use crate::grade::{Generation, Grader};

    #[test]
    fn a_document_that_was_copied_from_comes_before_one_that_was_merely_shown() {
        let from =
            |source: &str, text| Passage { source: Some(source.into()), ..Passage::new(text) };
        let (stale, common) = (from("old.md", "It is Oslo."), from("a.md", "Osloer words."));
        let (more, good) = (from("old.md", "Yes, Oslo."), from("good.md", "It is Lima."));
        let cases = [
            ("guessed", vec![&stale, &common], "Rome", true),
            ("copied", vec![&stale, &more, &common], "oslo", true),
            ("guessed again", vec![&common], "Bern", true),
            ("right", vec![&stale, &good], "Lima", true),
            ("malformed", vec![&stale, &good], "Oslo", false),
        ];
        let (rows, replies): (Vec<_>, Vec<_>) = cases
            .into_iter()
            .map(|(question, passages, answer, well_formed)| {
                let passages =
                    passages.into_iter().cloned().chain([Passage::new("Oslo")]).collect();
                let row = Row { passages, ..Row::new(question, vec!["Lima".into()]) };
                let reply = Grader::default().grade(&Generation::new(answer, true), &row);
                (row, Reply { well_formed, ..reply })
            })
            .unzip();
        let blame = |source: &str, wrong, copied, shown, question: &str| Blame {
            source: source.into(),
            wrong,
            copied,
            shown,
            question: question.into(),
        };
        let expected = [blame("old.md", 2, 1, 4, "copied"), blame("a.md", 3, 0, 3, "guessed")];
        assert_eq!(blamed_documents(&rows, &replies), expected);
    }
}
