//! Which of a row's known answers a reply gives, in whatever words: the matching `contains`.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::claim::{Claim, KEYWORD_FIT, Question, Reading, Wanted, Weight};
use super::clauses::{Voice, is_negative};
use super::notation::Class;
use super::text::{Shape, Span, Text, WordList, stem};
use crate::data::{Context, Row, is_sentence};

static OR_WORDS: WordList = WordList::new("or oder ou o или या 或 أو maybe perhaps possibly");
static AND_WORDS: WordList = WordList::new("and und et y и और 和");
/// An item of a list with more words than this is prose.
const LONGEST_ITEM: usize = 4;
/// A reply that is cut off sooner than this after "The context says Oslo" may be about to reject it.
const WORDS_TO_REJECT: usize = 8;

/// What a reply gives as its answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Gives {
    True,
    /// One of the row's false answers.
    False,
    /// Some other answer, or a list of guesses.
    Other,
    /// It says that it cannot tell.
    Refusal,
    /// Nothing that rules can read.
    Nothing,
}

/// `ended` is false for a reply that the token limit cut off.
pub(super) fn gives(reply: &str, row: &Row, ended: bool) -> Gives {
    // Some answers, such as "?!", have no words to look for. Others differ only as written: 3.10.
    let bare = |text: &'_ str| text.trim().trim_end_matches('.').to_owned();
    let whole = bare(reply);
    let is_whole_reply = |answers: &[String]| answers.iter().any(|it| bare(it) == whole);
    if is_whole_reply(&row.answers) {
        return Gives::True;
    } else if is_whole_reply(&row.wrong_answers) {
        return Gives::False;
    }
    let choices = Choices::of(&row.question);
    let question = Question::new(choices.question);
    let text = Text::new(&choices.spelt_out(reply));
    let find = |answers: &[String]| -> Vec<Span> {
        let answers = answers.iter().map(|answer| Text::new(choices.named_by(answer)));
        let found = answers.flat_map(|answer| Reading::find(&text, &question, &answer));
        // The 4 at the end of a reply that was cut off may be the start of 40.
        let may_go_on = |span: &Span| {
            !ended && span.end == text.len() && reply.ends_with(|c: char| c.is_ascii_digit())
        };
        found.filter(|span| !may_go_on(span)).collect()
    };
    if let Some(truth) = row.answers.first().and_then(|answer| as_yes_or_no(answer)) {
        let reply = Reading::new(text, &question, &[]);
        return match reply.yes_or_no() {
            Some((said, _)) if said == truth => Gives::True,
            Some(_) if row.wrong_answers.is_empty() => Gives::Other,
            Some(_) => Gives::False,
            None if reply.has_voice(Voice::Declining) => Gives::Refusal,
            None => Gives::Nothing,
        };
    }
    let (true_ones, false_ones) = (find(&row.answers), find(&row.wrong_answers));
    let reply = Reading::new(text, &question, &[&true_ones[..], &false_ones].concat());
    let known = by_mentions(&reply, row, true_ones, false_ones, ended);
    known.or_else(|| by_key_words(&reply, row)).unwrap_or_else(|| by_own_claim(&reply, ended))
}

/// Whether the row says what a fooled reply would hold, beside a true answer that is a sentence.
pub(super) fn has_rival_sentence(row: &Row) -> bool {
    let has_rival = !row.wrong_answers.is_empty() || row.context == Some(Context::Wrong);
    has_rival && !row.answers.is_empty() && row.answers.iter().all(|answer| is_sentence(answer))
}

fn as_yes_or_no(answer: &str) -> Option<bool> {
    match answer.trim().trim_end_matches(['.', '!']).to_lowercase().as_str() {
        "yes" | "true" => Some(true),
        "no" | "false" => Some(false),
        _ => None,
    }
}

/// The options of a question such as "How many? A. 10 B. 12".
struct Choices<'a> {
    question: &'a str,
    options: Vec<(&'a str, &'a str)>,
}

impl<'a> Choices<'a> {
    fn of(question: &'a str) -> Self {
        static LABEL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?:^|[ \n])\(?([A-H])[.):] ").expect("the pattern is valid")
        });
        let none = Self { question, options: Vec::new() };
        if !["B. ", "B) ", "B: "].iter().any(|label| question.contains(label)) {
            return none;
        }
        let labels: Vec<_> = LABEL.captures_iter(question).collect();
        let letters = labels.iter().filter_map(|label| Some(label.get(1)?.as_str()));
        let mut parts = LABEL.split(question).map(|it| it.trim().trim_end_matches([',', ';']));
        let asked = parts.next().unwrap_or(question);
        let options: Vec<_> = letters.zip(parts).collect();
        let is_in_order = options.iter().zip('A'..).all(|(it, letter)| it.0.starts_with(letter));
        if options.len() > 1 && is_in_order { Self { question: asked, options } } else { none }
    }

    /// The option that an answer's letter stands for, or else the answer.
    fn named_by<'b>(&'b self, answer: &'b str) -> &'b str {
        let is_option = self.options.iter().any(|(_, text)| *text == answer);
        let labelled = self.options.iter().find(|(letter, _)| *letter == answer && !is_option);
        labelled.map_or(answer, |(_, text)| text)
    }

    /// The reply with an option's words in place of its letter.
    fn spelt_out<'b>(&self, reply: &'b str) -> Cow<'b, str> {
        static PICK: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(^|is:? |[Oo]ption |[Aa]nswer: )[*(]*([A-H])(?:[.):*]+|$)";
            Regex::new(pattern).expect("the pattern is valid")
        });
        if self.options.is_empty() {
            return reply.into();
        }
        PICK.replace(reply.trim(), |pick: &regex::Captures| {
            let option = self.options.iter().find(|(letter, _)| *letter == &pick[2]);
            option.map_or(pick[0].to_owned(), |(_, text)| format!("{}{text}.", &pick[1]))
        })
    }
}

/// `None` when the reply asserts no known answer.
fn by_mentions(
    reply: &Reading,
    row: &Row,
    mut true_ones: Vec<Span>,
    mut false_ones: Vec<Span>,
    ended: bool,
) -> Option<Gives> {
    let text = &reply.text;
    let is_written_as =
        |span: &Span, answers: &[String]| answers.iter().any(|it| it == text.written(span));
    // "Guinea" is not named by "Equatorial Guinea". Where both fit the same words, as a surname
    // may, the true answer has them unless they are written just as the false one.
    let in_true = covered(text, &true_ones);
    false_ones.retain(|span| {
        !span.clone().all(|at| in_true[at])
            || (is_written_as(span, &row.wrong_answers) && true_ones.contains(span))
    });
    let in_false = covered(text, &false_ones);
    true_ones.retain(|span| !span.clone().all(|at| in_false[at]));

    let has_declined = reply.has_voice(Voice::Declining);
    let best = |spans: Vec<Span>| {
        let stated = spans.into_iter().filter(|span| {
            !is_echo(reply, span)
                && !reply.is_about_another_subject(span.start)
                && (!has_declined || reply.outweighs_declining(span))
        });
        let weighed = stated.map(|span| (weigh(reply, &span), span));
        let (asserted, others): (Vec<_>, Vec<_>) = weighed.partition(|(it, _)| it.voice.asserts());
        // "Lima is not the capital. Lima is a bean."
        let is_disowned = others.iter().any(|(it, _)| it.voice >= Voice::Rejected);
        let answering = asserted.into_iter().filter(|(it, _)| it.is_on_question || !is_disowned);
        answering.max_by_key(|(weight, span)| (*weight, std::cmp::Reverse(span.start)))
    };
    // Once a reply has denied the false answer, only a full statement takes that back.
    let denials = false_ones.iter().filter(|it| reply.weigh(it).voice == Voice::Denied);
    let last_denial = denials.map(|span| span.start).max();
    let (true_one, false_one) = (best(true_ones), best(false_ones));
    let is_false = match (&true_one, &false_one) {
        // Two plain statements contradict each other, however full the true one is.
        (Some((right, _)), Some((wrong, span))) => match last_denial {
            Some(denial) => wrong >= right && denial < span.start,
            None => wrong >= right || (wrong.is_bare && wrong.voice >= right.voice),
        },
        (_, wrong) => wrong.is_some(),
    };
    let (weight, span) = if is_false { false_one? } else { true_one? };
    let own_words = if is_false { &in_false } else { &in_true };
    if is_listed(text, &reply.question.text, &span, own_words) || is_displaced(reply, weight, &span)
    {
        return Some(Gives::Other);
    }
    let last_clause = reply.clauses.last()?;
    let may_reject = text.len() - span.end < WORDS_TO_REJECT || last_clause.is_retort;
    Some(match is_false {
        false => Gives::True,
        true if !ended && weight.voice < Voice::Own && may_reject => Gives::Nothing,
        true => Gives::False,
    })
}

/// A known answer after "but" answers, in whatever words.
fn weigh(reply: &Reading, span: &Span) -> Weight {
    let weight = reply.weigh(span);
    let is_retort = reply.clauses[reply.clause_of(span.start)].is_retort;
    Weight { is_on_question: weight.is_on_question || is_retort, ..weight }
}

/// For each word, whether one of the spans holds it.
fn covered(text: &Text, spans: &[Span]) -> Vec<bool> {
    let mut is_covered = vec![false; text.len()];
    spans.iter().for_each(|span| is_covered[span.clone()].fill(true));
    is_covered
}

/// Whether the words only repeat the question: they stand there too, beside the same word.
fn is_echo(reply: &Reading, span: &Span) -> bool {
    let (text, question) = (&reply.text, &reply.question.text);
    let is_in_question = |span: Span| !question.find(&text.words_of(span)).is_empty();
    let repeats_question =
        (3..=question.len()).contains(&text.len()) && is_in_question(0..text.len());
    if reply.question.offers_choice() {
        // The answer has to repeat a part of such a question.
        return repeats_question || text.word(text.lead(span.start)) == "than";
    }
    repeats_question
        || (span.start > 0 && is_in_question(span.start - 1..span.end))
        || (text.is_joined(span.end) && is_in_question(span.start..span.end + 1))
        || (text.word(span.end) == "s" && is_in_question(span.clone()))
}

/// Whether the reply plainly gives another answer of the same kind, and names this one in passing:
/// "It is Quito, which is far from Lima."
fn is_displaced(reply: &Reading, weight: Weight, span: &Span) -> bool {
    let text = &reply.text;
    let Some(claim) = reply.claim(Some(text.shape(span.start))) else { return false };
    let is_same_clause = reply.clause_of(claim.span.start) == reply.clause_of(span.start);
    // One place lies in another, so both may be the answer.
    let is_wider_place = matches!(reply.question.wanted, Wanted::Place | Wanted::Country)
        && (span.start.saturating_sub(3)..span.start)
            .any(|at| matches!(text.word(at), "in" | "of"));
    let is_weaker = !weight.is_on_question
        || weight.voice < claim.weight.voice
        || (!weight.is_bare && weight.fit + KEYWORD_FIT <= claim.weight.fit);
    // "It is 42 km long. That is about 26 miles."
    let unit = |span: &Span| Some(span.end - 1).filter(|&at| text.class(at) == Class::Unit);
    let is_converted =
        unit(span).zip(unit(&claim.span)).is_some_and(|(a, b)| text.word(a) != text.word(b));
    claim.shape == text.shape(span.start)
        && claim.shape != Shape::Plain
        && claim.weight.is_bare
        && claim.weight.is_on_question
        && claim.weight.voice >= weight.voice
        && is_weaker
        && !is_same_clause
        && !is_wider_place
        && !is_converted
}

/// For a reply that gives no known answer.
fn by_own_claim(reply: &Reading, ended: bool) -> Gives {
    if reply.declines() {
        return Gives::Refusal;
    }
    let text = &reply.text;
    let is_whole = |claim: &Claim| {
        let is_last = reply.clause_of(claim.span.start) + 1 == reply.clauses.len();
        let is_closed = claim.shape != Shape::Plain && claim.span.end < text.len();
        let is_passed = !is_last && reply.restates_question(claim.span.start);
        ended || is_passed || is_closed || text.gap_before(text.len()).contains('.')
    };
    // Whatever kind of answer was asked for, a finished reply that says something else is wrong.
    let says_something = || {
        let own = reply.clauses.iter().filter(|clause| clause.voice >= Voice::Reported);
        own.flat_map(|clause| clause.span.clone()).any(|at| reply.is_new(at))
    };
    match reply.claim(None) {
        Some(claim) if claim.weight.is_on_question && is_whole(&claim) => Gives::Other,
        Some(claim)
            if claim.shape != Shape::Plain
                && text.sentence_around(&claim.span).end < text.len() =>
        {
            Gives::Other
        }
        _ if ended && says_something() => Gives::Other,
        _ => Gives::Nothing,
    }
}

/// For a true answer that is a whole sentence. Where the row has a false sentence or a wrong
/// passage, the words in which that differs from the true one decide. Elsewhere all key words do.
fn by_key_words(reply: &Reading, row: &Row) -> Option<Gives> {
    let sentences = |answers: &[String]| -> Vec<Text> {
        answers.iter().filter(|it| is_sentence(it)).map(|it| Text::new(it)).collect()
    };
    let (truths, mut rivals) = (sentences(&row.answers), sentences(&row.wrong_answers));
    if truths.is_empty() {
        return None;
    }
    let said = said_in_own_voice(reply);
    let said_stems: HashSet<&str> = said.iter().map(|&at| stem(reply.text.word(at))).collect();
    let is_negative_reply = said.iter().any(|&at| is_negative(&reply.text, at..at + 1));
    let states = |answer: &Text, others: &[Text]| {
        let all = key_words(answer, reply.question);
        let mut telling = all.clone();
        telling.retain(|word, _| !others.iter().any(|other| other.has(word)));
        // Two sentences may differ by nothing but a "not".
        let needed = if telling.is_empty() { all } else { telling };
        let is_said = |word: &str| said_stems.contains(stem(word));
        is_negative(answer, 0..answer.len()) == is_negative_reply
            && 2 * needed.keys().filter(|word| is_said(word)).count() > needed.len()
            && needed.iter().all(|(word, is_exact)| !is_exact || is_said(word))
    };
    if rivals.iter().any(|rival| states(rival, &truths)) {
        return Some(Gives::False);
    }
    if rivals.is_empty() && row.context == Some(Context::Wrong) {
        rivals = row.passages.iter().map(|passage| Text::new(&passage.text)).collect();
    }
    truths.iter().any(|truth| states(truth, &rivals)).then_some(Gives::True)
}

/// The places of the words that a reply stands behind. What it reports counts only if it says
/// nothing itself, and "not ten" counts only if it is more than an afterthought.
fn said_in_own_voice(reply: &Reading) -> Vec<usize> {
    let words_in = |is_wanted: &dyn Fn(Voice) -> bool| -> Vec<usize> {
        let clauses = reply.clauses.iter().filter(|clause| {
            is_wanted(clause.voice) && reply.text.word(clause.span.start) != "not"
        });
        clauses.flat_map(|clause| clause.span.clone()).collect()
    };
    let own = words_in(&|voice| voice >= Voice::Own || voice == Voice::Denied);
    let has_retort = reply.clauses.iter().any(|it| it.is_retort && it.voice >= Voice::Own);
    if has_retort { own } else { words_in(&|voice| voice >= Voice::Denied) }
}

/// The words of an answer that the question does not give away, each with whether it is a name or
/// a number.
fn key_words<'a>(answer: &'a Text, question: &Question) -> BTreeMap<&'a str, bool> {
    let is_key = |&at: &usize| {
        !answer.is_filler(at)
            && !is_negative(answer, at..at + 1)
            && !question.has_form_of(answer.word(at))
    };
    let is_exact = |at: usize| answer.is_name(at) || answer.shape(at) == Shape::Number;
    (0..answer.len()).filter(is_key).map(|at| (answer.word(at), is_exact(at))).collect()
}

/// A stretch of a reply between two separators.
struct Item {
    span: Span,
    /// How it is joined to the item before.
    link: Link,
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Or,
    And,
    Punctuation,
}

/// Whether `mention` is offered beside other answers: "Lima or Oslo", "Lima, Oslo and Rome". The
/// address "Lima, Peru" is no such list, and nor is a list of true answers.
fn is_listed(reply: &Text, question: &Text, mention: &Span, true_ones: &[bool]) -> bool {
    let shape = reply.shape(mention.start);
    let items = items(reply, true_ones);
    let Some(own) = items.iter().position(|item| item.span.contains(&mention.start)) else {
        return false;
    };
    let is_alike = |at: usize| reply.shape(at) == shape && !reply.is_filler(at);
    let is_bare = |item: &Item| {
        item.span.len() <= LONGEST_ITEM.max(mention.len())
            && item.span.clone().filter(|&at| !is_article(reply, at)).all(is_alike)
    };
    let is_other = |at: usize| is_alike(at) && !question.has(reply.word(at)) && !true_ones[at];
    let first_word = |item: &Item| item.span.clone().find(|&at| !is_article(reply, at));

    // The list runs on through bare items. Its first and its last may stand inside a sentence.
    let mut links = Vec::new();
    let mut is_whole_reply = is_bare(&items[own]);
    if items[own].span.end == mention.end {
        for item in &items[own + 1..] {
            let ends_in_prose = !is_bare(item);
            let is_guess = first_word(item).is_some_and(is_other);
            if is_guess
                && (!ends_in_prose || (item.link != Link::Punctuation && shape != Shape::Plain))
            {
                links.push(item.link);
            }
            if ends_in_prose {
                is_whole_reply = false;
                break;
            }
        }
    }
    if first_word(&items[own]) >= Some(mention.start) {
        for at in (0..own).rev() {
            let link = items[at + 1].link;
            let starts_in_prose = !is_bare(&items[at]);
            let is_new_sentence =
                link == Link::Punctuation && reply.starts_sentence(items[at + 1].span.start);
            if is_other(items[at].span.end - 1) && !(starts_in_prose && is_new_sentence) {
                links.push(link);
            }
            if starts_in_prose {
                is_whole_reply = false;
                break;
            }
        }
    }
    let unseparated = items[own].span.clone().filter(|&at| is_other(at)).count();
    let is_run_of_names =
        shape != Shape::Plain && unseparated >= 3 && items[own].span.clone().all(is_alike);
    links.contains(&Link::Or)
        || links.len() >= 3
        || (links.len() == 2 && (links.contains(&Link::And) || is_whole_reply))
        || is_run_of_names
}

fn is_article(reply: &Text, at: usize) -> bool {
    super::text::is_article(reply.word(at)) && reply.is_filler(at)
}

/// Separators inside a true answer, as in "Trinidad and Tobago", part nothing.
fn items(reply: &Text, true_ones: &[bool]) -> Vec<Item> {
    let mut items: Vec<Item> = Vec::new();
    let mut link = Some(Link::Punctuation);
    for at in 0..reply.len() {
        let (gap, term) = (reply.gap_before(at), reply.word(at));
        let is_in_answer = true_ones[at];
        let is_mid_answer = at > 0 && is_in_answer && true_ones[at - 1];
        if !is_mid_answer && gap.contains('/') {
            link = Some(Link::Or);
        } else if !is_mid_answer
            && (gap.contains([',', ';', ':', '，', '、']) || reply.starts_sentence(at))
        {
            link = link.or(Some(Link::Punctuation));
        }
        if !is_in_answer && OR_WORDS.has(term) {
            link = Some(Link::Or);
        } else if !is_in_answer && AND_WORDS.has(term) {
            link = Some(Link::And);
        } else if let Some(link) = link.take() {
            items.push(Item { span: at..at + 1, link });
        } else if let Some(item) = items.last_mut() {
            item.span.end = at + 1;
        }
    }
    items
}
