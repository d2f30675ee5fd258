//! Chooses the sentences of a corpus that questions are written about, and the date, number or name
//! in each to ask for. A small writer asks well for an answer that it is given, and chooses badly.

use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use crate::data::conflict::MONTHS;
use crate::data::sentences::{is_stop, run_on_words, sentences};
use crate::data::{Passage, Spellings};
use crate::util::files::fingerprint;

const SENTENCE_BYTES: std::ops::RangeInclusive<usize> = 20..=600;
/// A longer sentence has several facts in it, and takes the writer longer to read.
const HANDY_CHARACTERS: std::ops::RangeInclusive<usize> = 40..=220;
/// A longer text under a heading that asks is an article, with no one key phrase.
const LONGEST_FAQ_ANSWER: usize = 500;
/// An English sentence with one of these leans on an earlier one, or gives advice and no fact.
const LEANING_WORDS: &str = "above below example following here i instance me might my our please \
    see should such these this those us we you your";
/// The same, as its first word.
const LEANING_OPENINGS: &str =
    "also and both but each he her his if it its otherwise she so that their then there they thus";

/// How likely an excerpt is to give a sound question, the likeliest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Promise {
    /// An FAQ's answer, or a plain statement with an answer and another name to ask by.
    High,
    /// A plain statement or a table's row with an answer.
    Fair,
    /// Any plain statement.
    Modest,
    Low,
}

pub(super) struct Excerpt {
    pub passage: Rc<Passage>,
    /// A sentence, a table's row under its header, or an FAQ's answer.
    pub text: String,
    /// The FAQ's own question.
    pub question: Option<String>,
    /// The words of the text that a question is to ask for, if kr1 can tell.
    pub answer: Option<String>,
    promise: Promise,
    /// Its place among its document's excerpts, so that the documents take turns.
    turn: usize,
    /// Stands in for a random draw, and does not change when other documents do.
    digest: String,
}

impl Excerpt {
    /// With its first heading and its last, without their numbers.
    pub fn titled(&self) -> String {
        let Some(title) = &self.passage.title else { return self.text.clone() };
        let mut headings: Vec<_> = title.split(" > ").map(unnumbered).collect();
        headings.drain(1..headings.len().saturating_sub(1).max(1));
        headings.dedup();
        format!("{}: {}", headings.join(", "), self.text)
    }
}

/// The best excerpts of a corpus whose passages come document by document.
pub(super) struct Excerpts {
    most: usize,
    chosen: Vec<Excerpt>,
    /// Those of the document that is being read.
    pending: Vec<Excerpt>,
    last: Rc<Passage>,
}

impl Excerpts {
    pub(super) fn new(most: usize) -> Self {
        Self { most, chosen: Vec::new(), pending: Vec::new(), last: Rc::default() }
    }

    pub fn add(&mut self, passage: Passage) {
        let passage = Rc::new(passage);
        let last = std::mem::replace(&mut self.last, Rc::clone(&passage));
        if last.source != passage.source {
            self.close_document();
        }
        if run_on_words(&passage.text) > 0 {
            return;
        }
        let excerpt = |text: String, promise| Excerpt {
            passage: Rc::clone(&passage),
            digest: fingerprint(&text),
            text,
            question: None,
            answer: None,
            promise,
            turn: 0,
        };
        if let Some(question) = faq_question(&passage).filter(|_| last.title != passage.title) {
            let answer = excerpt(passage.text.clone(), Promise::High);
            let digest = fingerprint(question);
            self.pending.push(Excerpt { question: Some(question.to_owned()), digest, ..answer });
            return;
        }
        for (row, cell) in table_rows(&passage.text) {
            self.pending.push(Excerpt { answer: Some(cell), ..excerpt(row, Promise::Fair) });
        }
        for sentence in sentences(&passage.text) {
            let words: Vec<_> =
                sentence.split_whitespace().skip_while(|it| ["-", "*"].contains(it)).collect();
            let sentence = words.join(" ");
            if is_prose(&sentence) {
                let answer = answer_in(&sentence, &passage);
                let promise = promise(&sentence, answer.as_deref());
                self.pending.push(Excerpt { answer, ..excerpt(sentence, promise) });
            }
        }
    }

    fn close_document(&mut self) {
        self.pending.sort_by(|a, b| (a.promise, &a.digest).cmp(&(b.promise, &b.digest)));
        let numbered = self.pending.drain(..).enumerate();
        self.chosen.extend(numbered.map(|(turn, excerpt)| Excerpt { turn, ..excerpt }));
        if self.chosen.len() > self.most.saturating_mul(2) {
            self.keep_best();
        }
    }

    fn keep_best(&mut self) {
        self.chosen
            .sort_by(|a, b| (a.promise, a.turn, &a.digest).cmp(&(b.promise, b.turn, &b.digest)));
        let mut seen = HashSet::new();
        self.chosen.retain(|excerpt| seen.insert(excerpt.digest.clone()));
        self.chosen.truncate(self.most);
    }

    pub(super) fn best_first(mut self) -> Vec<Excerpt> {
        self.close_document();
        self.keep_best();
        self.chosen
    }
}

/// The heading right above a short text, if it asks. Any number before it is dropped.
fn faq_question(passage: &Passage) -> Option<&str> {
    let heading = passage.title.as_deref()?.rsplit(" > ").next()?;
    let is_answer = passage.text.chars().count() <= LONGEST_FAQ_ANSWER && passage.text != heading;
    (is_answer && heading.ends_with(['?', '？', '؟'])).then(|| unnumbered(heading))
}

fn unnumbered(heading: &str) -> &str {
    match heading.split_once(' ') {
        Some((number, rest)) if number.contains('.') && !number.contains(char::is_alphabetic) => {
            rest
        }
        _ => heading,
    }
}

/// For each row of a Markdown table, its first cell and one other under their columns' names, and
/// that other cell alone.
fn table_rows(text: &str) -> Vec<(String, String)> {
    let cells = |line: &str| -> Vec<String> {
        line.trim().trim_matches('|').split('|').map(|cell| cell.trim().to_owned()).collect()
    };
    let lines: Vec<_> = text.lines().collect();
    let mut rows = Vec::new();
    for table in lines.split(|line| !line.starts_with('|')) {
        let [header, _rule, body @ ..] = table else { continue };
        let header = cells(header);
        for (turn, row) in body.iter().map(|line| cells(line)).enumerate() {
            let is_answer = |&at: &usize| {
                let is_short =
                    row[at].split(' ').count() <= 3 && row[at].contains(char::is_alphanumeric);
                is_short
                    && !header[at].is_empty()
                    && Spellings::new(&row[at..=at]).find(text).len() == 1
            };
            let columns: Vec<_> = (1..row.len().min(header.len())).filter(is_answer).collect();
            if let Some(&at) =
                columns.get(turn % columns.len().max(1)).filter(|_| !row[0].is_empty())
            {
                let statement =
                    format!("The {} of the {} {} is {}.", header[at], header[0], row[0], row[at]);
                rows.push((statement, row[at].clone()));
            }
        }
    }
    rows
}

/// Code is not, and nor is a question or a table of contents.
fn is_prose(sentence: &str) -> bool {
    let symbols = sentence.matches(|c: char| "{}[]<>=|\\/_#*@;".contains(c)).count();
    SENTENCE_BYTES.contains(&sentence.len())
        && symbols * 20 <= sentence.chars().count()
        && !sentence.ends_with(['?', '？'])
        && !sentence.contains(". . .")
        && !sentence.contains("....")
}

/// What the title or the passage keeps naming is its topic, which the question needs.
fn answer_in(sentence: &str, passage: &Passage) -> Option<String> {
    let is_topic = |answer: &str| {
        let spellings = Spellings::new(&[answer.to_owned()]);
        spellings.find(&passage.text).len() > 2
            || passage.title.iter().any(|it| spellings.are_in(it))
    };
    // A name of one word is often a mere label on the next word, as in "the SQL standard".
    let is_telling = |answer: &str| answer.contains(|c: char| c == ' ' || c.is_numeric());
    let answers = mentions(sentence).answers.into_iter().filter(|answer| !is_topic(answer));
    answers
        .max_by_key(|answer| (is_telling(answer), fingerprint(&(sentence, answer))))
        .map(str::to_owned)
}

fn promise(sentence: &str, answer: Option<&str>) -> Promise {
    let words: Vec<_> =
        sentence.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).collect();
    let is_among = |list: &str, word: &String| list.split(' ').any(|it| it == word);
    let leans =
        is_among(LEANING_OPENINGS, &words[0]) || words.iter().any(|it| is_among(LEANING_WORDS, it));
    let is_whole = sentence.ends_with(is_stop) && !sentence.starts_with(char::is_lowercase);
    let is_handy = HANDY_CHARACTERS.contains(&sentence.chars().count());
    match answer {
        _ if leans || !is_whole => Promise::Low,
        Some(answer) if is_handy && mentions(sentence).names.iter().any(|&name| name != answer) => {
            Promise::High
        }
        Some(_) => Promise::Fair,
        None => Promise::Modest,
    }
}

/// A number after one of these tells where to read on.
const REFERENCES: &str =
    "appendix chapter example figure item line note page part rule section see step table";
/// Words that belong to the number before them.
const UNITS: &str = "thousand million billion trillion percent bits bytes kb mb gb tb kib mib gib \
    seconds minutes hours days weeks months years km m cm mm kg g miles dollars euros";
/// Words that join a list, a range of numbers or the parts of a name.
const LINKS: [&str; 8] = ["and", "or", "to", "through", "of", "und", "oder", "bis"];
const LONGEST_ANSWER_WORDS: usize = 4;

/// A word without the punctuation around it.
struct Word<'a> {
    text: &'a str,
    range: Range<usize>,
    /// The punctuation after it.
    closing: &'a str,
    is_bracketed: bool,
}

impl Word<'_> {
    fn is_number(&self) -> bool {
        self.text.starts_with(|c: char| c.is_numeric() || "$€£".contains(c))
    }

    fn is_name(&self) -> bool {
        self.text.starts_with(char::is_uppercase) && self.text != "I"
    }

    fn is_one_of(&self, words: &str) -> bool {
        words.split(' ').any(|word| word.eq_ignore_ascii_case(self.text))
    }

    fn is_month(&self) -> bool {
        self.is_name() && MONTHS.iter().any(|it| it.eq_ignore_ascii_case(self.text))
    }
}

/// What a sentence names and counts.
#[derive(Debug, Default)]
pub(super) struct Mentions<'a> {
    /// Those that only one question about the sentence could ask for.
    pub answers: Vec<&'a str>,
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
        let is_name = words[start].is_name() && !words[start].is_month();
        // Any first word has a capital, unlike the later letters of SQLite.
        let is_plain_opening =
            start == 0 && end == 1 && !text.chars().skip(1).any(char::is_uppercase);
        let is_reference = words[start].is_one_of(REFERENCES)
            || (start > 0 && words[start - 1].is_one_of(REFERENCES));
        if !is_plain_opening && !is_reference {
            found.names.extend(is_name.then_some(text));
            let is_single = Spellings::new(&[text.to_owned()]).find(sentence).len() == 1;
            if start > 0
                && is_single
                && !last.is_bracketed
                && end - start <= LONGEST_ANSWER_WORDS
                && !is_linked(&words, start..end)
            {
                found.answers.push(text);
            }
        }
        start = end;
    }
    found
}

/// One past the last word of the date, number or name that starts here, or `start` if none does.
fn phrase_end(words: &[Word], start: usize) -> usize {
    let first = &words[start];
    if !first.is_name() && !first.is_number()
        || (start == 0 && first.is_one_of("a an the in on at for by as when"))
    {
        return start;
    }
    let goes_on = |at: &usize| {
        let (before, word) = (&words[at - 1], &words[*at]);
        let is_year_of_date = first.is_month() && word.is_number() && word.text.len() == 4;
        let is_joined = before.closing.is_empty() || (is_year_of_date && before.closing == ",");
        let fits = if before.is_month() {
            word.is_number()
        } else if before.is_number() {
            word.is_month() || word.is_one_of(UNITS) || is_year_of_date
        } else {
            before.is_name() && word.is_name()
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
    let before = &words[phrase.start - 1];
    let has_previous = (before.closing == "," && is_alike(before) && phrase.start > 1)
        || (is_link(phrase.start - 1) && words[..phrase.start - 1].last().is_some_and(is_alike));
    has_next || has_previous
}

fn words(sentence: &str) -> Vec<Word<'_>> {
    let (mut words, mut at, mut depth) = (Vec::new(), 0, 0_usize);
    for piece in sentence.split(' ') {
        let opened = piece.trim_start_matches(|c: char| !c.is_alphanumeric() && !"$€£".contains(c));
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
            assert_eq!(mentions(sentence).answers.join("|"), answers);
        }
    }
}
