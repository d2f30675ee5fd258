//! Finds an answer in a text, whatever its case, accents, spacing or style of punctuation.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Passage;
use super::terms::{SMALL_WORDS, fold, folded_terms, is_edge};

/// The lower-case words of a text.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    let pieces = text.split(|c: char| !c.is_alphanumeric());
    pieces.filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// A question, subject or answer without its case, spacing and punctuation. Signs and symbols
/// stay, so C++ is not C.
pub(crate) fn comparable(text: &str) -> String {
    match folded_terms(text).join(" ") {
        plain if plain.is_empty() => text.to_owned(),
        plain => plain,
    }
}

/// The words that say what an English text is about, without their commonest endings.
pub(super) fn topic_words(text: &str) -> Vec<String> {
    let asking = "did does from had has have how long many much name s t that there this were what \
        when where which who whom whose why will with you your";
    let is_grammar =
        |word: &str| SMALL_WORDS.contains(&word) || asking.split(' ').any(|it| it == word);
    let stem = |word: String| {
        let stems = ["ing", "ed", "es", "s", "e"].iter().filter_map(|end| word.strip_suffix(end));
        stems.into_iter().find(|stem| stem.len() >= 3).unwrap_or(&word).to_owned()
    };
    folded_terms(text).into_iter().filter(|word| !is_grammar(word)).map(stem).collect()
}

/// The ways to write one answer.
#[derive(Clone)]
pub(crate) struct Spellings {
    /// Folded and sorted.
    spellings: Vec<String>,
    /// The lengths that they have, so that a search takes no longer for more of them.
    lengths: BTreeSet<usize>,
}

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
        Self { lengths: spellings.iter().map(String::len).collect(), spellings }
    }

    /// The spellings with which a folded text starts.
    fn opening<'a>(&self, folded: &'a str) -> impl Iterator<Item = &'a str> {
        let starts = self.lengths.iter().filter_map(|&length| folded.get(..length));
        starts.filter(|&start| self.spellings.binary_search_by(|it| it.as_str().cmp(start)).is_ok())
    }

    /// Where the answer stands as whole words, in order. Mentions that overlap are one.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.spellings.is_empty() {
            return Vec::new();
        }
        let (folded, origins) = fold(text);
        let mut found = Vec::new();
        for (start, _) in folded.char_indices() {
            for spelling in self.opening(&folded[start..]) {
                let end = start + spelling.len();
                let range = origins[start]..origins[end];
                let is_plain_word = SMALL_WORDS.contains(&spelling)
                    && text[range.clone()].contains(char::is_lowercase);
                if is_edge(&folded, start) && is_edge(&folded, end) && !is_plain_word {
                    found.push(range);
                }
            }
        }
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
        let mut found = folded.char_indices().flat_map(|(start, _)| self.opening(&folded[start..]));
        found.any(|spelling| spelling.chars().count() >= 4) || self.are_in(text)
    }

    pub(super) fn show_through_passages(&self, passages: &[Passage]) -> bool {
        texts(passages).any(|text| self.show_through(text))
    }
}

/// Every title and text.
pub(super) fn texts(passages: &[Passage]) -> impl Iterator<Item = &String> {
    passages.iter().flat_map(|passage| passage.title.iter().chain([&passage.text]))
}
