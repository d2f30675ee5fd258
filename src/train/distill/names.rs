//! Names that no model has seen.

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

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
pub(super) fn invented_like(real: &str, random: &mut impl Rng) -> String {
    let words: Vec<String> =
        real.split_whitespace().take(2).map(|_| invented_word(random)).collect();
    let name = words.join(" ");
    if real.starts_with(char::is_lowercase) { name.to_lowercase() } else { name }
}
