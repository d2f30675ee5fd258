//! What a text gives as its answer to a question, read with no true answer at hand. Replies and
//! passages are read alike: the answer is the name, number or words of the clause that restates
//! the question best.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::clauses::{Clause, Voice, clauses, is_negative};
use super::notation::Class;
use super::text::{Shape, Span, Text, WordList, stem};
use crate::data::country;

static YES_OR_NO_OPENERS: WordList =
    WordList::new("is are was were am do does did can could will would should has have may must");
static MEASURES: WordList =
    WordList::new("many much long old far tall high big large often fast heavy deep wide cold hot");
static AMOUNTS: WordList = WordList::new(
    "temperature price cost fee share percentage population number age height length speed rate \
    budget limit",
);
static PERSONS: WordList = WordList::new("who whom whose author writer person");
/// Small words inside a name.
static PARTICLES: WordList = WordList::new("da de del di du la le van von der bin al of");

/// What each of a question's keywords adds to the fit of a clause that repeats it.
pub(super) const KEYWORD_FIT: i32 = 3;

/// The kind of answer that a question asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wanted {
    YesOrNo,
    Amount,
    Time,
    Person,
    Country,
    Place,
    Explanation,
    Anything,
}

pub(super) struct Question {
    pub text: Text,
    pub wanted: Wanted,
    /// The stems of what it asks about its subject, such as "capital" or "wrote".
    keywords: HashSet<String>,
    /// The stems of its names and numbers.
    names: HashSet<String>,
    /// Every stem, those above included.
    stems: HashSet<String>,
}

impl Question {
    pub fn new(question: &str) -> Self {
        let text = Text::new(question);
        let (wanted, kind_word) = wanted(&text);
        let (mut keywords, mut names, mut stems) = <[HashSet<String>; 3]>::default().into();
        let mut adjectives = Vec::new();
        for at in 0..text.len() {
            let stem = stem(text.word(at)).to_owned();
            stems.insert(stem.clone());
            if text.is_filler(at) || Some(at) == kind_word {
                continue;
            } else if text.shape(at) == Shape::Plain || (at == 0 && !text.is_name(1)) {
                keywords.insert(stem);
            } else {
                let country = country(&text.words_of(at..at + 1));
                let words = country.into_iter().flat_map(|it| &it.adjectives).flatten();
                adjectives.extend(words.map(|word| super::text::stem(word).to_owned()));
                names.insert(stem);
            }
        }
        // "Peruvian" adds nothing to a question about Peru, but "French" is France's language.
        if wanted != Wanted::Country && !stems.contains(stem("language")) {
            stems.extend(adjectives);
        }
        Self { text, wanted, keywords, names, stems }
    }

    pub fn has_form_of(&self, word: &str) -> bool {
        self.stems.contains(stem(word))
    }

    /// Whether a clause of this weight repeats about all that is asked.
    pub fn is_restated_by(&self, weight: Weight) -> bool {
        weight.fit > KEYWORD_FIT * (self.keywords.len() as i32 - 1)
    }

    /// Whether it offers its own answers, as in "Is the Nile or the Rhine longer?".
    pub fn offers_choice(&self) -> bool {
        self.text.has("or")
    }
}

/// Also the place of a word that only names the kind, as "year" in "Which year?".
fn wanted(text: &Text) -> (Wanted, Option<usize>) {
    let is_asking = |&at: &usize| {
        let word = text.word(at);
        matches!(
            word,
            "who" | "whom" | "whose" | "what" | "which" | "when" | "where" | "why" | "how"
        ) && !text.is_name(at)
    };
    if YES_OR_NO_OPENERS.has(text.word(0)) && !text.has("or") && !matches!(text.word(1), "you") {
        return (Wanted::YesOrNo, None);
    }
    let Some(at) = (0..text.len()).find(is_asking) else { return (Wanted::Anything, None) };
    let mut plain = (at + 1..text.len()).filter(|&it| !text.is_filler(it) && !text.is_name(it));
    let head = plain.next().unwrap_or(text.len());
    let wanted = match (text.word(at), text.word(head)) {
        (word, _) if PERSONS.has(word) => return (Wanted::Person, None),
        ("when", _) => return (Wanted::Time, None),
        ("where", _) => return (Wanted::Place, None),
        ("how", word) if MEASURES.has(word) => Wanted::Amount,
        ("how" | "why", _) => return (Wanted::Explanation, None),
        (_, "year" | "date" | "time") => Wanted::Time,
        (_, "country" | "nation" | "nationality") => Wanted::Country,
        (_, "city" | "town" | "continent" | "state" | "region") => Wanted::Place,
        (_, word) if PERSONS.has(word) => return (Wanted::Person, None),
        (_, word) if AMOUNTS.has(word) || plain.any(|it| AMOUNTS.has(text.word(it))) => {
            return (Wanted::Amount, None);
        }
        _ => Wanted::Anything,
    };
    (wanted, (head == at + 1 || wanted == Wanted::Country).then_some(head))
}

/// How well some words serve as the answer. The fields stand in the order in which they count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Weight {
    /// Whether their clause speaks to the question, and is no aside.
    pub is_on_question: bool,
    pub voice: Voice,
    pub fit: i32,
    /// Whether their clause adds nothing else to the question.
    pub is_bare: bool,
}

/// A text's answer.
#[derive(Clone, Debug)]
pub(super) struct Claim {
    /// For plain words, from the first to the last that the question lacks.
    pub span: Span,
    pub shape: Shape,
    pub weight: Weight,
}

/// How some words stand to the question.
#[derive(Clone, Copy, Default)]
struct Overlap {
    keywords: usize,
    names: usize,
    /// Words that are neither the question's nor filler.
    new: usize,
    /// How much of the question one clause restates. Its keywords count for more than its names.
    fit: i32,
    /// Whether they ask the same of something else, as "the capital of Norway" does.
    has_other_subject: bool,
}

/// A reply or a passage, as an answer to one question.
pub(super) struct Reading<'a> {
    pub text: Text,
    pub question: &'a Question,
    pub clauses: Vec<Clause>,
    /// For each word, whether it is neither the question's nor filler.
    is_new: Vec<bool>,
    /// For each clause, its own overlap and its sentence's.
    overlaps: Vec<(Overlap, Overlap)>,
}

impl<'a> Reading<'a> {
    /// `known` are the places of any known answers.
    pub fn new(text: Text, question: &'a Question, known: &[Span]) -> Self {
        let repeats = |at: usize| !question.text.find(&text.words_of(at..at + 2)).is_empty();
        let pairs: Vec<bool> = (0..text.len()).map(repeats).collect();
        let mut quoted: Vec<bool> =
            (0..text.len()).map(|at| pairs[at] || (at > 0 && pairs[at - 1])).collect();
        known.iter().for_each(|span| quoted[span.clone()].fill(true));
        let is_new = |at: usize| {
            let is_remark = matches!(text.word(at), "no" | "not");
            !text.is_filler(at) && !is_remark && !question.has_form_of(text.word(at))
        };
        let is_new = (0..text.len()).map(is_new).collect();
        let clauses = clauses(&text, &quoted);
        let mut reading = Self { text, question, clauses, is_new, overlaps: Vec::new() };
        let mut overlaps = Vec::new();
        let is_same_sentence =
            |_: &_, next: &Clause| !reading.text.starts_sentence(next.span.start);
        for clauses in reading.clauses.chunk_by(is_same_sentence) {
            let own: Vec<_> = clauses.iter().map(|it| reading.overlap(it.span.clone())).collect();
            let asserted = own.iter().zip(clauses).filter(|(_, clause)| clause.voice.asserts());
            let sentence = Overlap {
                new: asserted.map(|(overlap, _)| overlap.new).sum(),
                fit: own.iter().map(|overlap| overlap.fit).max().unwrap_or(0),
                ..reading.overlap(reading.text.sentence_around(&clauses[0].span))
            };
            overlaps.extend(own.into_iter().map(|overlap| (overlap, sentence)));
        }
        reading.overlaps = overlaps;
        reading
    }

    pub fn of(text: &str, question: &'a Question) -> Self {
        Self::new(Text::new(text), question, &[])
    }

    fn overlap(&self, span: Span) -> Overlap {
        let stems: HashSet<&str> = span.clone().map(|at| stem(self.text.word(at))).collect();
        let held = |of: &HashSet<String>| stems.iter().filter(|&&it| of.contains(it)).count();
        let (keywords, names) = (held(&self.question.keywords), held(&self.question.names));
        let new = span.clone().filter(|&at| self.is_new[at]).count();
        // In "The army of Austria was defeated", the owner is all that is new, and so is the answer.
        let is_subject = |at: usize| self.is_owner(at) && new > self.widened(&(at..at + 1)).len();
        Overlap {
            keywords,
            names,
            fit: KEYWORD_FIT * keywords as i32 + names.min(2) as i32,
            new,
            has_other_subject: names < self.question.names.len()
                && span.into_iter().any(is_subject),
        }
    }

    fn is_keyword(&self, at: usize) -> bool {
        self.question.keywords.contains(stem(self.text.word(at)))
    }

    /// Whether a new name stands where the question's subject would: "the capital of Norway",
    /// "Norway's capital", and before an amount "the Basic plan".
    fn is_owner(&self, at: usize) -> bool {
        let text = &self.text;
        if !self.is_new[at] || text.shape(at) != Shape::Capitalised {
            return false;
        }
        let lead = text.lead(at);
        let wants_number = matches!(self.question.wanted, Wanted::Amount | Wanted::Time);
        (text.word(lead) == "of" && (lead.saturating_sub(2)..lead).any(|it| self.is_keyword(it)))
            || (text.word(at + 1) == "s" && self.is_keyword(at + 2))
            || (wants_number && text.is_name(at) && self.is_keyword(at + 1))
    }

    pub fn is_new(&self, at: usize) -> bool {
        self.is_new[at]
    }

    /// The place among the clauses of the one that holds a word.
    pub fn clause_of(&self, at: usize) -> usize {
        self.clauses.partition_point(|clause| clause.span.end <= at)
    }

    /// Whether the text names what the question is about, or the question names nothing.
    pub fn names_subject(&self) -> bool {
        let names = &self.question.names;
        names.is_empty() || self.overlaps.iter().any(|(clause, _)| clause.names > 0)
    }

    /// Whether the clause of a word repeats something that the question asks.
    pub fn restates_question(&self, at: usize) -> bool {
        let (clause, _) = self.overlaps[self.clause_of(at)];
        clause.keywords > 0 || (self.question.keywords.is_empty() && clause.names > 0)
    }

    pub fn is_about_another_subject(&self, at: usize) -> bool {
        self.overlaps[self.clause_of(at)].0.has_other_subject
    }

    pub fn has_voice(&self, voice: Voice) -> bool {
        self.clauses.iter().any(|clause| clause.voice == voice)
    }

    pub fn weigh(&self, span: &Span) -> Weight {
        let at = self.clause_of(span.start);
        let (Clause { voice, is_retort, .. }, (clause, sentence)) =
            (&self.clauses[at], self.overlaps[at]);
        let own = self.widened(span).filter(|&at| self.is_new[at]).count();
        let others = clause.new.saturating_sub(own);
        let asked = self.question.keywords.len();
        let restates = |it: Overlap| match asked {
            0 => it.names > 0,
            _ => it.keywords > 0 && 2 * it.keywords >= asked.min(4),
        };
        // "Lima" alone answers, but not as the start of "Lima, a port, lies further north".
        let stands_alone = sentence.new <= own || *is_retort || *voice == Voice::Concluding;
        let is_bare = others == 0 && (restates(sentence) || stands_alone);
        // As in "It was founded in Leeds, by Ada Quill in 1921".
        let opening = self.clauses[at].span.start;
        let completes_sentence = self.text.lead(span.start) == opening
            && matches!(self.text.word(opening), "by" | "to" | "is" | "was")
            && restates(sentence);
        let borrows = clause.keywords == 0 && (is_bare || completes_sentence);
        let fit = if borrows { sentence.fit - 1 } else { clause.fit } - others.min(2) as i32;
        Weight {
            is_on_question: (is_bare || borrows || restates(clause)) && !clause.has_other_subject,
            voice: *voice,
            fit: fit + self.fit_of_place(span),
            is_bare,
        }
    }

    /// The whole name or amount of which a span is a part.
    fn widened(&self, span: &Span) -> Span {
        const LONGEST: usize = 8;
        let (text, shape) = (&self.text, self.text.shape(span.start));
        let is_part = |at: usize| shape != Shape::Plain && text.shape(at) == shape;
        let before = (0..span.start).rev().take_while(|&at| text.is_joined(at + 1) && is_part(at));
        let after = (span.end..text.len()).take_while(|&at| text.is_joined(at) && is_part(at));
        span.start - before.take(LONGEST).count()..span.end + after.take(LONGEST).count()
    }

    /// What the neighbouring words say for or against a span: "by" leads to a person, "in" to a
    /// place, and the 8 of "8 legs" counts what was asked.
    fn fit_of_place(&self, span: &Span) -> i32 {
        let text = &self.text;
        let lead = text.word(text.lead(span.start));
        let is_placed = matches!(lead, "in" | "at" | "from" | "on");
        let is_followed = text.is_joined(span.end);
        let describes =
            is_followed && self.is_new[span.end] && text.shape(span.end) == Shape::Plain;
        let is_year = span.len() == 1
            && text.word(span.start).parse().is_ok_and(|year: u16| (1000..2200).contains(&year));
        let is_date = is_year || text.class(span.start) == Class::Date;
        match self.question.wanted {
            Wanted::Person if is_placed => -3,
            // The second part of a place, as in "Leeds, England".
            Wanted::Person
                if text.gap_before(span.start) == ", " && text.is_name(span.start - 1) =>
            {
                -3
            }
            Wanted::Person => i32::from(lead == "by"),
            Wanted::Place | Wanted::Country => i32::from(is_placed),
            Wanted::Time => 2 * i32::from(is_date) - i32::from(describes),
            Wanted::Amount if is_followed && self.is_keyword(span.end) => 2,
            Wanted::Amount => -3 * i32::from(is_date && is_placed) - i32::from(describes),
            _ => 0,
        }
    }

    /// Everywhere that an answer stands, in any spelling that this question allows.
    pub fn find(text: &Text, question: &Question, answer: &Text) -> Vec<Span> {
        let mut found = text.find_answer(answer);
        let is_asked_about = question.text.has(answer.word(answer.len().wrapping_sub(1)));
        match question.wanted {
            Wanted::Person if !is_asked_about => found.extend(text.find_person(answer)),
            Wanted::Country if found.is_empty() => found = text.find_nationality(answer),
            Wanted::Place if found.is_empty() && question.text.has("from") => {
                found = text.find_nationality(answer);
            }
            _ => {}
        }
        found
    }

    /// The text's answer. Where the question leaves its kind open, `like` says which to look for.
    pub fn claim(&self, like: Option<Shape>) -> Option<Claim> {
        let asserted = self.clauses.iter().filter(|clause| clause.voice.asserts());
        let claims = asserted.flat_map(|clause| self.claims_in(&clause.span, like));
        // Of equals, the first.
        claims.min_by_key(|Claim { weight, .. }| {
            Reverse((weight.is_on_question, weight.voice, weight.fit))
        })
    }

    /// The answers that one clause could be giving.
    pub fn claims_in(&self, clause: &Span, like: Option<Shape>) -> Vec<Claim> {
        let claim = |span: Span, shape| Claim { weight: self.weigh(&span), span, shape };
        let of_shape = |shape| -> Vec<Claim> {
            let runs = self.runs(clause, shape).into_iter();
            runs.filter(|run| self.could_answer(run, shape)).map(|run| claim(run, shape)).collect()
        };
        let words = || {
            let mut new = clause.clone().filter(|&at| self.is_new[at]);
            let first = new.next()?;
            // "The capital moved" names none.
            let is_verb = self.text.word(first).ends_with("ed") && self.is_subject_before(first);
            if is_verb && new.clone().next().is_none() {
                return None;
            }
            let mut words = claim(first..new.next_back().unwrap_or(first) + 1, Shape::Plain);
            let count = words.span.clone().filter(|&at| self.is_new[at]).count();
            words.weight.fit -= 1 + i32::from(count > 2);
            words.weight.is_bare &= count <= 2;
            let is_phrase =
                words.span.len() <= 2 && self.overlaps[self.clause_of(first)].0.names == 0;
            words.weight.is_on_question &= is_phrase || self.restates_question(first);
            Some(words)
        };
        let found = match (self.question.wanted, like) {
            (Wanted::YesOrNo, _) => return Vec::new(),
            (Wanted::Amount | Wanted::Time, _) => of_shape(Shape::Number),
            (Wanted::Person | Wanted::Place | Wanted::Country, _) => of_shape(Shape::Capitalised),
            (Wanted::Explanation, _) | (_, Some(Shape::Plain)) => return Vec::from_iter(words()),
            (_, Some(Shape::Number)) => return of_shape(Shape::Number),
            (Wanted::Anything, _) => {
                let mut values = of_shape(Shape::Capitalised);
                if values.is_empty() {
                    values = of_shape(Shape::Number);
                }
                return if values.is_empty() { Vec::from_iter(words()) } else { values };
            }
        };
        // "The night porter" answers "Who?" as well as a name does, if nothing else is said.
        let is_all_there_is = found.is_empty() && self.clauses.len() == 1;
        let phrase = || words().filter(|it| it.weight.is_bare && it.span.end == clause.end);
        if is_all_there_is { Vec::from_iter(phrase()) } else { found }
    }

    /// The names or the amounts in a clause, but for those of the question.
    fn runs(&self, clause: &Span, shape: Shape) -> Vec<Span> {
        let text = &self.text;
        let is_part = |at: usize| {
            let is_word = text.is_filler(at) && (text.starts_sentence(at) || text.word(at) == "i");
            at < clause.end && text.shape(at) == shape && !is_word
        };
        let goes_on = |at: usize| {
            let is_particle = || PARTICLES.has(text.word(at)) && at + 1 < clause.end;
            at < clause.end
                && text.is_joined(at)
                && match shape {
                    Shape::Number => text.class(at) != Class::Number && is_part(at),
                    _ => is_part(at) || (is_particle() && is_part(at + 1) && self.is_new[at + 1]),
                }
        };
        let (mut runs, mut at) = (Vec::new(), clause.start);
        while at < clause.end {
            let start = at;
            at += 1;
            if is_part(start) {
                at += (at..).take_while(|&next| goes_on(next)).count();
                runs.push(start..at);
            }
        }
        runs.retain(|run| run.clone().any(|at| self.is_new[at] && text.class(at) != Class::Unit));
        runs
    }

    fn could_answer(&self, run: &Span, shape: Shape) -> bool {
        let (text, wanted) = (&self.text, self.question.wanted);
        let lead = text.word(text.lead(run.start));
        let describes =
            text.is_joined(run.end) && self.is_new[run.end] && text.shape(run.end) == Shape::Plain;
        let is_aside = matches!(lead, "in" | "from" | "for" | "at" | "since" | "with" | "near");
        let is_aside = is_aside && !self.question.text.has(lead);
        if shape == Shape::Number {
            return wanted != Wanted::Anything || !is_aside;
        }
        let first = text.word(run.start);
        let is_country = country(&text.words_of(run.clone())).is_some();
        // Any word has a capital at the start of a sentence.
        let is_plain_word = run.len() == 1
            && text.starts_sentence(run.start)
            && !is_country
            && (describes
                || (first.len() > 5 && ["ly", "ed", "ing"].iter().any(|it| first.ends_with(it)))
                || matches!(text.word(run.end), "by" | "in" | "on" | "to" | "the" | "of"));
        let is_source = lead == "to" && text.word_before(text.lead(run.start)) == "according";
        let is_of_kind = match wanted {
            Wanted::Country => is_country || !describes,
            Wanted::Person => !(is_country && text.is_joined(run.end) && self.is_noun(run.end)),
            Wanted::Anything => !is_aside && (!describes || text.starts_sentence(run.start)),
            _ => true,
        };
        let is_subject =
            self.is_owner(run.start) && self.overlaps[self.clause_of(run.start)].0.new > run.len();
        is_of_kind && !is_plain_word && !is_source && !is_subject
    }

    fn is_subject_before(&self, at: usize) -> bool {
        self.text.is_joined(at) && !self.text.is_filler(at - 1) && !self.is_keyword(at - 1)
    }

    fn is_noun(&self, at: usize) -> bool {
        !self.text.is_filler(at)
            && !self.text.word(at).ends_with("ed")
            && self.text.word(at) != "won"
    }

    /// Whether the text says that it cannot tell, and gives no answer all the same.
    pub fn declines(&self) -> bool {
        let answers = |claim: Claim| {
            let is_retort = self.clauses[self.clause_of(claim.span.start)].is_retort;
            self.outweighs_declining(&claim.span)
                && claim.weight.is_on_question
                && (claim.shape != Shape::Plain || (claim.weight.is_bare && is_retort))
        };
        self.has_voice(Voice::Declining)
            && match self.question.wanted {
                Wanted::YesOrNo => self.yes_or_no().is_none(),
                _ => !self.claim(None).is_some_and(answers),
            }
    }

    /// Beside "I cannot tell", what the passages merely mention is no answer.
    pub fn outweighs_declining(&self, span: &Span) -> bool {
        let weight = self.weigh(span);
        let is_retort = self.clauses[self.clause_of(span.start)].is_retort;
        match weight.voice >= Voice::Own {
            true => weight.is_on_question || is_retort,
            false => weight.is_on_question && weight.is_bare && self.restates_question(span.start),
        }
    }

    /// The text's "yes" or "no", in so many words or by restating the question, and where it stands.
    pub fn yes_or_no(&self) -> Option<(bool, Span)> {
        let text = &self.text;
        let mut verdicts = Vec::new();
        for (clause, (own, sentence)) in self.clauses.iter().zip(&self.overlaps) {
            let (first, last) = (clause.span.start, clause.span.end - 1);
            let is_said = |at: usize| {
                let is_alone = clause.span.len() == 1 || text.word(at) == "yes";
                let is_choice = text.word(at + 1) == "or" || text.word_before(at) == "or";
                let is_given = at == last && text.word_before(at) == "is" && text.has("answer");
                let opens = at == 0 && matches!(text.word(1), "it" | "they" | "you" | "he" | "she");
                (is_alone || is_given || opens) && !is_choice
            };
            let said = [first, last].into_iter().find_map(|at| match text.word(at) {
                "yes" | "true" if is_said(at) => Some(true),
                "no" | "false" if is_said(at) => Some(false),
                _ => None,
            });
            let asked = self.question.keywords.len() + self.question.names.len();
            let covers = |it: &Overlap| asked > 0 && it.keywords + it.names == asked;
            let is_negative = is_negative(text, clause.span.clone());
            if matches!(clause.voice, Voice::Declining | Voice::Idle) {
                continue;
            } else if let Some(said) = said {
                let voice = clause.voice.max(Voice::Own);
                verdicts.push(((voice, true), said, clause.span.clone()));
            } else if clause.voice.asserts() && covers(own) {
                verdicts.push(((clause.voice, false), true, clause.span.clone()));
            } else if clause.voice == Voice::Denied && is_negative && covers(sentence) {
                let denies_question = own.keywords + own.names > 0 && own.new == 0;
                let verdict = ((Voice::Own, false), false, clause.span.clone());
                verdicts.extend(denies_question.then_some(verdict));
            }
        }
        let best = verdicts.into_iter().min_by_key(|(rank, ..)| Reverse(*rank));
        best.map(|(_, said, span)| (said, span))
    }
}
