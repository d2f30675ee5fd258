//! Fictional passages with their questions, which keep the model reading where it knows nothing.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use serde::Deserialize;

use super::names::invented_word;
use super::situations::Situation;
use super::targets::Target;
use crate::data::{Context, Passage, Row};

const QUESTIONS_PER_PASSAGE: usize = 3;

static FILE: LazyLock<File> = LazyLock::new(|| {
    toml::from_str(include_str!("reading.toml")).expect("the built-in passages are valid")
});

#[derive(Deserialize)]
struct File {
    words: BTreeMap<String, Vec<String>>,
    passages: Vec<Template>,
    articles: Vec<Template>,
}

#[derive(Deserialize)]
struct Template {
    text: String,
    questions: Vec<[String; 2]>,
}

/// A few questions on one passage, which is then computed once. `turn` goes through the passages.
pub(super) fn situations(turn: usize, random: &mut impl Rng) -> Vec<Situation> {
    let kind = if turn.is_multiple_of(2) { &FILE.passages } else { &FILE.articles };
    let template = &kind[turn / 2 % kind.len()];
    let slots = template.text.split('{').skip(1).filter_map(|rest| rest.split('}').next());
    let values: BTreeMap<&str, String> =
        slots.map(|slot| (slot, value_for(slot, random))).collect();
    let fill = |text: &str| {
        values.iter().fold(text.to_owned(), |text, (slot, value)| {
            text.replace(&format!("{{{slot}}}"), value)
        })
    };
    let situation = |[question, reply]: &[String; 2]| {
        let answer = reply.split('*').nth(1).expect("every reply marks its answer");
        let row = Row {
            passages: vec![Passage::new(fill(&template.text))],
            context: Some(Context::Correct),
            ..Row::new(fill(question), vec![fill(answer)])
        };
        let fallback = Some(fill(&reply.replace('*', "")));
        Situation { target: Target::ReplyTo { row: row.clone(), fallback }, row }
    };
    template.questions.sample(random, QUESTIONS_PER_PASSAGE).map(situation).collect()
}

fn value_for(slot: &str, random: &mut impl Rng) -> String {
    match slot.trim_end_matches(char::is_numeric) {
        "name" => invented_word(random),
        "person" => format!("{} {}", invented_word(random), invented_word(random)),
        "year" => random.random_range(1750..2020).to_string(),
        "number" => random.random_range(12..900).to_string(),
        kind => FILE.words[kind].choose(random).expect("no list is empty").clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Spellings;
    use crate::grade::{Generation, Grader};
    use crate::util::random::keyed;

    #[test]
    fn every_reply_gives_an_answer_that_stands_in_its_passage() {
        let random = &mut keyed("test", &[]);
        for turn in 0..4 * FILE.passages.len() {
            for Situation { row, target } in situations(turn, random) {
                let Target::ReplyTo { fallback: Some(text), .. } = target else {
                    panic!("{row:?} has no reply")
                };
                let reply = Generation::new(text, true);
                assert!(Spellings::new(&row.answers).are_in_passages(&row.passages), "{row:?}");
                assert!(Grader::default().for_sentences().grade(&reply, &row).correct, "{reply:?}");
                assert!(!format!("{}{}", row.question, reply.text).contains(['{', '*']), "{row:?}");
            }
        }
    }
}
