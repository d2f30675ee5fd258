//! Turns text into the terms that BM25 matches.

use std::ops::Range;

use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, PreTokenizedStream, PreTokenizedString,
    RemoveLongFilter, Stemmer, StopWordFilter, TextAnalyzer, Token, Tokenizer,
};
use unicode_normalization::UnicodeNormalization;

/// Indexes record this. An analyzer that gives other terms needs a new name.
pub(super) const NAME: &str = "english-3";
/// The stop words that may be a name in capitals, as in "IT desk" or "gate A".
const SHORT_STOP_WORDS: [&str; 15] =
    ["A", "AN", "AS", "AT", "BE", "BY", "IF", "IN", "IS", "IT", "NO", "OF", "ON", "OR", "TO"];
/// The soft hyphen and the word joiner, which stand unseen inside a word.
const INVISIBLE: [char; 2] = ['\u{ad}', '\u{2060}'];
/// Leaves room for a SHA-256 in hexadecimal.
const MAX_TERM_BYTES: usize = 64;

/// A query must get the terms that its index's analyzer would give it.
#[derive(Clone, Copy)]
pub(super) struct Analyzer {
    /// Whether `C#`, `4.3` and `IT` are terms of their own.
    keeps_names: bool,
}

impl Analyzer {
    pub const CURRENT: Self = Self { keeps_names: true };

    pub fn named(name: &str) -> Option<Self> {
        match name {
            // The first did not join words that a hyphen had broken. Whole words have the same
            // terms in both.
            "english-1" | "english-2" => Some(Self { keeps_names: false }),
            NAME => Some(Self::CURRENT),
            _ => None,
        }
    }

    /// Those of Lucene's English analyzer, with accents folded.
    pub fn steps(self) -> TextAnalyzer {
        TextAnalyzer::builder(self)
            .filter(RemoveLongFilter::limit(MAX_TERM_BYTES + 1))
            .filter(LowerCaser)
            .filter(AsciiFoldingFilter)
            .filter(StopWordFilter::new(Language::English).expect("English has stop words"))
            .filter(Stemmer::new(Language::English))
            .build()
    }

    pub fn terms(self, text: &str) -> Vec<String> {
        let mut terms = Vec::new();
        self.steps().token_stream(text).process(&mut |token| terms.push(token.text.clone()));
        terms
    }

    fn normal_form(self, text: &str) -> String {
        // NFKC would turn 10⁶ into 106, and 1½ into 11⁄2.
        let is_small = |c| matches!(c, '²' | '³' | '¹' | '¼'..='¾' | '⁰'..='₉' | '⅐'..='⅞');
        let (mut spaced, mut done) = (String::new(), 0);
        for (at, _) in text.match_indices(is_small).filter(|_| self.keeps_names) {
            if text[..at].ends_with(|c: char| c.is_ascii_digit()) {
                spaced.extend([&text[done..at], " "]);
                done = at;
            }
        }
        spaced.push_str(&text[done..]);
        // NFKC is slow, and most words of most texts are ASCII, which it leaves as it is.
        let mut normal = String::with_capacity(spaced.len());
        for word in spaced.split_inclusive(' ') {
            if word.is_ascii() {
                normal.push_str(word);
            } else {
                normal.extend(word.nfkc().filter(|c| !INVISIBLE.contains(c)));
            }
        }
        normal
    }
}

impl Tokenizer for Analyzer {
    type TokenStream<'a> = PreTokenizedStream;

    fn token_stream(&mut self, text: &str) -> PreTokenizedStream {
        let normal = (!text.is_ascii()).then(|| self.normal_form(text));
        let normal = normal.as_deref().unwrap_or(text);
        let (mut terms, mut done) = (Vec::new(), 0);
        for word in words(normal) {
            let is_plain = word.end - word.start > 2 && normal.as_bytes()[word.end - 1] > b'9';
            if !self.keeps_names || is_plain && word.start >= done {
                terms.push(normal[word].to_owned());
            } else if word.start >= done || !normal[word.clone()].is_ascii() {
                done = add_name(normal, word, &mut terms);
            }
        }
        terms.extend(broken_words(text));
        let token = |(position, text)| Token { position, text, ..Token::default() };
        let tokens = terms.into_iter().enumerate().map(token);
        PreTokenizedString { text: String::new(), tokens: tokens.collect() }.into()
    }
}

/// Adds a word with the signs that belong to it, and returns where they end.
fn add_name(text: &str, Range { start, mut end }: Range<usize>, terms: &mut Vec<String>) -> usize {
    let (word, rest) = (&text[start..end], &text[end..]);
    let last = word.as_bytes()[word.len() - 1];
    if last.is_ascii_digit() {
        while let [b'.' | b',', b'0'..=b'9', ..] = text.as_bytes()[end..] {
            end += 1 + text[end + 1..].bytes().take_while(u8::is_ascii_alphanumeric).count();
        }
        add_number(&text[start..end], terms);
    } else if word.len() > 2 || !last.is_ascii_alphabetic() {
        terms.push(word.to_owned());
    } else if let Some(sign) = ["++", "#"].into_iter().find(|sign| {
        rest.strip_prefix(sign).is_some_and(|after| !after.starts_with(char::is_alphabetic))
    }) {
        terms.push(format!("{word}{sign}"));
    } else {
        let opens_sentence = || {
            let before = text[..start].trim_end_matches([' ', '"', '(', '-', '*']);
            rest.starts_with(' ')
                && (before.is_empty() || before.ends_with(['.', '!', '?', ':', '\n']))
        };
        let is_name = last.is_ascii_uppercase()
            && SHORT_STOP_WORDS.contains(&word)
            && !(word == "A" && opens_sentence());
        // No word of a text ends so, and the mark hides this one from the list of stop words.
        terms.push(if is_name { format!("{word}_") } else { word.to_owned() });
    }
    end
}

/// Such as `4.3`, `1,200`, `v2.1.7` or `1,2,3`.
fn add_number(number: &str, terms: &mut Vec<String>) {
    if !number.contains(['.', ',']) {
        return terms.push(number.to_owned());
    }
    let number = number
        .strip_prefix(['v', 'V'])
        .filter(|it| it.starts_with(char::is_numeric))
        .unwrap_or(number);
    let groups: Vec<_> = number.split(',').collect();
    let is_thousand = |group: &&str| group.bytes().take_while(u8::is_ascii_digit).count() == 3;
    let whole = match groups[..] {
        [_, ref rest @ ..] if rest.iter().all(is_thousand) => groups.concat(),
        [_, _] => groups.join("."),
        _ => return terms.extend(groups.into_iter().map(str::to_owned)),
    };
    // Version 2.1.7 is also found as 2.1, and 2.5kg as 2.5.
    let end = whole.match_indices('.').nth(1).map_or(whole.len(), |(at, _)| at);
    let start = whole[..end].trim_end_matches(char::is_alphabetic);
    terms.extend((start != whole).then(|| start.to_owned()));
    terms.push(whole);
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
fn words(text: &str) -> Vec<Range<usize>> {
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
            words.push(word_start..at);
        }
        word_start = at + c.len_utf8();
        if stands_alone {
            words.extend(neighbour.into_iter().chain([at]).map(|from| from..word_start));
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
            ("title:\"Model S\" AND (x*) -y [1 to 2]", "titl model s x y 1 2"),
            ("東京都、GPU版", "東 東京 京 京都 都 gpu 版"),
            ("Rück\u{ad}erstattung, well-\n known", "ruckerstattung well known wellknown"),
            ("Москва", "москва"),
            (&"x".repeat(65), ""),
        ] {
            for name in ["english-2", NAME] {
                assert_eq!(Analyzer::named(name).unwrap().terms(text).join(" "), expected);
            }
        }
    }

    #[test]
    fn short_names_and_numbers_are_told_apart() {
        for (text, before, expected) in [
            ("C, C# and C++17 at x#y", "c c c 17 x y", "c c# c++ 17 x y"),
            ("A desk: it is IT. A gate, gate A", "desk gate gate", "desk it_ gate gate a_"),
            ("4.3, 3,4 and v2.1.7.", "4 3 3 4 v2 1 7", "4.3 3.4 2.1 2.1.7"),
            ("1,200.50 or 1,2,3 in 10⁶", "1 200 50 1 2 3 106", "1200.50 1 2 3 10 6"),
        ] {
            let terms = |name| Analyzer::named(name).unwrap().terms(text).join(" ");
            assert_eq!([terms("english-2"), terms(NAME)], [before, expected]);
        }
    }
}
