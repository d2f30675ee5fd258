//! Finds the dates, numbers and names in a sentence.

use std::ops::Range;

use super::answers::{Answer, Kind, is_default, kind};
use super::words::{Word, words};
use crate::data::Spellings;

/// A number after one of these tells where to read on.
const REFERENCES: &str =
    "appendix chapter example figure item line note offset page part rule section see step table";
/// Words that belong to the number before them.
const UNITS: &str = "thousand million billion trillion percent bits bytes kb mb gb tb kib mib gib \
    seconds minutes hours days weeks months years km m cm mm kg g miles dollars euros";
/// Words that join a list, a range of numbers or the parts of a name.
const LINKS: [&str; 8] = ["and", "or", "to", "through", "of", "und", "oder", "bis"];
const LONGEST_ANSWER_WORDS: usize = 4;
/// Small words that stand inside a person's name.
const PARTICLES: &str = "van von der de du da bin";

/// What a sentence names and counts.
#[derive(Debug, Default)]
pub(super) struct Mentions<'a> {
    /// Those that only one question about the sentence could ask for.
    pub answers: Vec<Answer>,
    pub names: Vec<&'a str>,
}

pub(super) fn mentions(sentence: &str) -> Mentions<'_> {
    let words = words(sentence);
    let mut found = Mentions::default();
    let mut start = 0;
    while start < words.len() {
        let end = phrase_end(&words, start);
        let Some(last) = words[start..end].last() else {
            start += 1;
            continue;
        };
        let text = &sentence[words[start].range.start..last.range.end];
        let is_name = !words[start].is_number() && !words[start].is_month();
        let is_plain_opening =
            start == 0 && end == 1 && !last.has_inner_capital() && !last.is_identifier();
        let is_reference = words[start].is_one_of(REFERENCES)
            || (start > 0 && words[start - 1].is_one_of(REFERENCES));
        if !is_plain_opening && !is_reference {
            found.names.extend(is_name.then_some(text));
            let is_single = Spellings::new(&[text.to_owned()]).find(sentence).len() == 1;
            let kind = kind(&words, start..end);
            if (start > 0 || kind != Kind::Unclear)
                && is_single
                && (!last.is_bracketed || is_default(&words[..start]))
                && end - start <= LONGEST_ANSWER_WORDS
                && !is_linked(&words, start..end)
            {
                found.answers.push(Answer { text: text.to_owned(), kind });
            }
        }
        start = end;
    }
    found
}

/// One past the last word of the date, number or name that starts here, or `start` if none does.
fn phrase_end(words: &[Word], start: usize) -> usize {
    let first = &words[start];
    if !first.is_name() && !first.is_number() && !first.is_identifier()
        || (start == 0 && first.is_one_of("a an the in on at for by as when"))
    {
        return start;
    }
    let goes_on = |at: &usize| {
        let (before, word) = (&words[at - 1], &words[*at]);
        let is_year_of_date = first.is_month() && word.is_number() && word.text.len() == 4;
        let is_initial =
            before.text.len() == 1 && before.closing == "." && before.is_name() && *at > start + 1;
        let is_joined =
            before.closing.is_empty() || is_initial || (is_year_of_date && before.closing == ",");
        let is_in_name = |at: usize| {
            let is_particle = words[at].is_one_of(PARTICLES);
            words[at].is_name() || (is_particle && words.get(at + 1).is_some_and(Word::is_name))
        };
        let fits = if before.is_month() {
            word.is_number()
        } else if before.is_number() {
            word.is_month() || word.is_one_of(UNITS) || is_year_of_date
        } else {
            is_in_name(at - 1) && is_in_name(*at)
        };
        is_joined && fits && before.is_bracketed == word.is_bracketed
    };
    (start + 1..words.len()).find(|at| !goes_on(at)).unwrap_or(words.len())
}

/// Whether the phrase is one part of a list, a range or a longer name, and so only half an answer.
fn is_linked(words: &[Word], phrase: Range<usize>) -> bool {
    let first = &words[phrase.start];
    let is_figure = |word: &Word| word.is_number() || word.is_month();
    let is_alike = |word: &Word| {
        if is_figure(first) { is_figure(word) } else { word.is_name() && !word.is_month() }
    };
    let is_link = |at: usize| words.get(at).is_some_and(|word| LINKS.contains(&word.text));
    let has_next = (words[phrase.end - 1].closing == ","
        && words.get(phrase.end).is_some_and(is_alike))
        || (is_link(phrase.end) && words.get(phrase.end + 1).is_some_and(is_alike));
    let Some(before) = words[..phrase.start].last() else { return has_next };
    let has_previous = (before.closing == "," && is_alike(before) && phrase.start > 1)
        || (is_link(phrase.start - 1) && words[..phrase.start - 1].last().is_some_and(is_alike));
    has_next || has_previous
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_a_date_a_number_or_a_name_that_has_no_rival_in_its_sentence() {
        for (sentence, answers) in [
            (
                "Lumen 2.3 was released on July 29, 2003 by Ada Quill.",
                "2.3|July 29, 2003|Ada Quill",
            ),
            ("The mill cost $1.4 million in 1820 (about 9 ships).", "$1.4 million|1820"),
            ("It runs on Norland, Sudmark and Estavia's mills; see section 4.", ""),
            ("It met from 21 July to 5 August 2018 at the Bank of Norland.", ""),
            ("Drafts are kept for 30 days.", "30 days"),
            ("秘鲁的首都是利马。", ""),
        ] {
            let found: Vec<_> = mentions(sentence).answers.into_iter().map(|it| it.text).collect();
            assert_eq!(found.join("|"), answers);
        }
    }
}
