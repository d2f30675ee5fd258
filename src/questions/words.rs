//! The words of a sentence, and what each looks like.

use std::ops::Range;

use crate::data::conflict::MONTHS;

pub(super) const CURRENCIES: [char; 3] = ['$', '€', '£'];

/// A word without the punctuation around it.
pub(super) struct Word<'a> {
    pub text: &'a str,
    pub range: Range<usize>,
    /// The punctuation after it.
    pub closing: &'a str,
    pub is_bracketed: bool,
}

impl Word<'_> {
    pub fn is_number(&self) -> bool {
        self.text.trim_start_matches(CURRENCIES).starts_with(char::is_numeric)
    }

    pub fn is_name(&self) -> bool {
        self.text.starts_with(char::is_uppercase) && self.text != "I"
    }

    /// Any first word has a capital, unlike the later letters of SQLite.
    pub fn has_inner_capital(&self) -> bool {
        self.text.chars().skip(1).any(char::is_uppercase)
    }

    /// As `max_size`, `fork()` or `KeepAlive` is.
    pub fn is_identifier(&self) -> bool {
        let mut pairs = self.text.chars().zip(self.text.chars().skip(1));
        self.text.contains('_')
            || self.closing.starts_with("()")
            || pairs.any(|(first, second)| first.is_lowercase() && second.is_uppercase())
    }

    pub fn is_plural(&self) -> bool {
        !self.is_number()
            && self.text.len() > 3
            && self.text.ends_with('s')
            && !self.text.ends_with("ss")
    }

    pub fn is_one_of(&self, words: &str) -> bool {
        words.split(' ').any(|word| word.eq_ignore_ascii_case(self.text))
    }

    pub fn is_month(&self) -> bool {
        self.is_name() && MONTHS.iter().any(|it| it.eq_ignore_ascii_case(self.text))
    }
}

pub(super) fn words(sentence: &str) -> Vec<Word<'_>> {
    let (mut words, mut at, mut depth) = (Vec::new(), 0, 0_usize);
    for piece in sentence.split(' ') {
        let opened =
            piece.trim_start_matches(|c: char| !c.is_alphanumeric() && !CURRENCIES.contains(&c));
        let text = opened.trim_end_matches(|c: char| !c.is_alphanumeric() && !"%+#".contains(c));
        let text = text.strip_suffix("'s").or(text.strip_suffix("’s")).unwrap_or(text);
        let start = at + piece.len() - opened.len();
        depth += piece.matches(['(', '[']).count();
        words.push(Word {
            text,
            range: start..start + text.len(),
            closing: &opened[text.len()..],
            is_bracketed: depth > 0,
        });
        depth = depth.saturating_sub(piece.matches([')', ']']).count());
        at += piece.len() + 1;
    }
    words
}

pub(super) fn is_year(text: &str) -> bool {
    text.parse().is_ok_and(|year: u16| (1100..2040).contains(&year))
}
