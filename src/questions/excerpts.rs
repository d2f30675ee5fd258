//! Chooses the sentences of a corpus that questions are written about, and the answer in each to
//! ask for. A small writer asks well for an answer that it is given, and chooses badly.

use std::collections::HashSet;
use std::rc::Rc;

use super::answers::{Answer, Kind, has_short_answer};
use super::mentions::mentions;
use crate::data::sentences::{is_stop, run_on_words, sentences};
use crate::data::{Passage, Spellings};
use crate::util::files::fingerprint;

const SENTENCE_BYTES: std::ops::RangeInclusive<usize> = 20..=600;
/// A longer sentence has several facts in it, and takes the writer longer to read.
const HANDY_CHARACTERS: std::ops::RangeInclusive<usize> = 40..=220;
/// A table's row that is longer as a sentence has no short name to ask by.
const LONGEST_HANDY_ROW: usize = 80;
/// A longer text under a heading that asks is an article, with no one key phrase.
const LONGEST_FAQ_ANSWER: usize = 500;
/// A passage up to this long is about its heading, which so tells what a bare sentence means.
const LONGEST_NOTE: usize = 300;
/// A sentence without a name needs this many words to tell what it is about.
const TELLING_WORDS: usize = 12;
/// An English sentence with one of these leans on another, or states no fact of the corpus.
const LEANING_WORDS: &str =
    "above below copyright example following here instance let such these this those";
/// The same, as its first word.
const LEANING_OPENINGS: &str =
    "and both each he her his it its one otherwise she so that their then there they thus";
/// With one of these it gives advice, which holds a fact only where its answer is of a clear kind.
const ADVISING_WORDS: &str = "i if me might my our please see should us we you your";

/// How likely an excerpt is to give a sound question, the likeliest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Promise {
    /// A plain statement with an answer of a clear kind, and a name to ask by.
    High,
    /// An FAQ's answer, a table's row, or a plain statement with an answer of a clear kind.
    Good,
    /// A plain statement with any other name or number.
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
    pub answer: Option<Answer>,
    promise: Promise,
    /// Its place among its document's excerpts, so that the documents take turns.
    turn: usize,
    /// Stands in for a random draw, and does not change when other documents do.
    digest: String,
}

impl Excerpt {
    /// With its first heading and its last, without their numbers. The writer would rather ask
    /// about the last than about the text, so that is left out where it asks, or is not needed.
    pub fn titled(&self) -> String {
        let Some(title) = &self.passage.title else { return self.text.clone() };
        let mut headings: Vec<_> = title.split(" > ").map(unnumbered).collect();
        headings.drain(1..headings.len().saturating_sub(1).max(1));
        let needs_last = self.promise != Promise::High || self.passage.text.len() <= LONGEST_NOTE;
        headings.truncate(if needs_last && !asks(title) { 2 } else { 1 });
        headings.dedup();
        format!("{}: {}", headings.join(", "), self.text)
    }

    /// The names of the same kind that other excerpts have for an answer, its own document's first.
    pub fn names_like_its_own(&self, others: &[Excerpt]) -> Vec<String> {
        let mut others: Vec<_> = others.iter().collect();
        others.sort_by_key(|other| other.passage.source != self.passage.source);
        let is_alike =
            |other: &&Answer| self.answer.as_ref().is_some_and(|own| own.is_name_like(other));
        let answers = others.into_iter().filter_map(|other| other.answer.as_ref());
        answers.filter(is_alike).map(|it| it.text.clone()).collect()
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
            let promise = if has_short_answer(question) { Promise::Good } else { Promise::Fair };
            let answer = excerpt(passage.text.clone(), promise);
            let digest = fingerprint(question);
            self.pending.push(Excerpt { question: Some(question.to_owned()), digest, ..answer });
            return;
        }
        for (row, cell) in table_rows(&passage.text) {
            let answer = Some(Answer { text: cell, kind: Kind::Unclear });
            let promise =
                if row.len() <= LONGEST_HANDY_ROW { Promise::Good } else { Promise::Fair };
            self.pending.push(Excerpt { answer, ..excerpt(row, promise) });
        }
        for sentence in items(&passage.text).iter().flat_map(|item| sentences(item)) {
            let sentence = sentence.trim().to_owned();
            if is_prose(&sentence) {
                let answer = answer_in(&sentence, &passage);
                let promise = promise(&sentence, answer.as_ref(), &passage);
                self.pending.push(Excerpt { answer, ..excerpt(sentence, promise) });
            }
        }
    }

    fn close_document(&mut self) {
        let by_promise =
            |a: &Excerpt, b: &Excerpt| (a.promise, &a.digest).cmp(&(b.promise, &b.digest));
        self.pending.sort_by(by_promise);
        // An answer that comes again in a document is mostly the same fact in other words.
        let mut seen = HashSet::new();
        for excerpt in &mut self.pending {
            if excerpt.answer.as_ref().is_some_and(|it| !seen.insert(it.text.clone())) {
                excerpt.promise = excerpt.promise.max(Promise::Fair);
            }
        }
        self.pending.sort_by(by_promise);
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
    (is_answer && asks(heading)).then(|| unnumbered(heading))
}

fn asks(text: &str) -> bool {
    text.ends_with(['?', '？', '؟'])
}

/// A text's paragraphs and the items of its lists, each on one line and without its marker.
/// Tables are left out.
fn items(text: &str) -> Vec<String> {
    let is_marker = |word: &str| {
        ["-", "*"].contains(&word)
            || word.strip_suffix('.').is_some_and(|number| number.parse::<u8>().is_ok())
    };
    let mut items = vec![Vec::new()];
    for line in text.lines().filter(|line| !line.starts_with('|')) {
        let mut words = line.split_whitespace().peekable();
        if words.next_if(|word| is_marker(word)).is_some() || words.peek().is_none() {
            items.push(Vec::new());
        }
        items.last_mut().into_iter().for_each(|item| item.extend(&mut words));
    }
    items.iter().map(|words| words.join(" ")).collect()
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
        if header.iter().any(|name| name == "Prev") {
            // The links at the foot of a page.
            continue;
        }
        let is_generic = ["", "Item", "Name"].contains(&header[0].as_str());
        let label = if is_generic { String::new() } else { format!("the {} ", header[0]) };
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
                let statement = format!("The {} of {label}{} is {}.", header[at], row[0], row[at]);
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
        && !asks(sentence)
        && !sentence.contains(". . .")
        && !sentence.contains("....")
}

/// What the title or the passage keeps naming is its topic, which the question needs.
fn answer_in(sentence: &str, passage: &Passage) -> Option<Answer> {
    let is_topic = |answer: &Answer| {
        let spellings = Spellings::new(std::slice::from_ref(&answer.text));
        spellings.find(&passage.text).len() > 2
            || passage.title.iter().any(|it| spellings.are_in(it))
    };
    let answers = mentions(sentence).answers.into_iter().filter(|answer| !is_topic(answer));
    answers.max_by_key(|it| (it.kind != Kind::Unclear, fingerprint(&(sentence, &it.text))))
}

fn promise(sentence: &str, answer: Option<&Answer>, passage: &Passage) -> Promise {
    let words: Vec<_> =
        sentence.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).collect();
    let is_among = |list: &str, word: &String| list.split(' ').any(|it| it == word);
    let has_one_of = |list: &str| words.iter().any(|word| is_among(list, word));
    let leans = is_among(LEANING_OPENINGS, &words[0]) || has_one_of(LEANING_WORDS);
    let is_whole = sentence.ends_with(is_stop) && !sentence.starts_with(char::is_lowercase);
    let is_handy = HANDY_CHARACTERS.contains(&sentence.chars().count());
    let clear_answer = answer.filter(|it| it.kind != Kind::Unclear);
    let has_other_name =
        clear_answer.is_some_and(|it| mentions(sentence).names.iter().any(|&name| name != it.text));
    let is_telling = has_other_name
        || sentence.split(' ').count() >= TELLING_WORDS
        || passage.text.len() <= LONGEST_NOTE;
    match clear_answer {
        _ if leans || !is_whole => Promise::Low,
        Some(_) if is_handy && has_other_name && !has_one_of(ADVISING_WORDS) => Promise::High,
        Some(_) if is_telling => Promise::Good,
        _ if has_one_of(ADVISING_WORDS) => Promise::Low,
        _ if answer.is_some() => Promise::Fair,
        _ => Promise::Modest,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best_first(text: &str) -> Vec<Excerpt> {
        let mut excerpts = Excerpts::new(10);
        excerpts.add(Passage::new(text));
        excerpts.best_first()
    }

    #[test]
    fn a_clear_answer_comes_before_a_mere_name_and_before_the_same_answer_again() {
        let text = "The editor reads most files of the SQL kind. \
            The drafts of Quill are kept for 30 days. The limit on a draft is 30 days. \
            The first plan was written by Ada Moe.";
        let excerpts = best_first(text);
        let first: Vec<_> = excerpts[..2].iter().map(|it| it.text.as_str()).collect();
        assert_eq!(
            first,
            ["The drafts of Quill are kept for 30 days.", "The first plan was written by Ada Moe."]
        );
    }

    #[test]
    fn a_short_passage_keeps_the_heading_that_says_what_it_is_about() {
        let mut excerpts = Excerpts::new(1);
        let text = "The monthly fee for Quill is $20 for each seat.";
        excerpts.add(Passage { title: Some("Prices > Plans > Pro".into()), ..Passage::new(text) });
        assert_eq!(excerpts.best_first()[0].titled(), format!("Prices, Pro: {text}"));
    }

    #[test]
    fn an_item_of_a_list_ends_its_sentence_and_its_number_is_no_answer() {
        let text = "Steps:\n1. Open the\ndraft\n2. Save it\n- Close it\n\nDone in\n2003.";
        assert_eq!(
            items(text),
            ["Steps:", "Open the draft", "Save it", "Close it", "Done in 2003."]
        );
    }

    #[test]
    fn a_tables_row_is_a_statement_and_the_links_of_a_page_are_none() {
        let statements = |header: &str| {
            let rows = table_rows(&format!("| {header} | Limit |\n|---|---|\n| Basic | 5 GB |"));
            rows.into_iter().map(|(statement, _)| statement).collect::<Vec<_>>()
        };
        assert_eq!(statements("Plan"), ["The Limit of the Plan Basic is 5 GB."]);
        assert_eq!(statements("Name"), ["The Limit of Basic is 5 GB."]);
        assert!(statements("Prev").is_empty());
    }

    #[test]
    fn only_a_name_of_the_same_kind_is_lent() {
        let text = "The mill was built by Ada Moe. The inn was built by Bram Oake. The fair was held in Bergen.";
        let excerpts = best_first(text);
        let mill = excerpts.iter().find(|it| it.text.contains("mill")).unwrap();
        assert_eq!(mill.names_like_its_own(&excerpts), ["Bram Oake"]);
    }
}
