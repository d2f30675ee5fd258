//! A text as its terms, with the questions that grading asks of them.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

pub(super) use crate::data::terms::folded_terms;
use crate::data::terms::{SMALL_WORDS, Term, terms};

/// English words that carry no answer: those of grammar, and those that introduce a reply.
const FILLER: &str = "a about according actually also although am an and answer are as at based \
    be because been being both but by called can certainly context correct could d did do does \
    document for from given had has have he hello her here hi his how however i if in information \
    into is it its known ll located m may me might my named of on one or our passage per provided \
    question re s says she should so sorry source states such sure t text than that the their them \
    then there these they this those to us ve was we well were what when where which while who \
    whom whose why will with would you your";
const NUMBER_WORDS: &str = "zero two three four five six seven eight nine ten eleven twelve \
    thirteen fourteen fifteen twenty thirty forty fifty sixty seventy eighty ninety hundred \
    thousand million billion half once twice";

static NEGATIONS: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
    let phrases = "not, never, neither, nor, cannot, no longer, isn't, wasn't, aren't, weren't, \
        don't, doesn't, didn't, can't, won't, is wrong, is incorrect, is false, rather than, \
        instead of, nicht, kein, keine, pas, no es, no está, non è, não, niet, nie jest, не, değil, \
        ليس, ليست, नहीं, 不是, 并非, 不在, 没有, ではない, じゃない, ません, 아니, 아닙, ไม่";
    phrases.split(',').map(folded_terms).collect()
});

/// How a term is written. The items of a list are written alike.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Capitalised,
    Number,
    Plain,
}

/// Some neighbouring terms of a [`Text`], by their places.
pub(super) type Span = Range<usize>;

/// The terms that some spans cover: for each term, the furthest end of a span that starts by then.
pub(super) struct Cover(Vec<usize>);

impl Cover {
    pub fn new(text: &Text, spans: &[Span]) -> Self {
        let mut ends = vec![0; text.len()];
        for span in spans {
            ends[span.start] = ends[span.start].max(span.end);
        }
        for at in 1..ends.len() {
            ends[at] = ends[at].max(ends[at - 1]);
        }
        Self(ends)
    }

    /// Whether one of the spans holds all of this one.
    pub fn holds(&self, span: &Span) -> bool {
        self.0[span.start] >= span.end
    }
}

pub(super) struct Text<'a> {
    text: &'a str,
    terms: Vec<Term>,
    /// Where each term stands, so that a search for one of many answers does not read the text.
    places: OnceCell<HashMap<String, Vec<usize>>>,
}

impl<'a> Text<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, terms: terms(text), places: OnceCell::new() }
    }

    fn places_of(&self, term: &str) -> &[usize] {
        let places = self.places.get_or_init(|| {
            let mut places = HashMap::<_, Vec<_>>::new();
            for (at, term) in self.terms.iter().enumerate() {
                places.entry(term.folded.clone()).or_default().push(at);
            }
            places
        });
        places.get(term).map_or(&[], Vec::as_slice)
    }

    pub fn len(&self) -> usize {
        self.terms.len()
    }

    pub fn term(&self, at: usize) -> &str {
        &self.terms[at].folded
    }

    pub fn terms_of(&self, span: Span) -> Vec<String> {
        span.map(|at| self.term(at).to_owned()).collect()
    }

    pub fn has(&self, term: &str) -> bool {
        !self.places_of(term).is_empty()
    }

    /// As [`Text::has`], but "plays" and "played" count for "play".
    pub fn has_form_of(&self, word: &str) -> bool {
        let has_inflection = |ending: &str| {
            let stem = word.strip_suffix(ending).filter(|stem| stem.len() >= 4);
            stem.is_some_and(|stem| self.has(stem))
                || (word.len() >= 4 && self.has(&format!("{word}{ending}")))
        };
        self.has(word) || ["s", "es", "d", "ed", "ing"].into_iter().any(has_inflection)
    }

    pub fn shape(&self, at: usize) -> Shape {
        let written = &self.text[self.terms[at].range.clone()];
        if written.starts_with(char::is_uppercase) {
            Shape::Capitalised
        } else if written.contains(char::is_numeric) || is_one_of(NUMBER_WORDS, self.term(at)) {
            Shape::Number
        } else {
            Shape::Plain
        }
    }

    pub fn is_filler(&self, at: usize) -> bool {
        is_one_of(FILLER, self.term(at)) && !self.is_code(at)
    }

    /// Whether a term that is spelt like a small word is written as a code, such as US or the
    /// choice A.
    fn is_code(&self, at: usize) -> bool {
        let written = &self.text[self.terms[at].range.clone()];
        let leads_words = self.gap_before(at + 1) == " "
            && at + 1 < self.len()
            && !["is", "was"].contains(&self.term(at + 1));
        let is_article_or_pronoun =
            written.len() == 1 && (leads_words || self.gap_before(at + 1) == "'");
        !written.contains(char::is_lowercase) && !is_article_or_pronoun
    }

    /// What stands between a term and the one before. `at` may be one past the last term.
    pub fn gap_before(&self, at: usize) -> &str {
        let start = at.checked_sub(1).map_or(0, |before| self.terms[before].range.end);
        &self.text[start..self.terms.get(at).map_or(self.text.len(), |term| term.range.start)]
    }

    /// Everywhere that these terms stand in a row.
    pub fn find(&self, phrase: &[String]) -> Vec<Span> {
        let places = phrase.iter().map(|term| self.places_of(term)).enumerate();
        let Some((offset, rarest)) = places.min_by_key(|(_, places)| places.len()) else {
            return Vec::new();
        };
        let starts = rarest.iter().filter_map(|at| at.checked_sub(offset));
        let is_phrase = |span: &Span| {
            self.terms.get(span.clone()).is_some_and(|it| it.iter().map(|it| &it.folded).eq(phrase))
        };
        starts.map(|start| start..start + phrase.len()).filter(is_phrase).collect()
    }

    /// Everywhere that an answer stands, with or without its article.
    pub fn find_answer(&self, answer: &str) -> Vec<Span> {
        let mut phrase = folded_terms(answer);
        if phrase.len() > 1 && ["the", "a", "an"].contains(&phrase[0].as_str()) {
            phrase.remove(0);
        }
        let mut found = self.find(&phrase);
        if let [word] = &phrase[..]
            && SMALL_WORDS.contains(&word.as_str())
            && self.len() > 1
        {
            found.retain(|span| self.is_code(span.start));
        }
        found
    }

    pub fn negations(&self) -> Vec<Span> {
        let is_not_only =
            |span: &Span| span.end < self.len() && ["only", "just"].contains(&self.term(span.end));
        NEGATIONS
            .iter()
            .flat_map(|phrase| self.find(phrase))
            .filter(|it| !is_not_only(it))
            .collect()
    }

    pub fn starts_sentence(&self, at: usize) -> bool {
        let gap = self.gap_before(at);
        let follows_initial =
            at > 0 && self.term(at - 1).chars().count() == 1 && gap.starts_with('.');
        let has_stop = gap.contains('.') && gap.len() > 1 && !follows_initial;
        at == 0 || has_stop || gap.contains(['!', '?', '\n', '。', '！', '？', '।', '؟'])
    }

    pub fn sentence_around(&self, span: &Span) -> Span {
        self.widened(span, |at| self.starts_sentence(at))
    }

    pub fn bytes_of(&self, span: &Span) -> Range<usize> {
        self.terms[span.start].range.start..self.terms[span.end - 1].range.end
    }

    pub fn clause_around(&self, span: &Span) -> Span {
        self.widened(span, |at| {
            self.starts_sentence(at)
                || self.gap_before(at).contains([',', ';', ':', '(', ')', '—', '，', '；', '、'])
                || ["but", "sondern", "mais", "sino", "而"].contains(&self.term(at))
        })
    }

    /// From the last boundary at or before the span to the first after it.
    fn widened(&self, span: &Span, is_boundary: impl Fn(usize) -> bool) -> Span {
        let start = (0..=span.start).rev().find(|&at| is_boundary(at)).unwrap_or(0);
        start..(span.end..self.len()).find(|&at| is_boundary(at)).unwrap_or(self.len())
    }
}

pub(super) fn is_one_of(words: &str, term: &str) -> bool {
    words.split(' ').any(|word| word == term)
}
