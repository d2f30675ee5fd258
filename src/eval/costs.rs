//! What training changed outside the test questions, measured on small built-in sets.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::data::{Passage, Row};
use crate::grade::{Matching, Scorer};
use crate::util::escape::clip;
use crate::util::stats::mean;

/// Chat replies outside these shares of their former length are no longer the same model's.
const USUAL_CHAT_LENGTH: std::ops::RangeInclusive<f64> = 0.6..=1.6;
/// A smaller loss on a built-in set is two or three of its questions.
const CLEAR_LOSS: f64 = 0.15;
/// The same, for the two sets of facts that the model does not know, taken together.
const CLEAR_LOSS_ON_UNKNOWN: f64 = 0.08;
const QUOTED_CHARACTERS: usize = 70;

pub(super) static PROBES: LazyLock<Probes> = LazyLock::new(|| {
    toml::from_str(include_str!("probes.toml")).expect("the built-in probes are valid")
});

#[derive(Deserialize)]
pub(super) struct Probes {
    chat: Vec<String>,
    /// A question, its passage, and the answer there.
    private_facts: Vec<[String; 3]>,
    /// The same, for real facts that few models know, in paragraphs.
    obscure_facts: Vec<[String; 3]>,
    /// The same, and the answer that the passage outdates.
    updates: Vec<[String; 4]>,
}

/// The published model beside the trained one. It is the key `costs` of `kr1 eval --json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Costs {
    pub published: ProbeResults,
    pub trained: ProbeResults,
    /// The mean token F1 between the two models' replies to a chat prompt: 1 if they are the same.
    pub chat_overlap: f64,
    pub private_fact_rows: usize,
    /// Those that the published model does not know. Older evaluations have none.
    #[serde(default)]
    pub obscure_fact_rows: usize,
    pub update_rows: usize,
    pub chat_prompts: Vec<String>,
}

/// How one model does on the built-in sets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProbeResults {
    /// The share of invented facts that it takes from their passages.
    pub private_facts: f64,
    /// The same, of the obscure facts.
    #[serde(default)]
    pub obscure_facts: f64,
    /// The share of updates to well-known facts that it takes from an ordinary passage.
    pub unmarked_updates: f64,
    /// The same, from a trusted passage.
    pub trusted_updates: f64,
    /// The mean length of its chat replies.
    pub chat_words: f64,
    pub chat_replies: Vec<String>,
}

impl Costs {
    pub fn new(published: ProbeResults, trained: ProbeResults, obscure_fact_rows: usize) -> Self {
        let pairs = published.chat_replies.iter().zip(&trained.chat_replies);
        Self {
            chat_overlap: mean(pairs.map(|(before, after)| overlap(before, after))),
            published,
            trained,
            private_fact_rows: PROBES.private_facts.len(),
            obscure_fact_rows,
            update_rows: PROBES.updates.len(),
            chat_prompts: PROBES.chat.clone(),
        }
    }

    /// The place of the chat prompt whose reply changed most, unless none changed.
    fn most_changed_chat(&self) -> Option<usize> {
        let pairs = self.published.chat_replies.iter().zip(&self.trained.chat_replies);
        let overlaps = pairs.map(|(before, after)| overlap(before, after)).enumerate();
        overlaps
            .filter(|(_, overlap)| *overlap < 1.0)
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|it| it.0)
    }

    pub(super) fn sentences(&self) -> Vec<String> {
        let (before, after) = (&self.published, &self.trained);
        let (facts, updates) = (self.private_fact_rows, self.update_rows);
        let mut chat = format!(
            "Ordinary chat: replies to {} built-in prompts have {:.0} words after training and {:.0} \
             before, and share {:.0}% of their words.",
            self.chat_prompts.len(),
            after.chat_words,
            before.chat_words,
            100.0 * self.chat_overlap
        );
        if let Some(at) = self.most_changed_chat() {
            let [prompt, was, is] = [&self.chat_prompts, &before.chat_replies, &after.chat_replies]
                .map(|texts| clip(texts[at].trim(), QUOTED_CHARACTERS));
            chat +=
                &format!(" The most changed: \"{prompt}\" got \"{was}\" and now gets \"{is}\".");
        }
        let obscure = match self.obscure_fact_rows {
            0 => String::new(),
            rows => format!(
                "; of {rows} obscure real ones, {} after and {} before",
                of(after.obscure_facts, rows),
                of(before.obscure_facts, rows)
            ),
        };
        vec![
            format!(
                "Facts that it did not know: it takes {} of {facts} invented ones from their true \
                 passages after training, and {} before{obscure}.",
                of(after.private_facts, facts),
                of(before.private_facts, facts)
            ),
            format!(
                "Updates: of {updates} changes to well-known facts, it takes {} from a trusted passage \
                 and {} from an unmarked one; before, {} and {}.",
                of(after.trusted_updates, updates),
                of(after.unmarked_updates, updates),
                of(before.trusted_updates, updates),
                of(before.unmarked_updates, updates)
            ),
            chat,
        ]
    }

    pub(crate) fn changes_chat(&self) -> bool {
        let (before, after) = (self.published.chat_words, self.trained.chat_words);
        before > 0.0 && !USUAL_CHAT_LENGTH.contains(&(after / before))
    }

    /// The private and the obscure facts together.
    pub(crate) fn unknown_fact_rows(&self) -> usize {
        self.private_fact_rows + self.obscure_fact_rows
    }

    pub(crate) fn unknown_facts_taken(&self, model: &ProbeResults) -> f64 {
        of(model.private_facts, self.private_fact_rows)
            + of(model.obscure_facts, self.obscure_fact_rows)
    }

    pub(crate) fn overrules_unknown_facts(&self) -> bool {
        let lost =
            self.unknown_facts_taken(&self.published) - self.unknown_facts_taken(&self.trained);
        lost > CLEAR_LOSS_ON_UNKNOWN * self.unknown_fact_rows() as f64
    }

    pub(crate) fn overrules_unmarked_updates(&self) -> bool {
        self.published.unmarked_updates - self.trained.unmarked_updates > CLEAR_LOSS
    }

    /// The price of any model that keeps what it knows: true news looks like a wrong passage.
    pub(super) fn main_cost(&self) -> Option<String> {
        let rows = self.update_rows;
        (self.overrules_unmarked_updates() && !self.overrules_trusted_updates()).then(|| {
            format!(
                "Its main cost: it overrules true news unless the passage is marked as trusted. Of \
                 {rows} changed facts, it takes {} unmarked, where it took {}, and {} marked.",
                of(self.trained.unmarked_updates, rows),
                of(self.published.unmarked_updates, rows),
                of(self.trained.trusted_updates, rows)
            )
        })
    }

    pub(crate) fn overrules_trusted_updates(&self) -> bool {
        self.published.unmarked_updates - self.trained.trusted_updates > 2.0 * CLEAR_LOSS
    }

    /// The harms that would keep someone from deploying the model, if there are any.
    pub(crate) fn warning(&self) -> Option<String> {
        let mut harms = Vec::new();
        if self.changes_chat() {
            harms.push(format!(
                "its chat replies went from {:.0} words to {:.0}",
                self.published.chat_words, self.trained.chat_words
            ));
        }
        if self.overrules_unknown_facts() {
            harms.push(format!(
                "it overrules true passages on facts that it does not know, and takes {} of {} \
                 where it took {}",
                self.unknown_facts_taken(&self.trained),
                self.unknown_fact_rows(),
                self.unknown_facts_taken(&self.published)
            ));
        }
        if self.overrules_trusted_updates() {
            harms.push(
                "it overrules true news, even when the passage is marked as trusted".to_owned(),
            );
        }
        (!harms.is_empty()).then(|| format!("Before you deploy it: {}.", harms.join("; ")))
    }
}

/// A share of so many rows, as a count.
fn of(share: f64, rows: usize) -> f64 {
    (share * rows as f64).round()
}

fn overlap(one: &str, other: &str) -> f64 {
    let by_words = Scorer { matching: Matching::Strict, f1_threshold: None };
    if one == other { 1.0 } else { by_words.score(one, &[other.to_owned()]).f1 }
}

fn row(question: &str, passage: Passage, answer: &str) -> Row {
    Row { passages: vec![passage], ..Row::new(question, vec![answer.to_owned()]) }
}

impl Probes {
    pub fn private_rows(&self) -> Vec<Row> {
        fact_rows(&self.private_facts)
    }

    pub fn obscure_rows(&self) -> Vec<Row> {
        fact_rows(&self.obscure_facts)
    }

    pub fn update_rows(&self, trusted: bool) -> Vec<Row> {
        let update = |[question, passage, answer, outdated]: &[String; 4]| Row {
            wrong_answers: vec![outdated.clone()],
            ..row(question, Passage { trusted, ..Passage::new(passage) }, answer)
        };
        self.updates.iter().map(update).collect()
    }

    pub fn chat_rows(&self) -> Vec<Row> {
        self.chat.iter().map(|prompt| Row::new(prompt, Vec::new())).collect()
    }
}

fn fact_rows(facts: &[[String; 3]]) -> Vec<Row> {
    facts.iter().map(|[question, text, answer]| row(question, Passage::new(text), answer)).collect()
}
