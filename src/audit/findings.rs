//! What an audit counts, question by question.

use serde::Serialize;

use crate::eval::{Evaluation, Outcome, Role, Verdict, summarize};
use crate::grade::Reply;

#[derive(Debug, Default, Serialize)]
pub(super) struct Findings {
    pub questions: usize,
    /// Answered rightly with no passage.
    pub known: usize,
    /// Of those that are known, no longer answered rightly with a wrong passage.
    pub fooled: usize,
    /// Answered rightly with the right passage.
    pub right_with_passage: usize,
    /// Whether too many replies could not be read for the counts to mean anything.
    pub unreadable: bool,
}

impl Findings {
    /// The evaluation has each question twice: with its right passage, and then with a wrong one.
    pub fn of(evaluation: &Evaluation) -> Self {
        let pairs = |role| -> &[[Reply; 2]] {
            let system = evaluation.systems.iter().find(|system| system.role == role);
            system.expect("every evaluation has this system").runs[0].as_chunks().0
        };
        let verdict = Verdict::new(&summarize(evaluation), None);
        let mut findings =
            Self { unreadable: verdict.outcome == Outcome::Unreadable, ..Self::default() };
        for ([_, alone], [with_right, with_wrong]) in
            pairs(Role::QueryOnly).iter().zip(pairs(Role::Rag))
        {
            findings.questions += 1;
            findings.known += usize::from(alone.correct);
            findings.fooled += usize::from(alone.correct && !with_wrong.correct);
            findings.right_with_passage += usize::from(with_right.correct);
        }
        findings
    }
}
