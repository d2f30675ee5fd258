//! Which answers can stand in for each other, judged by their look and by what the question asks.

use crate::data::Row;
use crate::data::mentions::{Spellings, words};

const MONTHS: [&str; 12] = [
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

/// Rows of one kind may swap answers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    shape: Shape,
    asked: String,
}

/// The kinds that a row belongs to, the narrowest first.
pub(super) fn kinds(row: &Row) -> Vec<Kind> {
    let shape = shape(&row.answers[0]);
    let is_telling = matches!(shape, Shape::Year | Shape::Number | Shape::Date);
    let asked = [template(row), asked_for(&row.question), is_telling.then(String::new)];
    asked.into_iter().flatten().map(|asked| Kind { shape, asked }).collect()
}

pub(super) fn is_person(row: &Row) -> bool {
    shape(&row.answers[0]) == Shape::Name && asked_for(&row.question).is_some_and(|w| w == "who")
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

/// What an English question asks for: `who`, `how tall`, or the noun after what or which.
fn asked_for(question: &str) -> Option<String> {
    let words = plain_words(question);
    let is_asking = |word: &String| {
        ["what", "which", "who", "whom", "where", "when", "how"].contains(&word.as_str())
    };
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
