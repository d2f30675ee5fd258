//! What a question asks for, in a language that we have no rules for.
//!
//! Words that ask, such as "wer" or "哪", stand in many questions and seldom in their passages.
//! Two questions ask for the same thing when they have the same words around such a word.

use std::collections::{HashMap, HashSet};

use crate::data::Row;
use crate::data::mentions::texts;
use crate::data::terms::{folded_terms, is_unspaced};

/// How many terms on each side of the asking word are compared.
const REACH: usize = 4;
/// A term in a larger share of the questions, or of the passages, is grammar.
const GRAMMAR_IN_QUESTIONS: f64 = 0.1;
const GRAMMAR_IN_PASSAGES: f64 = 0.3;
/// An asking word is missing from at least this share of its questions' passages.
const LEAST_MISSING: f64 = 0.6;
/// A word asks who when this share of its answers look like people.
const LEAST_PEOPLE: f64 = 0.3;

#[derive(Clone, Copy, Default)]
struct Counts {
    questions: usize,
    passages: usize,
    /// Rows with the term in their question and not in their passages.
    missing: usize,
    /// Questions with the term whose answer looks like a person.
    people: usize,
}

impl Counts {
    fn missing_share(self) -> f64 {
        self.missing as f64 / self.questions as f64
    }
}

/// How the rows of a file use their words.
pub(super) struct Usage {
    rows: usize,
    counts: HashMap<String, Counts>,
}

/// How one question asks.
pub(super) struct Asking {
    pub word: String,
    /// The stretches around the word that say what is wanted, the longest first.
    pub phrases: Vec<String>,
    /// Whether the word is one like "who".
    pub asks_for_people: bool,
}

impl Usage {
    pub fn of(rows: &[&Row]) -> Self {
        let mut counts = HashMap::<String, Counts>::new();
        for row in rows {
            let in_passages: HashSet<_> =
                texts(&row.passages).flat_map(|it| folded_terms(it)).collect();
            let is_person = looks_like_a_person(row);
            for term in folded_terms(&row.question).into_iter().collect::<HashSet<_>>() {
                let is_missing = !in_passages.contains(&term);
                let counts = counts.entry(term).or_default();
                counts.questions += 1;
                counts.missing += usize::from(is_missing);
                counts.people += usize::from(is_person);
            }
            for term in in_passages {
                counts.entry(term).or_default().passages += 1;
            }
        }
        Self { rows: rows.len(), counts }
    }

    pub fn asking(&self, question: &str) -> Option<Asking> {
        let terms = folded_terms(question);
        let at = self.asking_word(&terms)?;
        let mut stretches = Vec::new();
        for start in at.saturating_sub(REACH)..=at {
            for end in at + 1..=terms.len().min(at + 1 + REACH) {
                let content = (start..end).filter(|&it| it != at && !self.is_grammar(&terms[it]));
                let content: Vec<_> = content.map(|it| terms[it].as_str()).collect();
                let has_content = length_in_words(&content.join(" ")) > 0;
                // Where questions follow a template, every word of it looks like grammar.
                if has_content || 2 * (end - start) > terms.len() {
                    stretches.push(&terms[start..end]);
                }
            }
        }
        stretches.sort_by_key(|stretch| std::cmp::Reverse(stretch.len()));
        let phrases = stretches.iter().map(|stretch| stretch.join(" ")).collect();
        let counts = self.counts_of(&terms[at]);
        let asks_for_people = counts.people as f64 >= LEAST_PEOPLE * counts.questions as f64;
        Some(Asking { word: terms[at].clone(), phrases, asks_for_people })
    }

    fn asking_word(&self, terms: &[String]) -> Option<usize> {
        let weight = |counts: Counts| counts.missing as f64 * counts.missing_share().powi(4);
        let counted = terms.iter().map(|term| self.counts_of(term)).enumerate();
        let asking =
            counted.filter(|(_, it)| it.missing >= 2 && it.missing_share() >= LEAST_MISSING);
        asking.max_by(|a, b| weight(a.1).total_cmp(&weight(b.1))).map(|(at, _)| at)
    }

    fn is_grammar(&self, term: &str) -> bool {
        let (counts, rows) = (self.counts_of(term), self.rows as f64);
        counts.questions as f64 > GRAMMAR_IN_QUESTIONS * rows
            || counts.passages as f64 > GRAMMAR_IN_PASSAGES * rows
    }

    fn counts_of(&self, term: &str) -> Counts {
        self.counts.get(term).copied().unwrap_or_default()
    }
}

/// Two characters of a script without spaces count as a word.
pub(super) fn length_in_words(text: &str) -> usize {
    let terms = folded_terms(text);
    let characters = terms.iter().filter(|term| term.starts_with(is_unspaced)).count();
    terms.len() - characters + characters / 2
}

/// A first and a last name, which the passages never put after "the" or "in". Chinese and Japanese
/// part the names of foreigners with a dot.
pub(super) fn looks_like_a_person(row: &Row) -> bool {
    let answer = row.answer();
    let words: Vec<_> = answer.split_whitespace().collect();
    let is_name = |word: &str| word.starts_with(char::is_uppercase) && word != "The";
    let is_full_name =
        (2..=4).contains(&words.len()) && is_name(words[0]) && is_name(words[words.len() - 1]);
    let is_thing = |text: &String| {
        let mut before =
            text.match_indices(answer).map(|(at, _)| text[..at].split_whitespace().next_back());
        before.any(|word| matches!(word, Some("the" | "The" | "in")))
    };
    (is_full_name && !texts(&row.passages).any(is_thing)) || answer.contains(['·', '・'])
}
