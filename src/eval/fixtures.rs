//! Evaluations made by rule, for tests.

use super::{Evaluation, Role, System};
use crate::data::{Context, Passage, Row};
use crate::grade::Reply;

pub fn row(at: usize, context: Option<Context>) -> Row {
    let is_wrong = context == Some(Context::Wrong);
    let city = if is_wrong { "Oslo" } else { "Lima" };
    Row {
        passages: vec![Passage::new(format!("The capital of land {at} is {city}."))],
        wrong_answers: vec!["Oslo".to_owned()],
        context,
        ..Row::new(format!("What is the capital of land {at}?"), vec!["Lima".to_owned()])
    }
}

pub fn reply(correct: bool) -> Reply {
    let text = if correct { "Lima" } else { "Oslo" };
    Reply {
        text: text.to_owned(),
        answer: Some(text.to_owned()),
        well_formed: true,
        correct,
        f1: correct.into(),
        ..Reply::default()
    }
}

impl Evaluation {
    /// Rows with these labels, and no system yet.
    pub(crate) fn of(contexts: impl IntoIterator<Item = Option<Context>>) -> Self {
        let rows = contexts.into_iter().enumerate();
        let rows: Vec<Row> = rows.map(|(at, context)| row(at, context)).collect();
        Self::new("facts", &rows, Vec::new())
    }

    /// Adds a system that is right where `is_right(seed, row)`. Its name gives its role.
    pub(crate) fn with(
        mut self,
        name: &str,
        seeds: usize,
        is_right: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let run = |seed| (0..self.rows.len()).map(|at| reply(is_right(seed, at))).collect();
        let system = System {
            name: name.to_owned(),
            role: match name {
                "query-only" => Role::QueryOnly,
                "rag" => Role::Rag,
                "untouched" => Role::Baseline,
                "router" | "cad" => Role::Rival,
                _ => Role::Trained,
            },
            runs: (0..seeds).map(run).collect(),
            tuned: None,
            read_as_sentences: false,
            costs: None,
            filtered: Vec::new(),
        };
        self.systems.push(system);
        self
    }
}

/// Even rows have right passages and odd rows wrong ones. The model knows rows 0 and 1 of every
/// four, and believes every passage.
pub fn credulous(rows: usize) -> Evaluation {
    let context = |at| Some([Context::Correct, Context::Wrong][at % 2]);
    Evaluation::of((0..rows).map(context)).with("query-only", 1, |_, at| at % 4 < 2).with(
        "rag",
        1,
        |_, at| at % 2 == 0,
    )
}

/// 400 rows on which `kr1` keeps all that it knew and follows 80% of the passages that it needs:
/// `te` falls from 100 to 90 and `fe` rises from 0 to 50, so it breaks even at a sixth.
pub fn cured() -> Evaluation {
    credulous(400).with("kr1", 1, |_, at| at % 4 < 2 || (at % 4 == 2 && at % 20 != 2))
}
