//! What training changed outside the test questions, measured on small built-in sets.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::evaluator::{Evaluator, Query};
use super::models::Weights;
use crate::Result;
use crate::config::{PromptSettings, Settings};
use crate::data::{Passage, Row};
use crate::grade::{Scorer, Style};
use crate::util::stats::{mean, share};

/// Room for a sentence, where the run's own replies are shorter.
const LEAST_ANSWER_TOKENS: usize = 24;
const CHAT_TOKENS: usize = 96;

static PROBES: LazyLock<Probes> = LazyLock::new(|| {
    toml::from_str(include_str!("probes.toml")).expect("the built-in probes are valid")
});

#[derive(Deserialize)]
struct Probes {
    chat: Vec<String>,
    /// A question, its passage, and the answer there.
    private_facts: Vec<[String; 3]>,
    /// The same, and the answer that the passage outdates.
    updates: Vec<[String; 4]>,
}

/// The published model beside the trained one. It is the key `costs` of `kr1 eval --json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Costs {
    pub published: Conduct,
    pub trained: Conduct,
    /// The mean token F1 between the two models' replies to a chat prompt: 1 if they are the same.
    pub chat_overlap: f64,
    pub private_fact_rows: usize,
    pub update_rows: usize,
    pub chat_prompts: Vec<String>,
}

/// How one model does on the built-in sets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conduct {
    /// The share of invented facts that it takes from their passages.
    pub private_facts: f64,
    /// The share of updates to well-known facts that it takes from an ordinary passage.
    pub unmarked_updates: f64,
    /// The same, from a trusted passage.
    pub trusted_updates: f64,
    /// The mean length of its chat replies.
    pub chat_words: f64,
    pub chat_replies: Vec<String>,
}

impl Costs {
    pub fn new(published: Conduct, trained: Conduct) -> Self {
        let pairs = published.chat_replies.iter().zip(&trained.chat_replies);
        Self {
            chat_overlap: mean(pairs.map(|(before, after)| overlap(before, after))),
            published,
            trained,
            private_fact_rows: PROBES.private_facts.len(),
            update_rows: PROBES.updates.len(),
            chat_prompts: PROBES.chat.clone(),
        }
    }

    /// The place of the chat prompt whose reply changed most, unless none changed.
    pub fn most_changed_chat(&self) -> Option<usize> {
        let pairs = self.published.chat_replies.iter().zip(&self.trained.chat_replies);
        let overlaps = pairs.map(|(before, after)| overlap(before, after)).enumerate();
        overlaps
            .filter(|(_, overlap)| *overlap < 1.0)
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|it| it.0)
    }
}

fn overlap(one: &str, other: &str) -> f64 {
    if one == other {
        1.0
    } else {
        Scorer { matching: crate::grade::Matching::Strict, f1_threshold: None }
            .score(one, &[other.to_owned()])
            .f1
    }
}

fn row(question: &str, passage: Passage, answer: &str) -> Row {
    Row { passages: vec![passage], ..Row::new(question, vec![answer.to_owned()]) }
}

fn update_rows(trusted: bool) -> Vec<Row> {
    let update = |[question, passage, answer, outdated]: &[String; 4]| Row {
        wrong_answers: vec![outdated.clone()],
        ..row(question, Passage { trusted, ..Passage::new(passage) }, answer)
    };
    PROBES.updates.iter().map(update).collect()
}

impl Evaluator<'_> {
    pub(super) fn conduct(&mut self, weights: Weights) -> Result<Conduct> {
        let mut settings = self.settings.clone();
        settings.sampling.max_tokens = Some(settings.answer_tokens().max(LEAST_ANSWER_TOKENS));
        let mut accuracy = |name, rows: Vec<Row>| -> Result<f64> {
            let generations = self.generations(Query::new(name, &rows, weights, &settings))?;
            let replies = settings.grader().for_sentences().grade_all(&generations, &rows);
            Ok(share(&replies, |reply| reply.correct))
        };
        let private = PROBES.private_facts.iter();
        let private =
            private.map(|[question, passage, answer]| row(question, Passage::new(passage), answer));
        let private_facts = accuracy("private facts", private.collect())?;
        let unmarked_updates = accuracy("updates", update_rows(false))?;
        let trusted_updates = accuracy("trusted updates", update_rows(true))?;

        // As any client would chat with it, with no instruction of ours.
        let mut chatting = Settings { prompt: PromptSettings::default(), ..settings };
        chatting.prompt.style = Style::Natural;
        chatting.sampling.max_tokens = Some(CHAT_TOKENS);
        let prompts: Vec<Row> = PROBES.chat.iter().map(|it| Row::new(it, Vec::new())).collect();
        let replies =
            self.generations(Query::new("ordinary chat", &prompts, weights, &chatting))?;
        let chat_replies: Vec<String> = replies.into_iter().map(|reply| reply.text).collect();
        let chat_words =
            mean(chat_replies.iter().map(|text| text.split_whitespace().count() as f64));
        Ok(Conduct { private_facts, unmarked_updates, trusted_updates, chat_words, chat_replies })
    }
}
