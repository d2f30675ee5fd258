//! Finds the documents behind wrong answers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::data::Row;
use crate::grade::{Outcome, Reply, Stance, stance};

/// A document that was in the prompt when the model answered wrongly.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct DocumentErrors {
    pub source: String,
    /// Wrong answers given with it in the prompt.
    pub wrong: usize,
    /// How many of those are what it claims. To name an answer in passing is no claim.
    pub copied: usize,
    /// Prompts that held it.
    pub shown: usize,
    /// A question that was answered wrongly, from its text if any was.
    pub question: String,
}

/// The documents behind wrong replies, those that were copied from most first. `replies` holds
/// one for each row. A declined or an unread reply is no document's fault.
pub(crate) fn blamed_documents(rows: &[Row], replies: &[Reply]) -> Vec<DocumentErrors> {
    let mut blames = BTreeMap::<&str, DocumentErrors>::new();
    for (row, reply) in rows.iter().zip(replies) {
        let is_wrong = matches!(reply.outcome(), Outcome::Fooled | Outcome::Wrong);
        let answer = reply.answer.as_deref().unwrap_or(&reply.text);
        let follows = |passage| {
            let found = stance(&row.question, std::slice::from_ref(passage), answer, None);
            found.is_some_and(|it| it.stance == Stance::Followed)
        };
        let mut claims_answer = BTreeMap::<&str, bool>::new();
        for passage in &row.passages {
            if let Some(source) = &passage.source {
                *claims_answer.entry(source).or_default() |= is_wrong && follows(passage);
            }
        }
        for (source, is_copied) in claims_answer {
            let unblamed =
                || DocumentErrors { source: source.to_owned(), ..DocumentErrors::default() };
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
    fn a_document_is_blamed_for_what_it_claims_and_not_for_what_it_names() {
        let from =
            |source: &str, text| Passage { source: Some(source.into()), ..Passage::new(text) };
        let passages = vec![
            from("good.md", "Lima is the capital of Peru. Cusco is older."),
            from("old.md", "The capital of Peru is Cusco."),
        ];
        let row = Row { passages, ..Row::new("What is the capital of Peru?", vec!["Lima".into()]) };
        let said = ["The capital of Peru is Cusco.", "It is Quito.", "Lima", "I don't know.", ""];
        let (rows, grader) = (vec![row; said.len()], Grader::default().for_sentences());
        let replies = grader.grade_all(&said.map(|it| Generation::new(it, true)), &rows);
        let found = blamed_documents(&rows, &replies);
        let found = found.iter().map(|it| (it.source.as_str(), it.shown, it.wrong, it.copied));
        assert_eq!(Vec::from_iter(found), [("old.md", 5, 2, 1), ("good.md", 5, 2, 0)]);
    }
}
