//! Finds an answer in a text, whatever its case, accents, spacing or style of punctuation.

use std::ops::Range;

use unicode_normalization::char::decompose_canonical;

use super::Passage;

/// Words that are also codes and names: `IN` is India and `US` a country, `in` and `us` are not.
const SMALL_WORDS: [&str; 30] = [
    "a", "am", "an", "and", "are", "as", "at", "be", "by", "can", "do", "for", "he", "i", "if",
    "in", "is", "it", "me", "my", "of", "on", "or", "per", "so", "the", "to", "us", "was", "we",
];

/// The lower-case words of a text.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    let pieces = text.split(|c: char| !c.is_alphanumeric());
    pieces.filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// A question, subject or answer without its case, spacing and punctuation.
pub(super) fn comparable(text: &str) -> String {
    match words(text).collect::<Vec<_>>().join(" ") {
        plain if plain.is_empty() => text.to_owned(),
        plain => plain,
    }
}

/// The ways to write one answer.
#[derive(Clone)]
pub(crate) struct Spellings(Vec<String>);

impl Spellings {
    pub fn new(answers: &[String]) -> Self {
        let mut spellings = Vec::new();
        for answer in answers {
            let folded = fold(answer.trim()).0;
            let bare = folded.trim_matches(['"', '.', ',', ' ']);
            let articles = ["the ", "a ", "an "];
            spellings.extend(articles.iter().find_map(|a| bare.strip_prefix(a)).map(str::to_owned));
            spellings.push(bare.to_owned());
            // The stop of "U.S." belongs to it; that of "Lima." belongs to the sentence.
            if bare.contains('.') {
                spellings.push(folded);
            }
        }
        spellings.retain(|spelling| !spelling.is_empty());
        spellings.sort();
        spellings.dedup();
        Self(spellings)
    }

    /// Where the answer stands as whole words, in order. Mentions that overlap are one.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let (folded, origins) = fold(text);
        let mut found = Vec::new();
        for spelling in &self.0 {
            for (start, _) in folded.match_indices(spelling) {
                let end = start + spelling.len();
                let range = origins[start]..origins[end];
                let is_plain_word = SMALL_WORDS.contains(&spelling.as_str())
                    && text[range.clone()].contains(char::is_lowercase);
                if is_edge(&folded, start) && is_edge(&folded, end) && !is_plain_word {
                    found.push(range);
                }
            }
        }
        found.sort_by_key(|range| range.start);
        found.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        found
    }

    pub fn are_in(&self, text: &str) -> bool {
        !self.find(text).is_empty()
    }

    pub fn are_in_passages(&self, passages: &[Passage]) -> bool {
        texts(passages).any(|text| self.are_in(text))
    }

    /// As `are_in`, but a longer word counts too: "Iranian" gives Iran away.
    pub fn show_through(&self, text: &str) -> bool {
        let folded = fold(text).0;
        let mut telling = self.0.iter().filter(|spelling| spelling.chars().count() >= 4);
        telling.any(|spelling| folded.contains(spelling)) || self.are_in(text)
    }
}

/// Every title and text.
pub(super) fn texts(passages: &[Passage]) -> impl Iterator<Item = &String> {
    passages.iter().flat_map(|passage| passage.title.iter().chain([&passage.text]))
}

/// The text as it is compared, and for each of its bytes (and its end) the offset in the original.
fn fold(text: &str) -> (String, Vec<usize>) {
    let mut folded = String::with_capacity(text.len());
    let mut origins = Vec::with_capacity(text.len() + 1);
    for (at, c) in text.char_indices() {
        let c = fold_char(c);
        if c != ' ' || !folded.ends_with(' ') {
            folded.push(c);
            origins.resize(folded.len(), at);
        }
    }
    origins.push(text.len());
    (folded, origins)
}

fn fold_char(c: char) -> char {
    match c {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '-' | '‐'..='—' => ' ',
        'ς' => 'σ',
        _ if c.is_whitespace() => ' ',
        'À'..='ɏ' | 'Ḁ'..='ỿ' => {
            let mut letter = None;
            decompose_canonical(c, |part| letter = letter.or(Some(part)));
            letter.unwrap_or(c).to_lowercase().next().unwrap_or(c)
        }
        _ => c.to_lowercase().next().unwrap_or(c),
    }
}

/// Whether a word or number may start or end here: not inside `Limassol`, nor inside `8.5`.
fn is_edge(text: &str, at: usize) -> bool {
    // Thai, Chinese, Japanese and Korean join a name to what follows it.
    let in_word =
        |c: char| c.is_alphanumeric() && !matches!(c, '\u{e00}'..='\u{eff}' | '\u{2e80}'..);
    let (before, after) = text.split_at(at);
    let is_digit = |c: char| c.is_ascii_digit();
    let marks = ['.', ','];
    let in_number = (before.ends_with(is_digit)
        && after.strip_prefix(marks).is_some_and(|rest| rest.starts_with(is_digit)))
        || (after.starts_with(is_digit)
            && before.strip_suffix(marks).is_some_and(|rest| rest.ends_with(is_digit)));
    !(in_number || before.ends_with(in_word) && after.starts_with(in_word))
}
