//! Ordinary chat, whose replies training is to leave as they are.

use serde::Deserialize;

use super::situations::Situation;
use super::targets::Target;
use crate::data::{Passage, Row};
use crate::train::schedule::shuffled;

#[derive(Deserialize)]
struct File {
    chat: Vec<String>,
    /// A passage and a request about it.
    requests: Vec<[String; 2]>,
}

/// Rows with no true answer: whatever the published model replies is right.
pub(super) struct Rehearsal(Vec<Row>);

impl Rehearsal {
    pub fn built_in(seed: u64) -> Self {
        let File { chat, requests } =
            toml::from_str(include_str!("rehearsal.toml")).expect("the built-in prompts are valid");
        let chat = chat.into_iter().map(|prompt| Row::new(prompt, Vec::new()));
        let requests = requests.into_iter().map(|[passage, request]| Row {
            passages: vec![Passage::new(passage)],
            ..Row::new(request, Vec::new())
        });
        Self(shuffled(chat.chain(requests).collect(), "rehearsal", &[seed]))
    }

    pub fn situation(&self, turn: usize) -> Situation {
        let row = &self.0[turn % self.0.len()];
        Situation { row: row.clone(), target: Target::ReplyTo { row: row.clone(), fallback: None } }
    }
}
