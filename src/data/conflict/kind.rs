//! Which answers can stand in for each other, judged by their look and by what the question asks.
//!
//! Outside English there are no rules for that. Words that ask, such as "wer" or "哪", stand in many
//! questions and seldom in their passages, and two questions ask for the same thing when they have
//! the same words around such a word.

use std::collections::{HashMap, HashSet};

use crate::data::Row;
use crate::data::mentions::{Spellings, texts, words};
use crate::data::terms::{folded_terms, is_unspaced};

/// In words. A longer answer is a clause, which no name can stand in for.
const LONGEST_SHORT_ANSWER: usize = 3;

pub(crate) const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Words that stand around the noun that a question asks for.
const GLUE: [&str; 44] = [
    "a", "also", "an", "and", "are", "as", "at", "by", "can", "did", "do", "does", "for", "from",
    "had", "has", "have", "in", "is", "it", "kind", "made", "name", "of", "on", "one", "or",
    "other", "s", "sort", "that", "the", "these", "this", "to", "type", "was", "were", "which",
    "who", "will", "with", "won", "wrote",
];

/// What a person does, or a band or a firm, and a country does not.
const PERSONAL_DEEDS: &str = "built composed created designed directed discovered drew founded \
    invented married painted produced said sang sings starred voiced voices writes written wrote";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shape {
    Year,
    Number,
    Date,
    /// A number with a unit, such as `12 km`.
    Amount,
    Name,
    Words,
}

/// What rows of one kind have in common, beside the shape of their answers.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Trait {
    /// The question without its names.
    Template(String),
    /// What the question asks for.
    Asked(String),
    /// The words around the one that asks, and what the answer is like.
    AskedAlike { phrase: String, is_long: bool, has_number: bool },
    /// The answer with a 0 for each digit.
    AnswerPattern(String),
    /// The last word of the answer, such as `river` or `km`.
    AnswerEnding(String),
    /// Years, numbers and dates need nothing more.
    Nothing,
}

/// Rows of one kind may swap answers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    shape: Shape,
    shared: Trait,
}

impl Kind {
    /// Whether the questions have nothing to do with it.
    pub fn is_by_answer_alone(&self) -> bool {
        matches!(self.shared, Trait::AnswerEnding(_))
    }
}

/// For each row, the kinds that it belongs to, the narrowest first.
pub(super) fn kinds(rows: &[Row]) -> Vec<Vec<Kind>> {
    let is_english = |row: &Row| plain_words(&row.question).iter().any(|word| is_asking(word));
    let foreign: Vec<&Row> = rows.iter().filter(|row| !is_english(row)).collect();
    // A few rows with no asking word are English all the same, as "Name the capital of Peru." is.
    let usage = (foreign.len() * 10 >= rows.len()).then(|| Usage::of(&foreign));
    let kinds_of = |row: &Row| {
        let shape = shape(row.answer());
        let mut traits = match &usage {
            Some(usage) if !is_english(row) => traits_by_likeness(row, shape, usage),
            _ => {
                let asked = asked_for(&row.question).map(Trait::Asked);
                template(row).map(Trait::Template).into_iter().chain(asked).collect()
            }
        };
        match shape {
            Shape::Year | Shape::Number | Shape::Date => traits.push(Trait::Nothing),
            _ => traits.extend(answer_ending(row.answer()).map(Trait::AnswerEnding)),
        }
        traits.into_iter().map(|shared| Kind { shape, shared }).collect()
    };
    rows.iter().map(kinds_of).collect()
}

fn traits_by_likeness(row: &Row, shape: Shape, usage: &Usage) -> Vec<Trait> {
    let answer = row.answer();
    let mut traits = Vec::new();
    // German capitalises every noun, so there a template that drops names drops what is asked.
    if names_in(&row.question) <= 1 || row.subject.is_some() {
        traits.extend(template(row).map(Trait::Template));
    }
    let asking = usage.asking(&row.question);
    if shape == Shape::Amount {
        // The unit says more than the question does: 1857年 is a year, and 5亿年 is not.
        let pattern = answer.replace(char::is_numeric, "0").replace(' ', "");
        traits.push(Trait::AnswerPattern(pattern));
    }
    if let Some(Asking { word, phrases, asks_for_people }) = asking {
        let is_person = looks_like_a_person(row);
        let is_long = length_in_words(answer) > LONGEST_SHORT_ANSWER;
        let has_number = answer.contains(char::is_numeric);
        let asked = |phrase| Trait::AskedAlike { phrase, is_long, has_number };
        traits.extend(phrases.into_iter().map(asked));
        traits.extend((asks_for_people && is_person).then_some(Trait::Asked(word)));
    }
    traits
}

/// How many runs of capitalised words follow a question's first word.
fn names_in(question: &str) -> usize {
    let words: Vec<_> = question.split_whitespace().skip(1).collect();
    let runs = words.split(|word| !word.starts_with(char::is_uppercase));
    runs.filter(|run| !run.is_empty()).count()
}

/// The last word of an answer that has several. In a script without spaces, that is two characters.
fn answer_ending(answer: &str) -> Option<String> {
    let mut terms = folded_terms(answer);
    terms.retain(|term| !["the", "a", "an"].contains(&term.as_str()));
    let length = if terms.last()?.starts_with(is_unspaced) { 2 } else { 1 };
    let ending = terms[terms.len().checked_sub(length).filter(|&start| start > 0)?..].concat();
    Some(ending).filter(|ending| !ending.contains(char::is_numeric))
}

/// A country or a team answers "who" too, and is no answer to "who sings".
pub(super) struct Who {
    is_person: bool,
    /// The first word that says what was done: `sings`, or `director` in "who was the director".
    deed: Option<String>,
}

impl Who {
    /// `None` unless an English question asks who, and a name answers it.
    pub fn of(row: &Row) -> Option<Self> {
        if !is_person(row) {
            return None;
        }
        let is_deed = |word: &String| {
            ["won", "wrote", "made"].contains(&word.as_str()) || !GLUE.contains(&word.as_str())
        };
        let words = plain_words(&row.question).into_iter();
        let deed = words.skip_while(|word| !word.starts_with("who")).skip(1).find(is_deed);
        let is_personal = |word: String| PERSONAL_DEEDS.split(' ').any(|deed| deed == word);
        let is_person =
            looks_like_a_person(row) || plain_words(&row.question).into_iter().any(is_personal);
        Some(Self { is_person, deed })
    }

    pub fn can_stand_in_for(&self, other: &Self) -> bool {
        (self.is_person && other.is_person) || self.deed == other.deed
    }
}

pub(super) fn is_person(row: &Row) -> bool {
    shape(row.answer()) == Shape::Name && asked_for(&row.question).is_some_and(|w| w == "who")
}

fn shape(answer: &str) -> Shape {
    let has_digit = answer.contains(char::is_numeric);
    if answer.len() == 4 && answer.parse().is_ok_and(|year: u16| (1000..2200).contains(&year)) {
        Shape::Year
    } else if has_digit && answer.chars().all(|c| c.is_numeric() || ".,".contains(c)) {
        Shape::Number
    } else if has_digit && is_date(answer) {
        Shape::Date
    } else if answer.starts_with(|c: char| c.is_numeric() || "$€£".contains(c)) {
        Shape::Amount
    } else if answer.contains(char::is_uppercase) {
        Shape::Name
    } else {
        Shape::Words
    }
}

fn is_date(answer: &str) -> bool {
    let is_month = |word: &str| word.len() >= 3 && MONTHS.iter().any(|m| m.starts_with(word));
    let parts: Vec<_> = answer.split(['-', '/']).collect();
    words(answer).any(|word| is_month(&word))
        || (parts.len() == 3 && parts.iter().all(|part| part.parse::<u16>().is_ok()))
}

/// The question without its subject and other names: `what is the capital of`.
fn template(row: &Row) -> Option<String> {
    let mut question = row.question.clone();
    let subject = Spellings::new(row.subject.as_slice());
    for mention in subject.find(&row.question).into_iter().rev() {
        question.replace_range(mention, " ");
    }
    let plain = plain_words(&question).join(" ");
    // "What is X?" says nothing of the answer.
    let says_something = plain.split(' ').any(|word| word != "what" && !GLUE.contains(&word));
    says_something.then(|| plain + "?")
}

/// The words that are not names or numbers, in lower case.
fn plain_words(question: &str) -> Vec<String> {
    let pieces = question.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_name = |word: &str| word.starts_with(|c: char| c.is_uppercase() || c.is_numeric());
    let plain = pieces.enumerate().filter(|&(at, word)| at == 0 || !is_name(word));
    plain.map(|(_, word)| word.to_lowercase()).collect()
}

/// Whether a word in lower case asks, in English.
pub(crate) fn is_asking(word: &str) -> bool {
    ["what", "which", "who", "whom", "where", "when", "how"].contains(&word)
}

/// What an English question asks for: `who`, `how tall`, or the noun after what or which.
fn asked_for(question: &str) -> Option<String> {
    let words = plain_words(question);
    let is_asking = |word: &String| is_asking(word);
    // Unless it opens the question, an earlier "who" or "which" only starts a clause.
    let opening = words.iter().take(2).position(is_asking);
    let at = opening
        .or_else(|| words.iter().position(|word| word == "what"))
        .or_else(|| words.iter().rposition(is_asking))?;
    let rest = &words[at + 1..];
    match words[at].as_str() {
        "what" | "which" => head_noun(rest).cloned(),
        "how" => rest.first().map(|measure| format!("how {measure}")),
        "whom" => Some("who".to_owned()),
        other => Some(other.to_owned()),
    }
}

/// The last word of the first phrase: `language` in "is the official language of".
fn head_noun(words: &[String]) -> Option<&String> {
    let is_glue = |word: &&String| GLUE.contains(&word.as_str());
    let is_verb = |word: &&String| ["ed", "s", "ing"].iter().any(|end| word.ends_with(end));
    let mut phrase = words.iter().skip_while(is_glue);
    let first = phrase.next()?;
    Some(phrase.take_while(|word| !is_glue(word) && !is_verb(word)).last().unwrap_or(first))
}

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
struct Usage {
    rows: usize,
    counts: HashMap<String, Counts>,
}

/// How one question asks.
struct Asking {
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
fn length_in_words(text: &str) -> usize {
    let terms = folded_terms(text);
    let characters = terms.iter().filter(|term| term.starts_with(is_unspaced)).count();
    terms.len() - characters + characters / 2
}

/// A first and a last name, which the passages never put after "the" or "in". Chinese and Japanese
/// part the names of foreigners with a dot.
fn looks_like_a_person(row: &Row) -> bool {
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
