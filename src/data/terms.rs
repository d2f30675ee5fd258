//! Text as the terms in which answers are compared: words, numbers and symbols, whatever their
//! case, accents, spacing or style of punctuation.

use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// Words that are also codes and names: `IN` is India and `US` a country, `in` and `us` are not.
pub(crate) const SMALL_WORDS: [&str; 30] = [
    "a", "am", "an", "and", "are", "as", "at", "be", "by", "can", "do", "for", "he", "i", "if",
    "in", "is", "it", "me", "my", "of", "on", "or", "per", "so", "the", "to", "us", "was", "we",
];
/// Each of these is a term of its own, so $40 is not €40.
const SYMBOLS: &str = "$€£¥₹₩₽¢%‰°&+#=<>≤≥±@";

/// A word, a number with its sign and decimals, or a symbol. In scripts without spaces, a character.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Term {
    /// As it is compared.
    pub folded: String,
    /// Where it stands in its text.
    pub range: Range<usize>,
}

pub(crate) fn terms(text: &str) -> Vec<Term> {
    let (folded, origins) = fold(text);
    let edges =
        (0..=folded.len()).filter(|&at| folded.is_char_boundary(at) && is_edge(&folded, at));
    let edges: Vec<usize> = edges.collect();
    let mut found = Vec::new();
    for pair in edges.windows(2) {
        let piece = &folded[pair[0]..pair[1]];
        if piece.contains(|c: char| c.is_alphanumeric() || SYMBOLS.contains(c)) {
            found
                .push(Term { folded: piece.to_owned(), range: origins[pair[0]]..origins[pair[1]] });
        }
    }
    found
}

pub(crate) fn folded_terms(text: &str) -> Vec<String> {
    terms(text).into_iter().map(|term| term.folded).collect()
}

/// The text as it is compared, and for each of its bytes (and its end) the offset in the original.
/// A dash becomes a space unless it is a sign, and 1,000 becomes 1000.
pub(super) fn fold(text: &str) -> (String, Vec<usize>) {
    let mut folded = String::with_capacity(text.len());
    let mut origins = Vec::with_capacity(text.len() + 1);
    for (at, original) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + original.len_utf8()..]);
        let c = match original {
            '-' | '−' | '–' if is_sign(before, after) => '-',
            ',' | '٬' if groups_thousands(before, after) => continue,
            // Accents that stand apart from their letter, and the soft hyphen.
            '\u{300}'..='\u{36f}' | '\u{ad}' => continue,
            _ => fold_char(original),
        };
        if c != ' ' || !folded.ends_with(' ') {
            folded.push(c);
            origins.resize(folded.len(), at);
        }
    }
    origins.push(text.len());
    (folded, origins)
}

fn is_digit(c: char) -> bool {
    c.is_numeric()
}

/// As in -40 and in the blood group AB-, but not in 1939-1945 or COVID-19.
fn is_sign(before: &str, after: &str) -> bool {
    let capitals = before.chars().rev().take(4).take_while(|c| c.is_uppercase()).count();
    let leads_number = after.starts_with(is_digit)
        && !before.ends_with(in_word)
        && !before.ends_with(['%', '°', '-']);
    let ends_code = (1..=3).contains(&capitals) && !after.starts_with(|c| in_word(c) || c == '-');
    leads_number || ends_code
}

fn groups_thousands(before: &str, after: &str) -> bool {
    before.ends_with(is_digit) && after.chars().take(4).take_while(|&c| is_digit(c)).count() == 3
}

fn fold_char(c: char) -> char {
    match c {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '-' | '‐'..='—' | '−' => ' ',
        'ς' => 'σ',
        '٫' => '.',
        '٪' => '%',
        _ if !c.is_ascii()
            && c.is_numeric()
            && let Some(digit) = ascii_digit(c) =>
        {
            digit
        }
        _ if c.is_whitespace() => ' ',
        // Latin letters with accents, and the wide forms of ASCII.
        'À'..='ɏ' | 'Ḁ'..='ỿ' | '！'..='～' => {
            let mut letter = None;
            decompose_compatible(c, |part| letter = letter.or(Some(part)));
            letter.unwrap_or(c).to_lowercase().next().unwrap_or(c)
        }
        _ => c.to_lowercase().next().unwrap_or(c),
    }
}

/// Unicode gives each script's digits ten places in a row, from its zero.
fn ascii_digit(c: char) -> Option<char> {
    let zeros = "٠۰߀०০੦૦୦௦౦೦൦๐໐༠၀០᠐".chars();
    zeros.filter_map(|zero| char::from_digit(u32::from(c).checked_sub(zero.into())?, 10)).next()
}

/// Thai, Lao, Burmese, Khmer, Chinese, Japanese and Korean join a name to what follows it, so no
/// character of theirs holds its neighbours in a word.
pub(super) fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..)
}

fn in_word(c: char) -> bool {
    (c.is_alphanumeric() || is_combining_mark(c)) && !is_unspaced(c)
}

/// Whether a term of folded text may start or end here: not inside `Limassol`, `8.5`, `-40` or `C++`.
pub(super) fn is_edge(text: &str, at: usize) -> bool {
    let (before, after) = text.split_at(at);
    let joiners = ['.', ',', '/', ':'];
    let before_joiner = before.ends_with(is_digit)
        && after.strip_prefix(joiners).is_some_and(|rest| rest.starts_with(is_digit));
    let after_joiner = after.starts_with(is_digit)
        && before.strip_suffix(joiners).is_some_and(|rest| rest.ends_with(is_digit));
    let after_sign = after.starts_with(is_digit)
        && (before.ends_with('-') || before.ends_with(" .") || before == ".");
    let suffixes = ['+', '#', '-'];
    let before_suffix = before.strip_suffix('+').unwrap_or(before).ends_with(in_word)
        && after.strip_prefix(suffixes).is_some_and(|rest| !rest.starts_with(in_word));
    let is_inside_word = before.ends_with(in_word) && after.starts_with(in_word);
    !(before_joiner || after_joiner || after_sign || before_suffix || is_inside_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_points_and_symbols_stay_with_their_terms() {
        for (text, expected) in [
            ("It’s −40.5°C, not .5!", "it|s|-40.5|°|c|not|.5"),
            ("1939–1945: COVID-19", "1939|1945|covid|19"),
            ("C++, C# or AB-; a+b", "c++|c#|or|ab-|a|+|b"),
            ("1,000,000 and 1,5 of 1/2", "1000000|and|1,5|of|1/2"),
            ("《北京》是２０２４年", "北|京|是|2024|年"),
            ("दिल्ली। Bogota\u{301} Bogotá", "दिल्ली|bogota|bogota"),
        ] {
            let found: Vec<String> = terms(text).into_iter().map(|term| term.folded).collect();
            assert_eq!(found.join("|"), expected);
        }
    }
}
