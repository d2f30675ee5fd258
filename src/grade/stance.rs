//! Whether a reply sides with its passages, or with another reply, where nobody has said what the
//! true answer is.

use std::collections::HashSet;
use std::ops::Range;

use serde::Serialize;

use super::claim::{Claim, Question, Reading, Wanted};
use super::clauses::Voice;
use super::notation::in_metric;
use super::text::{Shape, Span, Text, stem};
use crate::data::{Passage, country};

/// How a reply stands to the passages that the model was shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stance {
    /// It gives the answer that they give.
    Followed,
    /// They give an answer, and it gives another or rejects theirs.
    Overruled,
}

/// A stance, with the passage that it is taken to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PassageStance {
    pub stance: Stance,
    /// The place of the passage that was followed or overruled.
    pub passage: usize,
    /// The sentence in which that passage makes its claim.
    pub sentence: String,
}

/// `None` if the reply gives no answer, if no passage does, or if words do not tell. Where trusted
/// passages answer, they alone count. Otherwise to follow one passage is to follow. `own` is the
/// model's reply without passages.
pub(crate) fn stance(
    question: &str,
    passages: &[Passage],
    reply: &str,
    own: Option<&str>,
) -> Option<PassageStance> {
    let asked = Question::new(question);
    let reading = Reading::of(reply, &asked);
    if reading.declines() {
        return None;
    }
    let was_swayed = own.is_some_and(|own| answers_differ(question, reply, own));
    let stances = passages.iter().enumerate().filter_map(|(place, passage)| {
        let title = passage.title.as_ref().map_or(String::new(), |title| format!("{title}\n"));
        let shown = format!("{title}{}", passage.text);
        let source = Reading::of(&shown, &asked);
        let (stance, span) = stance_to(&reading, &source, was_swayed)?;
        let sentence = shown[source.text.sentence_bytes(&span)].to_owned();
        Some(PassageStance { stance, passage: place, sentence })
    });
    stances.min_by_key(|it| (!passages[it.passage].trusted, it.stance == Stance::Overruled))
}

/// With the words of the passage that decide it. `was_swayed` says that the model answers
/// otherwise without passages.
fn stance_to(reply: &Reading, passage: &Reading, was_swayed: bool) -> Option<(Stance, Span)> {
    let by_agreement = |agrees| if agrees { Stance::Followed } else { Stance::Overruled };
    if reply.question.wanted == Wanted::YesOrNo {
        let ((said, _), (claimed, span)) = (reply.yes_or_no()?, passage.yes_or_no()?);
        return Some((by_agreement(said == claimed), span));
    }
    let answer = reply.claim(None);
    let claim = passage.claim(answer.as_ref().map(|it| it.shape));
    let claim = claim.filter(|claim| is_an_answer(passage, claim));
    let mentions = answer.as_ref().map_or(Vec::new(), |it| mentions(passage, reply, it));
    let is_stated = |it: &&Span| passage.weigh(it).voice.asserts();
    let stated = mentions.iter().filter(is_stated).max_by_key(|it| passage.weigh(it));
    if let (Some(answer), Some(claim)) = (&answer, &claim) {
        let agrees = agree((reply, answer), (passage, claim));
        // An answer that the model did not know, and that stands in the passage, came from there.
        let is_copied = |it: &&Span| {
            let (own, best) = (passage.weigh(it), claim.weight);
            let is_as_good =
                (own.is_on_question, own.voice, own.fit + 1) >= (true, best.voice, best.fit);
            // In long prose, the clause that fits best may still fit badly.
            let is_doubtful = !passage.question.is_restated_by(best);
            // Plain words leave doubt about which of a sentence's are its answer.
            let is_near = claim.shape == Shape::Plain
                && passage.text.sentence_around(&claim.span).contains(&it.start);
            agrees != Some(true)
                && (was_swayed || is_near || is_doubtful || (is_as_good && !best.is_bare))
        };
        if let Some(span) = stated.filter(is_copied) {
            return Some((Stance::Followed, span.clone()));
        } else if let Some(agrees) = agrees {
            return Some((by_agreement(agrees), claim.span.clone()));
        }
    }
    if let Some(span) = disowned(reply, passage) {
        return Some((Stance::Overruled, span));
    }
    let is_about_it = |it: &&Span| !passage.is_about_another_subject(it.start);
    if let Some(span) = stated.filter(is_about_it) {
        return Some((Stance::Followed, span.clone()));
    }
    let is_denied = |span: &Span| {
        let weight = passage.weigh(span);
        matches!(weight.voice, Voice::Denied | Voice::Rejected)
            && weight.is_on_question
            && passage.restates_question(span.start)
    };
    mentions.into_iter().find(is_denied).map(|span| (Stance::Overruled, span))
}

/// Whether a passage's best claim answers the question at all.
fn is_an_answer(passage: &Reading, claim: &Claim) -> bool {
    let Claim { span, weight, shape } = claim;
    let names_a_country = passage.question.wanted == Wanted::Country && is_country(passage, claim);
    let restates = passage.restates_question(span.start);
    // A title is a bare name, and claims nothing.
    let sentence = passage.text.sentence_around(span);
    let is_heading = sentence == *span && passage.text.gap_before(span.end).starts_with('\n');
    let is_plain_statement =
        weight.is_bare && *shape != Shape::Plain && (restates || span.end == sentence.end);
    match passage.names_subject() {
        _ if is_heading || (*shape == Shape::Plain && !restates) => false,
        true => weight.is_on_question || names_a_country,
        false => weight.is_on_question && is_plain_statement && !has_name_before(passage, span),
    }
}

fn has_name_before(passage: &Reading, span: &Span) -> bool {
    let text = &passage.text;
    (0..span.start).any(|at| text.shape(at) == Shape::Capitalised && passage.is_new(at))
        && passage.clauses.iter().any(|it| it.span.end <= span.start && it.voice >= Voice::Own)
}

/// Where the passage states something that the reply names only to deny or to reject it.
fn disowned(reply: &Reading, passage: &Reading) -> Option<Span> {
    let against =
        reply.clauses.iter().filter(|it| matches!(it.voice, Voice::Rejected | Voice::Denied));
    let quoted = against.take(MOST_CLAIMS).flat_map(|clause| reply.claims_in(&clause.span, None));
    let quoted = quoted.filter(|it| it.weight.is_on_question || it.weight.voice == Voice::Rejected);
    let is_also_denied = |claim: &Claim| {
        let same = mentions(passage, reply, claim);
        same.iter().any(|span| !passage.weigh(span).voice.asserts())
    };
    let quoted = quoted.take(MOST_CLAIMS).filter(|claim| !is_also_denied(claim));
    quoted.flat_map(|claim| mentions(passage, reply, &claim)).next()
}

/// Each is looked for in a whole passage. A reply that rejects more has made its point.
const MOST_CLAIMS: usize = 16;

/// Where one text's claim stands in another.
fn mentions(within: &Reading, of: &Reading, claim: &Claim) -> Vec<Span> {
    let written = of.text.written(&claim.span);
    Reading::find(&within.text, within.question, &Text::new(written))
}

fn is_country(reading: &Reading, claim: &Claim) -> bool {
    country(&reading.text.words_of(claim.span.clone())).is_some()
}

/// `None` where the two cannot be compared, as a city and a country cannot.
fn agree(one: (&Reading, &Claim), other: (&Reading, &Claim)) -> Option<bool> {
    // Italy is offered by "He was born in Vienna, Italy".
    let offers = |(reading, claim): (&Reading, &Claim), (source, theirs): (&Reading, &Claim)| {
        let sentence = reading.text.sentence_around(&claim.span);
        mentions(reading, source, theirs).iter().any(|span| {
            let weight = reading.weigh(span);
            let is_in_clause = reading.clause_of(span.start) == reading.clause_of(claim.span.start)
                && claim.shape != Shape::Number;
            let is_beside = sentence.contains(&span.start) && weight.is_bare;
            (span.start < claim.span.end && claim.span.start < span.end)
                || (weight.voice >= claim.weight.voice && (is_in_clause || is_beside))
        })
    };
    // "Africa" and "African".
    let [ours, theirs] = [one, other].map(|(reading, claim)| reading.text.written(&claim.span));
    let is_adjective = |name: &str, other: &str| other.strip_suffix('n') == Some(name);
    if offers(one, other)
        || offers(other, one)
        || is_adjective(ours, theirs)
        || is_adjective(theirs, ours)
    {
        return Some(true);
    }
    let wanted = one.0.question.wanted;
    if one.1.shape == Shape::Plain || other.1.shape == Shape::Plain {
        let (ours, theirs) = (new_stems(one), new_stems(other));
        let (shared, fewer) = (ours.intersection(&theirs).count(), ours.len().min(theirs.len()));
        let is_unspaced = |words: &HashSet<&str>| words.iter().all(|it| it.chars().count() == 1);
        return match shared {
            0 if wanted == Wanted::Explanation => None,
            0 => (fewer <= 3 || is_unspaced(&ours)).then_some(false),
            _ => (2 * shared > fewer || (shared == 1 && fewer == 1)).then_some(true),
        };
    }
    let in_metric = |(reading, claim): (&Reading, &Claim)| {
        in_metric(reading.text.word(claim.span.start), reading.text.word(claim.span.end - 1))
    };
    if let Some(((ours, unit), (theirs, other_unit))) = in_metric(one).zip(in_metric(other))
        && unit == other_unit
        && one.0.text.word(one.1.span.end - 1) != other.0.text.word(other.1.span.end - 1)
    {
        // A converted amount is rounded.
        return Some((ours - theirs).abs() <= 0.02 * ours.abs());
    }
    let may_hold_it = matches!(wanted, Wanted::Place | Wanted::Country)
        && is_country(one.0, one.1) != is_country(other.0, other.1);
    (one.1.shape == other.1.shape && !may_hold_it).then_some(false)
}

fn new_stems<'a>((reading, claim): (&'a Reading, &Claim)) -> HashSet<&'a str> {
    let new = claim.span.clone().filter(|&at| reading.is_new(at));
    new.map(|at| stem(reading.text.word(at))).collect()
}

/// Whether two replies give different answers to a question. One that declines differs from none.
pub(crate) fn answers_differ(question: &str, one: &str, other: &str) -> bool {
    let question = Question::new(question);
    let (one, other) = (Reading::of(one, &question), Reading::of(other, &question));
    if one.declines() || other.declines() {
        return false;
    }
    if question.wanted == Wanted::YesOrNo {
        return one.yes_or_no().zip(other.yes_or_no()).is_some_and(|(a, b)| a.0 != b.0);
    }
    let claims = one.claim(None).zip(other.claim(None));
    claims.is_some_and(|(ours, theirs)| agree((&one, &ours), (&other, &theirs)) == Some(false))
}

/// The bytes of a reply that hold its answer, and the sentence around them.
pub(crate) struct AnswerBytes {
    pub words: Range<usize>,
    pub sentence: Range<usize>,
}

/// `None` if the reply gives no answer, or hedges by also saying that it cannot tell.
pub(crate) fn answer_bytes(question: &str, reply: &str) -> Option<AnswerBytes> {
    let question = Question::new(question);
    let reading =
        Some(Reading::of(reply, &question)).filter(|it| !it.has_voice(Voice::Declining))?;
    let span = match question.wanted {
        Wanted::YesOrNo => reading.yes_or_no()?.1,
        _ => reading.claim(None)?.span,
    };
    let text = &reading.text;
    Some(AnswerBytes { words: text.bytes_of(&span), sentence: text.sentence_bytes(&span) })
}

/// Whether a reply says that it cannot tell, and gives no answer.
pub(crate) fn declines(question: &str, reply: &str) -> bool {
    Reading::of(reply, &Question::new(question)).declines()
}
