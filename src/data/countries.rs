//! The names and adjectives of countries: "USA" is the United States, and "Dutch" gives the
//! Netherlands away.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::terms::folded_terms;

/// Each name and adjective is a list of folded terms.
pub(crate) struct Country {
    pub names: Vec<Vec<String>>,
    pub adjectives: Vec<Vec<String>>,
}

/// The country that has this name or adjective.
pub(crate) fn country(phrase: &[String]) -> Option<&'static Country> {
    static COUNTRIES: LazyLock<Vec<Country>> = LazyLock::new(|| {
        let phrases = |list: &str| list.split(", ").map(folded_terms).collect();
        let lines = include_str!("countries.txt").lines().filter_map(|it| it.split_once(": "));
        lines
            .map(|(names, of)| Country { names: phrases(names), adjectives: phrases(of) })
            .collect()
    });
    static BY_PHRASE: LazyLock<HashMap<&[String], &Country>> = LazyLock::new(|| {
        let entries = |country: &'static Country| {
            country.names.iter().chain(&country.adjectives).map(move |it| (&it[..], country))
        };
        COUNTRIES.iter().flat_map(entries).collect()
    });
    BY_PHRASE.get(phrase).copied()
}

/// The country that a text names, with or without its article.
pub(super) fn named_country(text: &str) -> Option<&'static Country> {
    let terms = folded_terms(text);
    let name = &terms[usize::from(terms.first()? == "the")..];
    country(name).filter(|country| country.names.iter().any(|it| it == name))
}

/// Whether English puts "the" before this name of a country.
pub(super) fn takes_article(name: &str) -> bool {
    let marks = "united republic union federation netherlands bahamas gambia philippines maldives \
        comoros seychelles us usa uk uae ussr u";
    folded_terms(name).iter().any(|term| marks.split(' ').any(|mark| mark == term))
}
