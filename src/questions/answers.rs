//! What kind of question a date, a number or a name answers.

use std::ops::Range;

use super::words::{CURRENCIES, Word, is_year};
use crate::data::terms::folded_terms;

/// What technical texts call the things that have an identifier for a name.
const THINGS: &str = "algorithm argument attribute class command daemon directive directory \
    extension file flag function header keyword library method module option package parameter \
    pragma program protocol server service setting table tool utility variable";

/// How English questions begin that ask for an explanation, a list, or a yes or no.
const OPEN_BEGINNINGS: &str = "why, how can, how do, how does, how is, what are, what can, \
    what changes, what happens, what is a, what is an, what is one, what is the main, \
    what is the purpose, what is the reason, what is the significance, \
    is, are, can, do, does, has, have";

/// What an answer is, as far as the English words around it tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Date,
    Version,
    /// A number of the things that are named after it.
    Count,
    /// A limit, a default, a price or a length of time.
    Value,
    /// Whoever did something.
    Doer,
    Place,
    /// What something is called.
    Term,
    /// The name of one of [`THINGS`].
    Identifier(&'static str),
    Unclear,
}

#[derive(Debug)]
pub(super) struct Answer {
    pub text: String,
    pub kind: Kind,
}

impl Answer {
    /// How a question for it begins.
    pub fn opening(&self) -> Option<String> {
        Some(match self.kind {
            Kind::Date => "When".to_owned(),
            Kind::Version => "Which version".to_owned(),
            Kind::Count => "How many".to_owned(),
            Kind::Value | Kind::Term => "What".to_owned(),
            Kind::Doer => "Who".to_owned(),
            Kind::Place => "Where".to_owned(),
            Kind::Identifier(thing) => format!("Which {thing}"),
            Kind::Unclear => return None,
        })
    }

    /// Whether the other is another name of the same kind, and so could be a false answer.
    pub fn is_name_like(&self, other: &Self) -> bool {
        let is_same_kind = matches!(
            (self.kind, other.kind),
            (Kind::Doer, Kind::Doer)
                | (Kind::Place, Kind::Place)
                | (Kind::Identifier(_), Kind::Identifier(_))
        );
        is_same_kind && self.text != other.text
    }
}

/// Whether a question asks for a name or a number, as far as its English beginning tells.
pub(super) fn has_short_answer(question: &str) -> bool {
    let words = folded_terms(question);
    !OPEN_BEGINNINGS.split(", ").any(|beginning| words.starts_with(&folded_terms(beginning)))
}

/// Whether these words lead up to a default, as in "timeout (default: 30 seconds)".
pub(super) fn is_default(before: &[Word]) -> bool {
    before.last().is_some_and(|it| it.is_one_of("default"))
}

/// Of the answer that is this `phrase` of a sentence's `words`.
pub(super) fn kind(words: &[Word], phrase: Range<usize>) -> Kind {
    let (before, after) = (&words[..phrase.start], &words[phrase.end..]);
    let phrase = &words[phrase];
    let is_english = words.iter().any(|it| it.is_one_of("the is are were of by to and"));
    if is_default(before) && phrase[0].is_number() {
        return Kind::Value;
    }
    // Punctuation cuts a phrase off from the words that would tell its kind.
    let before = if before.last().is_some_and(|it| it.closing.is_empty()) { before } else { &[] };
    let is_open_ended =
        phrase.last().is_some_and(|it| it.closing.trim_matches(['(', ')']).is_empty());
    let after = if is_open_ended { after } else { &[] };
    match &phrase[0] {
        _ if !is_english => Kind::Unclear,
        first if first.is_number() || first.is_month() => kind_of_figure(before, phrase, after),
        _ => kind_of_name(before, phrase, after),
    }
}

fn kind_of_figure(before: &[Word], phrase: &[Word], after: &[Word]) -> Kind {
    let follows = |cues: &str| before.last().is_some_and(|it| it.is_one_of(cues));
    let first = &phrase[0];
    let is_iso_date = first.text.len() == 10 && first.text.split('-').count() == 3;
    let is_dated = phrase.iter().any(Word::is_month) && phrase.iter().any(|it| is_year(it.text));
    let is_dotted = first.text.contains('.') && phrase.len() == 1;
    // As in "RFC 12".
    let is_label = before
        .last()
        .is_some_and(|it| it.is_name() && (before.len() > 1 || it.has_inner_capital()));
    let is_formula = first.text.contains(['-', '*', '+', '^', '/', 'x']);
    let is_trivial = phrase.len() == 1 && ["0", "1"].contains(&first.text);
    let has_sign = first.text.ends_with('%') || first.text.starts_with(CURRENCIES);
    let counted = after.iter().take(3).take_while(|it| !it.is_one_of("a an the in of to or and"));
    if is_dated || is_iso_date || (is_year(first.text) && follows("in since until year during")) {
        Kind::Date
    } else if is_dotted && (follows("version release") || is_label) {
        // Where a version only names the subject, it is no news.
        let is_news = before.iter().rev().take(3).any(|it| it.is_one_of("in since with until of"));
        if is_news { Kind::Version } else { Kind::Unclear }
    } else if is_label || is_formula || is_trivial || phrase.iter().any(Word::is_month) {
        Kind::Unclear
    } else if has_sign || follows("is to be was port") {
        Kind::Value
    } else if phrase.iter().chain(counted).any(Word::is_plural) {
        Kind::Count
    } else if phrase.len() > 1 || follows("of") {
        Kind::Value
    } else {
        Kind::Unclear
    }
}

fn kind_of_name(before: &[Word], phrase: &[Word], after: &[Word]) -> Kind {
    let before = match before {
        [earlier @ .., last] if last.is_one_of("a an the") => earlier,
        _ => before,
    };
    let follows = |cues: &str| before.last().is_some_and(|it| it.is_one_of(cues));
    let precedes_deed = after
        .first()
        .is_some_and(|it| it.text.ends_with("ed") || it.is_one_of("wrote built led became made"));
    let follows_deed = before.iter().rev().skip(1).take(2).any(|it| {
        it.text.ends_with("ed") || it.is_one_of("written built led made held place born")
    });
    let is_acronym = |word: &Word| word.text.len() > 1 && !word.text.contains(char::is_lowercase);
    let is_proper = !phrase.iter().any(|it| it.is_identifier() || is_acronym(it));
    let thing = |word: &Word| THINGS.split_whitespace().find(|&it| it == word.text);
    let is_whole = after.first().is_none_or(|it| !it.is_number());
    if let [word] = phrase
        && word.is_identifier()
        && let Some(thing) = after.first().and_then(thing).or(before.last().and_then(thing))
    {
        Kind::Identifier(thing)
    } else if follows("called named termed") && is_whole {
        Kind::Term
    } else if is_proper
        && phrase.len() > 1
        && ((follows("by") && follows_deed) || (before.is_empty() && precedes_deed))
    {
        Kind::Doer
    } else if is_proper && is_whole && follows("in at") && follows_deed && after.is_empty() {
        Kind::Place
    } else {
        Kind::Unclear
    }
}

#[cfg(test)]
mod tests {
    use crate::questions::mentions::mentions;

    #[test]
    fn the_words_around_an_answer_tell_how_to_ask_for_it() {
        for (sentence, answer, opening) in [
            ("The mill was opened in 1820.", "1820", "When"),
            ("Drafts are kept since Quill 4.2.", "4.2", "Which version"),
            ("A table is limited to 64 columns.", "64", "What"),
            ("The fleet has 14 small ferries.", "14", "How many"),
            ("It was written by Ada J. van Quill.", "Ada J. van Quill", "Who"),
            ("Ada Quill founded the mill.", "Ada Quill", "Who"),
            ("The fair was held in Bergen.", "Bergen", "Where"),
            ("The max_age setting limits a draft's life.", "max_age", "Which setting"),
            ("The max_age (default: 30 days) limits a draft's life.", "30 days", "What"),
            ("The tool reads any SQL file.", "SQL", ""),
            ("RFC 12 describes the format.", "12", ""),
            ("Die Mühle wurde im August 1820 eröffnet.", "August 1820", ""),
        ] {
            let found = mentions(sentence).answers.into_iter().find(|it| it.text == answer);
            assert_eq!(found.expect(sentence).opening().unwrap_or_default(), opening, "{sentence}");
        }
    }
}
