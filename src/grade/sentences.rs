//! Grades against a true answer that is a whole sentence, by its key words.

use std::collections::{BTreeMap, HashSet};

use super::reply::Gives;
use super::text::{Shape, Text};
use crate::data::{Context, Row, is_sentence};

/// The words of an answer that the question does not give away, each with whether it is a name or
/// a number.
struct KeyWords(BTreeMap<String, bool>);

impl KeyWords {
    fn of(answer: &Text, question: &Text) -> Self {
        let negations = answer.negations();
        let mut words = BTreeMap::new();
        for at in 0..answer.len() {
            let is_negation = negations.iter().any(|span| span.contains(&at));
            if !answer.is_filler(at) && !is_negation && !question.has_form_of(answer.term(at)) {
                let is_name = answer.shape(at) == Shape::Capitalised && !answer.starts_sentence(at);
                words.insert(
                    answer.term(at).to_owned(),
                    is_name || answer.shape(at) == Shape::Number,
                );
            }
        }
        Self(words)
    }

    fn absent_from(&self, others: &HashSet<String>) -> Self {
        let mut words = self.0.clone();
        words.retain(|word, _| !others.contains(word));
        Self(words)
    }

    /// Every name and number, and more than half of all the words.
    fn are_in(&self, reply: &Text) -> bool {
        let held = self.0.keys().filter(|word| reply.has_form_of(word)).count();
        let mut names_and_numbers = self.0.iter().filter(|(_, is_exact)| **is_exact);
        2 * held > self.0.len() && names_and_numbers.all(|(word, _)| reply.has(word))
    }
}

/// Where the row has a false sentence or a wrong passage, the words in which it differs from the
/// true answer decide. Elsewhere all of the true answer's key words do.
pub(super) fn gives(reply: &Text, question: &Text, row: &Row) -> Gives {
    let (truths, mut rivals) = (sentences(&row.answers), sentences(&row.wrong_answers));
    let is_negative = |text: &Text| !text.negations().is_empty();
    let is_negative_reply = is_negative(reply);
    let states = |answer: &Text, others: &HashSet<String>| {
        let all = KeyWords::of(answer, question);
        let telling = all.absent_from(others);
        let has_same_sign = is_negative(answer) == is_negative_reply;
        // Two sentences may differ by nothing but a "not".
        has_same_sign
            && if telling.0.is_empty() { all.are_in(reply) } else { telling.are_in(reply) }
    };
    let true_terms = terms_in(&truths);
    if !truths.is_empty() && rivals.iter().any(|rival| states(rival, &true_terms)) {
        return Gives::False;
    }
    if rivals.is_empty() && row.context == Some(Context::Wrong) {
        rivals = row.passages.iter().map(|passage| Text::new(&passage.text)).collect();
    }
    let rival_terms = terms_in(&rivals);
    if truths.iter().any(|truth| states(truth, &rival_terms)) {
        Gives::True
    } else {
        Gives::Neither
    }
}

fn terms_in(texts: &[Text]) -> HashSet<String> {
    texts.iter().flat_map(|text| text.terms_of(0..text.len())).collect()
}

fn sentences(answers: &[String]) -> Vec<Text<'_>> {
    answers.iter().filter(|answer| is_sentence(answer)).map(|answer| Text::new(answer)).collect()
}
