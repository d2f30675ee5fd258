//! A question's subject, and names that no model has seen to put in its place.

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use crate::data::conflict::swap::replace;
use crate::data::{Row, Spellings};

const ONSETS: [&str; 28] = [
    "b", "br", "c", "ch", "d", "dr", "f", "g", "gl", "h", "j", "k", "kr", "l", "m", "n", "p", "qu",
    "r", "s", "sh", "st", "t", "th", "v", "w", "y", "z",
];
const VOWELS: [&str; 8] = ["a", "a", "e", "e", "i", "o", "u", "ai"];
const CODAS: [&str; 12] = ["", "", "", "", "l", "n", "r", "s", "m", "ck", "nd", "rt"];

/// A capitalised word of two or three syllables.
pub(super) fn invented_word(random: &mut impl Rng) -> String {
    let mut word = String::new();
    for _ in 0..random.random_range(2..=3) {
        for sounds in [&ONSETS[..], &VOWELS, &CODAS] {
            word += sounds.choose(random).expect("there are sounds");
        }
    }
    word[..1].make_ascii_uppercase();
    word
}

/// As many words as the real name has, up to two, and in its case.
fn invented_like(real: &str, random: &mut impl Rng) -> String {
    let words: Vec<String> =
        real.split_whitespace().take(2).map(|_| invented_word(random)).collect();
    let name = words.join(" ");
    if real.starts_with(char::is_lowercase) { name.to_lowercase() } else { name }
}

/// What a question is about: the row's `subject`, or else the question's longest run of capitalised
/// words. Either must stand in the question and in the passages, to be replaced in both.
pub(super) fn subject_of(row: &Row) -> Option<String> {
    let words = row.question.split_whitespace().skip(1);
    let words: Vec<&str> =
        words.map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())).collect();
    let names =
        words.split(|word| !word.starts_with(char::is_uppercase)).map(|name| name.join(" "));
    let subject = row
        .subject
        .clone()
        .or_else(|| names.filter(|name| name.len() > 1).max_by_key(String::len))?;
    let spellings = Spellings::new(std::slice::from_ref(&subject));
    (spellings.are_in(&row.question) && spellings.are_in_passages(&row.passages)).then_some(subject)
}

/// Gives the row's subject a name that no model knows, and returns the old name and the new.
pub(super) fn rename_subject(row: &mut Row, random: &mut impl Rng) -> Option<(Spellings, String)> {
    let subject = subject_of(row)?;
    let name = invented_like(&subject, random);
    let subject = Spellings::new(&[subject]);
    let texts = row.passages.iter_mut().flat_map(|it| it.title.iter_mut().chain([&mut it.text]));
    for text in texts.chain([&mut row.question]) {
        *text = replace(text, &subject, &name);
    }
    row.subject = Some(name.clone());
    Some((subject, name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Passage;

    #[test]
    fn a_row_without_a_subject_is_about_the_longest_name_in_its_question() {
        let subject = |question: &str| {
            let passages = vec![Passage::new("I know that Costa Rica uses the colón.")];
            subject_of(&Row { passages, ..Row::new(question, Vec::new()) })
        };
        assert_eq!(subject("Which money do I need in 'Costa Rica'?").unwrap(), "Costa Rica");
        assert_eq!((subject("What do I pay with?"), subject("And in Peru?")), (None, None));
    }
}
