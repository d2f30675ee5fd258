//! Turns text into the terms that BM25 matches.

use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, PreTokenizedStream, PreTokenizedString,
    RemoveLongFilter, Stemmer, StopWordFilter, TextAnalyzer, Token, Tokenizer,
};
use unicode_normalization::UnicodeNormalization;

/// Indexes record this. One that gives other terms needs a new name, beside this one.
pub(super) const NAME: &str = "english-2";
/// The first did not join words that a hyphen had broken. Whole words have the same terms in both.
pub(super) const SEARCHABLE: [&str; 2] = ["english-1", NAME];
/// The soft hyphen and the word joiner, which stand unseen inside a word.
const INVISIBLE: [char; 2] = ['\u{ad}', '\u{2060}'];
/// Leaves room for a SHA-256 in hexadecimal.
const MAX_TERM_BYTES: usize = 64;

/// The steps of Lucene's English analyzer, with accents folded.
pub(super) fn analyzer() -> TextAnalyzer {
    TextAnalyzer::builder(Words)
        .filter(RemoveLongFilter::limit(MAX_TERM_BYTES + 1))
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .filter(StopWordFilter::new(Language::English).expect("English has stop words"))
        .filter(Stemmer::new(Language::English))
        .build()
}

#[derive(Clone)]
struct Words;

impl Tokenizer for Words {
    type TokenStream<'a> = PreTokenizedStream;

    fn token_stream(&mut self, text: &str) -> PreTokenizedStream {
        let normal = (!text.is_ascii())
            .then(|| text.nfkc().filter(|c| !INVISIBLE.contains(c)).collect::<String>());
        let joined = broken_words(text);
        let token = |(position, word): (usize, &str)| Token {
            position,
            text: word.to_owned(),
            ..Token::default()
        };
        let words = words(normal.as_deref().unwrap_or(text)).into_iter();
        let tokens = words.chain(joined.iter().map(String::as_str)).enumerate().map(token);
        PreTokenizedString { text: String::new(), tokens: tokens.collect() }.into()
    }
}

/// Each word that a hyphen breaks at a line's end, made whole. Its halves stay terms as well, since
/// the hyphen of "well-known" looks the same there.
fn broken_words(text: &str) -> Vec<String> {
    let whole = |(line, next): (&str, &str)| {
        let start = line.trim_end().strip_suffix(['-', '‐', '\u{ad}'])?;
        let start = start.rsplit(|c: char| !c.is_alphabetic()).next()?;
        let end = next.trim_start().split(|c: char| !c.is_alphabetic()).next()?;
        (!start.is_empty() && !end.is_empty()).then(|| start.nfkc().chain(end.nfkc()).collect())
    };
    text.lines().zip(text.lines().skip(1)).filter_map(whole).collect()
}

/// Runs of letters and digits, without the possessive 's. Scripts that mark no word boundaries
/// give each character and each pair of neighbours instead.
fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let (mut word_start, mut neighbour) = (0, None);
    for (at, c) in text.char_indices().chain([(text.len(), ' ')]) {
        let stands_alone = is_unspaced(c) && c.is_alphanumeric();
        if !stands_alone && c.is_alphanumeric() {
            neighbour = None;
            continue;
        }
        let (before, word) = text[..at].split_at(word_start);
        let stem = before.strip_suffix(['\'', '’']).filter(|_| word.eq_ignore_ascii_case("s"));
        if !word.is_empty() && !stem.is_some_and(|stem| stem.ends_with(char::is_alphanumeric)) {
            words.push(word);
        }
        word_start = at + c.len_utf8();
        if stands_alone {
            words.extend(neighbour.into_iter().chain([at]).map(|from| &text[from..word_start]));
        }
        neighbour = stands_alone.then_some(at);
    }
    words
}

/// Thai, Lao, Burmese, Khmer, Chinese and Japanese, and Korean, which joins particles to a word.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        | '\u{2e80}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{3ffff}')
}

pub(super) fn terms(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    analyzer().token_stream(text).process(&mut |token| terms.push(token.text.clone()));
    terms
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored indexes hold these terms, so a new stemmer or word list must not change them.
    #[test]
    fn the_named_analyzer_keeps_its_terms() {
        for (text, expected) in [
            ("The Queen's horses are running", "queen hors run"),
            ("generously dying skies, universities", "generous die sky universiti"),
            ("Zu\u{308}rich ZÜRICH ﬁnal Ｗ２", "zurich zurich final w2"),
            ("title:\"Model S\" AND (x*) -y [1 TO 2]", "titl model s x y 1 2"),
            ("東京都、GPU版", "東 東京 京 京都 都 gpu 版"),
            ("Rück\u{ad}erstattung, well-\n known", "ruckerstattung well known wellknown"),
            ("Москва", "москва"),
            (&"x".repeat(65), ""),
        ] {
            assert_eq!(terms(text).join(" "), expected);
        }
    }
}
