//! Which of a question's known answers a reply gives, in whatever words.

use super::lists::is_listed;
use super::reply::Gives;
use super::sentences;
use super::text::{Cover, Span, Text};
use crate::data::{Context, Row, is_sentence};

/// A negation this few terms from an answer is about that answer.
const NEGATION_REACH: usize = 3;
/// Weighing a mention reads the whole reply. One that denies this many has made its point.
const MOST_FALSE_MENTIONS: usize = 64;

pub(super) fn gives(reply: &str, row: &Row) -> Gives {
    // Some answers, such as "?!", have no terms to look for.
    let is_whole_reply = |answers: &[String]| answers.iter().any(|it| it.trim() == reply.trim());
    if is_whole_reply(&row.answers) {
        return Gives::True;
    }
    if is_whole_reply(&row.wrong_answers) {
        return Gives::False;
    }
    let (reply, question) = (Text::new(reply), Text::new(&row.question));
    if let Some(found) = yes_or_no(&reply, row) {
        return found;
    }
    match by_mentions(&reply, &question, row) {
        Some(found) => found,
        None => sentences::gives(&reply, &question, row),
    }
}

/// Whether the row says what a fooled reply would hold, beside a true answer that is a sentence.
pub(super) fn has_rival_sentence(row: &Row) -> bool {
    let has_rival = !row.wrong_answers.is_empty() || row.context == Some(Context::Wrong);
    has_rival && row.answers.iter().all(|answer| is_sentence(answer))
}

/// "No" is a common word, so it answers only as the reply's first.
fn yes_or_no(reply: &Text, row: &Row) -> Option<Gives> {
    let verdict = |word: &str| match word {
        "yes" | "true" => Some(true),
        "no" | "false" => Some(false),
        _ => None,
    };
    let truth = Text::new(row.answers.first()?);
    let truth = verdict(&truth.terms_of(0..truth.len()).concat())?;
    if reply.len() == 0 || (reply.len() > 1 && ["or", "and"].contains(&reply.term(1))) {
        return Some(Gives::Neither);
    }
    Some(match verdict(reply.term(0)) {
        Some(said) if said == truth => Gives::True,
        Some(_) => Gives::False,
        None => Gives::Neither,
    })
}

/// `None` when the reply names no known answer.
fn by_mentions(reply: &Text, question: &Text, row: &Row) -> Option<Gives> {
    let find = |answers: &[String]| -> Vec<Span> {
        answers.iter().flat_map(|answer| reply.find_answer(answer)).collect()
    };
    let (mut all_true, all_false) = (find(&row.answers), find(&row.wrong_answers));
    // "Guinea" is not named by "Equatorial Guinea".
    let true_cover = Cover::new(reply, &all_true);
    let false_ones: Vec<Span> = all_false.into_iter().filter(|it| !true_cover.holds(it)).collect();
    let is_stated = |span: &Span| !is_echo(reply, question, span) && !is_asked(reply, span);
    let mut weighed = false_ones.iter().take(MOST_FALSE_MENTIONS);
    if weighed.any(|it| is_stated(it) && !is_denied(reply, question, it)) {
        return Some(Gives::False);
    }
    let false_cover = Cover::new(reply, &false_ones);
    all_true.sort_by_key(|span| (span.start, std::cmp::Reverse(span.end)));
    let first = all_true.iter().find(|it| !false_cover.holds(it) && is_stated(it))?;
    let is_given =
        !is_denied(reply, question, first) && !is_listed(reply, question, first, &true_cover);
    Some(if is_given { Gives::True } else { Gives::Neither })
}

/// Whether the words only repeat the question: they stand there too, after the same word.
fn is_echo(reply: &Text, question: &Text, span: &Span) -> bool {
    let with_lead = span.start.saturating_sub(1)..span.end;
    let repeats_whole_question = (3..=question.len()).contains(&reply.len())
        && !question.find(&reply.terms_of(0..reply.len())).is_empty();
    let follows_same_word = span.start > 0 && !question.find(&reply.terms_of(with_lead)).is_empty();
    // The answer to "Is it the Nile or the Rhine?" has to repeat a part of it.
    repeats_whole_question || (follows_same_word && !question.has("or"))
}

fn is_asked(reply: &Text, span: &Span) -> bool {
    reply.gap_before(reply.sentence_around(span).end).contains(['?', '？', '؟'])
}

fn is_denied(reply: &Text, question: &Text, span: &Span) -> bool {
    let clause = reply.clause_around(span);
    // "Venus does not have a moon" answers "Which planet does not have a moon?".
    let is_negative_question = !question.negations().is_empty() || question.has("no");
    reply.negations().iter().any(|negation| {
        let is_before = negation.start >= clause.start && negation.end <= span.start;
        let is_after = negation.start >= span.end && negation.end <= clause.end;
        if is_negative_question {
            return is_before && span.start - negation.end <= 1;
        }
        // What follows "rather than" is denied, and what stands before it is not.
        let denies_what_follows = ["rather", "instead"].contains(&reply.term(negation.start))
            || reply.term(negation.start.saturating_sub(1)) == "and";
        is_before
            || (is_after && negation.start - span.end < NEGATION_REACH && !denies_what_follows)
    })
}
