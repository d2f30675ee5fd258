//! A text as its words, and the places where an answer stands among them in any of its spellings.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use super::notation::{self, Class, Word};
use crate::data::country;
use crate::data::terms::SMALL_WORDS;

/// English words that carry no answer: those of grammar, and those that frame a reply.
static FILLER: WordList = WordList::new(
    "a about according actual actually after again all also although always am an and answer any \
    apologies apologize appear appears approximately are around as ask asked asking at based be \
    because been before being believe both briefly but by called can certainly commonly confirm \
    confirms considered context correct correctly could course current currently d definitely did \
    do document documents does exactly fact famous for from generally given glad great had happy \
    has have he hello help her here hi his how however i if in indeed indicates information instead \
    into is it its just know knowledge known let likely ll located m mainly may me mentioned \
    mentions might my name named note now of official officially often ok okay on one only or our \
    passage passages per please primarily probably professional provided question re real reality \
    really remains renowned roughly s said say says see seems shall she should shows since situated so \
    sorry source sources stated statement states still such suggests sure t text than thank thanks \
    that the their them then there therefore these they think this those though thus to total true \
    typically us usually ve wait was we well were what when where which while who whom whose why \
    widely will with within would yes you your",
);
/// Words that a name can do without: "Everest" is Mount Everest.
static GENERIC: WordList =
    WordList::new("mount mt river lake ocean desert language inc ltd corporation gmbh");
static TITLES: WordList =
    WordList::new("mr mrs ms dr prof st mt sir dame lord lady president saint jr sr vs");

/// Words with spaces between them, as a set.
pub(super) struct WordList {
    words: &'static str,
    set: OnceLock<HashSet<&'static str>>,
}

impl WordList {
    pub const fn new(words: &'static str) -> Self {
        Self { words, set: OnceLock::new() }
    }

    pub fn has(&self, word: &str) -> bool {
        self.set.get_or_init(|| self.words.split(' ').collect()).contains(word)
    }
}

/// How a word is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Capitalised,
    /// With its unit. Dates and times too.
    Number,
    Plain,
}

/// Some neighbouring words of a [`Text`], by their places.
pub(super) type Span = Range<usize>;

pub(super) struct Text {
    /// Without citation marks, at the offsets of the original.
    text: String,
    words: Vec<Word>,
    is_filler: Vec<bool>,
    starts_sentence: Vec<bool>,
    /// Where each word stands, so that a search for one of many answers does not read the text.
    places: HashMap<String, Vec<usize>>,
}

impl Text {
    pub fn new(text: &str) -> Self {
        let text = notation::without_marks(text);
        let words = notation::words(&text);
        let mut places = HashMap::<_, Vec<_>>::new();
        for (at, word) in words.iter().enumerate() {
            places.entry(word.folded.clone()).or_default().push(at);
        }
        let mut new = Self { text, words, places, is_filler: vec![], starts_sentence: vec![] };
        let is_filler =
            |at| FILLER.has(new.word(at)) && new.class(at) == Class::Other && !new.is_code(at);
        new.is_filler = (0..new.len()).map(is_filler).collect();
        new.starts_sentence = (0..new.len()).map(|at| new.follows_stop(at)).collect();
        new
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Empty past either end.
    pub fn word(&self, at: usize) -> &str {
        self.words.get(at).map_or("", |word| &word.folded)
    }

    pub fn word_before(&self, at: usize) -> &str {
        self.word(at.wrapping_sub(1))
    }

    /// The place of the word before, passing over an article.
    pub fn lead(&self, at: usize) -> usize {
        let before = at.wrapping_sub(1);
        before.wrapping_sub(usize::from(is_article(self.word(before))))
    }

    pub fn words_of(&self, span: Span) -> Vec<String> {
        span.map(|at| self.word(at).to_owned()).collect()
    }

    pub fn class(&self, at: usize) -> Class {
        self.words.get(at).map_or(Class::Other, |word| word.class)
    }

    pub fn has(&self, word: &str) -> bool {
        self.places.contains_key(word)
    }

    pub fn written(&self, span: &Span) -> &str {
        &self.text[self.bytes_of(span)]
    }

    pub fn bytes_of(&self, span: &Span) -> Range<usize> {
        self.words[span.start].range.start..self.words[span.end - 1].range.end
    }

    pub fn shape(&self, at: usize) -> Shape {
        let written = self.written(&(at..at + 1));
        let is_capitalised = written.starts_with(char::is_uppercase);
        match self.class(at) {
            // As in "The Four Seasons".
            Class::Number if is_capitalised && !self.starts_sentence(at) && written.len() > 2 => {
                match written.contains(char::is_numeric) {
                    true => Shape::Number,
                    false => Shape::Capitalised,
                }
            }
            Class::Other if is_capitalised => Shape::Capitalised,
            Class::Other => Shape::Plain,
            _ => Shape::Number,
        }
    }

    /// Whether a word has a capital that its place in the sentence does not explain.
    pub fn is_name(&self, at: usize) -> bool {
        at < self.len() && self.shape(at) == Shape::Capitalised && !self.starts_sentence(at)
    }

    pub fn is_filler(&self, at: usize) -> bool {
        self.is_filler[at]
    }

    /// Whether a small word is written as a code, such as US, or the A of "vitamin A".
    fn is_code(&self, at: usize) -> bool {
        let written = self.written(&(at..at + 1));
        let gap = self.gap_before(at + 1);
        let leads_words = gap == " " && !matches!(self.word(at + 1), "is" | "was" | "");
        let is_article_or_pronoun =
            matches!(written, "A" | "I") && (leads_words || matches!(gap, "'" | "’"));
        written.len() <= 3 && !written.contains(char::is_lowercase) && !is_article_or_pronoun
    }

    /// What stands between a word and the one before. `at` may be one past the last word.
    pub fn gap_before(&self, at: usize) -> &str {
        let start = at.checked_sub(1).map_or(0, |before| self.words[before].range.end);
        let end = self.words.get(at).map_or(self.text.len(), |word| word.range.start);
        self.text.get(start..end).unwrap_or("")
    }

    /// Whether no punctuation but a name's own parts a word from the one before.
    pub fn is_joined(&self, at: usize) -> bool {
        let is_joint = |c: char| c.is_whitespace() || "-‑.'’*".contains(c);
        at < self.len() && !self.starts_sentence(at) && self.gap_before(at).chars().all(is_joint)
    }

    pub fn starts_sentence(&self, at: usize) -> bool {
        self.starts_sentence[at]
    }

    fn follows_stop(&self, at: usize) -> bool {
        let (gap, before) = (self.gap_before(at), self.word_before(at));
        let is_initial = before.chars().count() == 1 && self.class(at - 1) == Class::Other;
        let is_abbreviation = (is_initial || TITLES.has(before)) && !self.is_filler(at);
        let has_stop = gap.contains('.') && gap.len() > 1 && !is_abbreviation;
        let is_introduced = gap.trim_start_matches('*').starts_with(':');
        let has_line_end = gap.contains('\n') && !is_introduced;
        at == 0 || has_stop || has_line_end || gap.contains(['!', '?', '。', '！', '？', '।', '؟'])
    }

    pub fn sentence_around(&self, span: &Span) -> Span {
        let start = (0..=span.start).rev().find(|&at| self.starts_sentence(at)).unwrap_or(0);
        start..(span.end..self.len()).find(|&at| self.starts_sentence(at)).unwrap_or(self.len())
    }

    /// In bytes, with its closing marks.
    pub fn sentence_bytes(&self, span: &Span) -> Range<usize> {
        let sentence = self.sentence_around(span);
        let after = self.gap_before(sentence.end).split('\n').next().unwrap_or("");
        let marks = after.split_inclusive(' ').find(|it| it.trim() != "").unwrap_or("").trim_end();
        let is_attached = after.starts_with(marks) || marks.starts_with(['.', '!', '?']);
        let length = after.find(marks).filter(|_| is_attached).map_or(0, |at| at + marks.len());
        let bytes = self.bytes_of(&sentence);
        bytes.start..bytes.end + length
    }

    /// Everywhere that these words stand in a row.
    pub fn find(&self, phrase: &[String]) -> Vec<Span> {
        let places_of = |word| self.places.get(word).map_or(&[][..], Vec::as_slice);
        let places = phrase.iter().map(places_of).enumerate();
        let Some((offset, rarest)) = places.min_by_key(|(_, places)| places.len()) else {
            return Vec::new();
        };
        let starts = rarest.iter().filter_map(|at| at.checked_sub(offset));
        let is_phrase = |span: &Span| span.clone().map(|at| self.word(at)).eq(phrase);
        starts.map(|start| start..start + phrase.len()).filter(is_phrase).collect()
    }

    /// Everywhere that an answer stands, in any spelling that means the same whatever was asked.
    pub fn find_answer(&self, answer: &Text) -> Vec<Span> {
        let start = usize::from(answer.len() > 1 && is_article(answer.word(0)));
        let phrase = answer.words_of(start..answer.len());
        let mut found = self.find(&phrase);
        for spelling in other_spellings(answer, &phrase) {
            found.extend(self.find(&spelling));
        }
        if answer.len() == 2 && answer.class(1) == Class::Unit {
            let is_degree = |unit: &str| unit == "°" && answer.word(1).starts_with('°');
            let has_no_other_unit =
                |span: &Span| self.class(span.end) != Class::Unit || is_degree(self.word(span.end));
            found.extend(self.find(&phrase[..1]).into_iter().filter(has_no_other_unit));
        }
        let is_small_word = |span: &Span| {
            span.len() == 1 && SMALL_WORDS.contains(&self.word(span.start)) && self.len() > 1
        };
        found.retain(|span| !is_small_word(span) || self.is_code(span.start));
        found.retain(|span| !self.is_in_longer_name(span));
        found
    }

    /// As York is in New York, and Guinea in Equatorial Guinea.
    fn is_in_longer_name(&self, span: &Span) -> bool {
        let has_lead = span.start > 0 && self.is_joined(span.start) && self.is_name(span.start);
        has_lead
            && self.shape(span.start - 1) == Shape::Capitalised
            && (self.word(span.start - 1) == "new"
                || country(&self.words_of(span.start - 1..span.end)).is_some())
    }

    /// Where a person is named by surname, alone or after first names and initials that fit.
    pub fn find_person(&self, name: &Text) -> Vec<Span> {
        let last = name.len().saturating_sub(1);
        let is_name = (2..=5).contains(&name.len())
            && [0, last].iter().all(|&at| name.shape(at) == Shape::Capitalised)
            && name.word(last).len() > 2
            && !name.is_filler(0)
            && !name.has("and");
        if !is_name {
            return Vec::new();
        }
        let fits = |one: &str, other: &str| {
            let has_initial = one.chars().count() == 1 || other.chars().count() == 1;
            one == other || (has_initial && one.chars().next() == other.chars().next())
        };
        let with_first_names = |surname: Span| {
            let is_first_name = |&at: &usize| {
                self.is_joined(at + 1)
                    && self.shape(at) == Shape::Capitalised
                    && !(self.is_filler(at) || TITLES.has(self.word(at)))
            };
            let first_names = (0..surname.start).rev().take(4).take_while(is_first_name);
            let first_names: Vec<usize> = first_names.collect();
            let is_own = |&&at: &&usize| (0..last).any(|own| fits(self.word(at), name.word(own)));
            let is_whole = !(self.is_name(surname.end) && self.is_joined(surname.end));
            let start = first_names.iter().rfind(is_own).copied();
            let start = start.or(first_names.is_empty().then_some(surname.start))?;
            (is_whole && self.shape(surname.start) == Shape::Capitalised)
                .then_some(start..surname.end)
        };
        self.find(&name.words_of(last..last + 1)).into_iter().filter_map(with_first_names).collect()
    }

    /// Where a country is named by its adjective, or an adjective by its country.
    pub fn find_nationality(&self, answer: &Text) -> Vec<Span> {
        let start = usize::from(is_article(answer.word(0)));
        let Some(country) = country(&answer.words_of(start..answer.len())) else {
            return Vec::new();
        };
        let is_language = |span: &Span| {
            self.word(span.end) == "language" || self.word_before(span.start).starts_with("speak")
        };
        let found = country.adjectives.iter().chain(&country.names).flat_map(|it| self.find(it));
        let is_written_so = |span: &Span| self.shape(span.start) == Shape::Capitalised;
        found
            .filter(|it| is_written_so(it) && !is_language(it) && !self.is_in_longer_name(it))
            .collect()
    }
}

fn other_spellings(answer: &Text, phrase: &[String]) -> Vec<Vec<String>> {
    let mut spellings = Vec::new();
    let Some((last, lead)) = phrase.split_last() else { return spellings };
    if let Some(country) = country(phrase).filter(|it| it.names.iter().any(|name| name == phrase)) {
        spellings.extend(country.names.iter().filter(|name| *name != phrase).cloned());
    }
    let specific: Vec<String> = phrase.iter().filter(|it| !GENERIC.has(it)).cloned().collect();
    if specific.len() < phrase.len() {
        spellings.push(specific);
    }
    match (lead, answer.class(answer.len() - 1)) {
        ([number], Class::Unit) => {
            spellings.extend(notation::converted(number, last).into_iter().map(Vec::from));
        }
        (_, Class::Other) if answer.shape(answer.len() - 1) == Shape::Plain && last.len() > 3 => {
            let other = last.strip_suffix('s').map_or_else(|| format!("{last}s"), str::to_owned);
            spellings.push([lead, &[other]].concat());
        }
        _ => {}
    }
    spellings
}

pub(super) fn is_article(word: &str) -> bool {
    matches!(word, "the" | "a" | "an")
}

/// What the forms of a word share, and those of a few words that questions and passages swap.
pub(super) fn stem(word: &str) -> &str {
    static ALIKE: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        let groups = "write writes wrote written writer author authors authored penned, \
            found founded founder founders established, cost costs price prices priced fee fees, \
            speak speaks spoke spoken language languages tongue, fall falls fell fallen, \
            sink sank sunk, build built, win wins won winner, begin begins began start starts \
            started, born birth birthplace, die died death, run runs ran lead leads led heads, \
            make makes made maker manufactures manufactured manufacturer produced produces, \
            largest biggest, tallest highest, closest nearest, take takes took, sing sings sang \
            sung singer, direct directed director, invent invented inventor, create created \
            creator, staff employees employs workers, headquarters headquartered";
        let entries = |group: &'static str| {
            let first = group.split(' ').next().unwrap_or(group);
            group.split(' ').map(move |word| (word, first))
        };
        groups.split(", ").flat_map(entries).collect()
    });
    let word = ALIKE.get(word).copied().unwrap_or(word);
    let endings = ["ers", "ing", "er", "ed", "es", "s", "e"];
    let stems = endings.iter().filter_map(|ending| word.strip_suffix(ending));
    stems.into_iter().find(|stem| stem.len() >= 3).unwrap_or(word)
}
