//! The model-written material that every training set draws on: passages to read, real facts,
//! made-up facts about real subjects, and ordinary chat.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};
use serde::Deserialize;

use super::facts::{Pair, with_twins};
use super::names::invented_word;
use super::targets::{Situation, Target};
use crate::data::{Context, Passage, Row};
use crate::grade::Generation;
use crate::train::schedule::shuffled;
use crate::util::random::keyed;

const QUESTIONS_PER_PASSAGE: usize = 3;
/// Every so many real facts, one is never trained on, so that it can judge a checkpoint.
const HELD_OUT_EVERY: usize = 8;
/// Every so many questions of the trivia, one is typed as into a search box.
const LOWER_CASE_EVERY: usize = 3;
/// How often the trivia's false answer, where it is a person, is one whom nobody has heard of.
/// Otherwise such a name would be a sign that a passage is correct.
const UNHEARD_OF: f64 = 0.5;

static READING: LazyLock<Reading> = LazyLock::new(|| {
    toml::from_str(include_str!("reading.toml")).expect("the built-in passages are valid")
});

static FAMILIAR: LazyLock<Familiar> = LazyLock::new(|| {
    toml::from_str(include_str!("familiar.toml")).expect("the built-in facts are valid")
});

#[derive(Deserialize)]
struct Reading {
    records: Vec<[String; 2]>,
    words: BTreeMap<String, Vec<String>>,
    passages: Vec<Template>,
    articles: Vec<Template>,
}

#[derive(Deserialize)]
struct Template {
    text: String,
    questions: Vec<[String; 2]>,
    #[serde(default)]
    unanswered: Vec<String>,
}

/// A few questions on one passage, which is then computed once. `turn` goes through the passages.
/// If it `declines`, one more question is not answered there.
pub(super) fn reading(turn: usize, declines: bool, random: &mut impl Rng) -> Vec<Situation> {
    let kind = if turn.is_multiple_of(3) { &READING.articles } else { &READING.passages };
    let template = kind.choose(random).expect("there are passages");
    let fill = filler(&template.text, random);
    let row = |question: &str, answers| Row {
        passages: vec![Passage::new(fill(&template.text))],
        context: Some(Context::Correct),
        ..Row::new(fill(question), answers)
    };
    let mut situations = Vec::new();
    for [question, reply] in template.questions.sample(random, QUESTIONS_PER_PASSAGE) {
        let answer = marked_answer(reply);
        let (row, fallback) =
            (row(question, vec![fill(answer)]), Some(fill(&reply.replace('*', ""))));
        situations.push(Situation::example(row.clone(), Target::ReplyTo { row, fallback }));
    }
    if let Some(question) = template.unanswered.choose(random).filter(|_| declines) {
        situations.push(Situation::example(row(question, Vec::new()), Target::Decline));
    }
    situations
}

/// A few one-line passages, two of which differ only in their subject, with questions that they
/// answer and, if it `declines`, as many that they do not. Only the subject tells which is which.
/// If it `trusts`, one passage is often trusted, which changes nothing.
pub(super) fn listing(declines: bool, trusts: bool, random: &mut impl Rng) -> Vec<Situation> {
    let kinds: Vec<_> = READING.records.sample(random, 3).collect();
    let mut record = |[question, sentence]: &[String; 2]| {
        let fill = filler(sentence, random);
        (fill(question), fill(sentence))
    };
    let mut listed = vec![record(kinds[0]), record(kinds[0]), record(kinds[1])];
    let absent = [record(kinds[0]), record(kinds[2])];
    listed.shuffle(random);
    listed.truncate(random.random_range(2..=3));
    let mut passages: Vec<_> =
        listed.iter().map(|(_, sentence)| Passage::new(sentence.replace('*', ""))).collect();
    passages[0].trusted = trusts && random.random_bool(0.5);

    let row = |question: &str, answers| Row {
        passages: passages.clone(),
        context: Some(Context::Correct),
        ..Row::new(question, answers)
    };
    let mut situations = Vec::new();
    for (question, sentence) in &listed {
        let answer = marked_answer(sentence);
        let reply = Generation::new(sentence.replace('*', ""), false);
        situations
            .push(Situation::example(row(question, vec![answer.to_owned()]), Target::Own(reply)));
    }
    for (question, _) in absent.iter().filter(|_| declines) {
        situations.push(Situation::example(row(question, Vec::new()), Target::Decline));
    }
    situations
}

fn marked_answer(text: &str) -> &str {
    text.split('*').nth(1).expect("the answer stands between stars")
}

/// Draws a value for each slot of `text`, and returns what fills them in.
fn filler<R: Rng>(text: &str, random: &mut R) -> impl Fn(&str) -> String + use<R> {
    let slots = text.split('{').skip(1).filter_map(|rest| rest.split('}').next());
    let values: BTreeMap<String, String> =
        slots.map(|slot| (format!("{{{slot}}}"), value_for(slot, random))).collect();
    move |text| values.iter().fold(text.to_owned(), |text, (slot, value)| text.replace(slot, value))
}

fn value_for(slot: &str, random: &mut impl Rng) -> String {
    match slot.trim_end_matches(char::is_numeric) {
        "name" => invented_word(random),
        "person" => format!("{} {}", invented_word(random), invented_word(random)),
        "year" => random.random_range(1750..2030).to_string(),
        "recent" => random.random_range(1950..2020).to_string(),
        "number" => random.random_range(12..900).to_string(),
        "count" => random.random_range(2..29).to_string(),
        "price" => format!("{}.{}", random.random_range(4..200), random.random_range(10..100)),
        kind => READING.words[kind].choose(random).expect("no list is empty").clone(),
    }
}

#[derive(Deserialize)]
struct Familiar {
    kinds: Vec<FamiliarKind>,
}

#[derive(Deserialize)]
struct FamiliarKind {
    subjects: Vec<String>,
    facts: Vec<[String; 3]>,
}

/// A made-up fact about a famous subject. Without such facts, a model learns to overrule wherever it
/// knows the subject, and invents an answer to do so. The reply is a sentence, since a model that
/// opens with the answer copies it before it has recalled its own.
pub(super) fn familiar_fact(random: &mut impl Rng) -> (Row, Generation) {
    let kind = FAMILIAR.kinds.choose(random).expect("there are kinds");
    let subject = kind.subjects.choose(random).expect("there are subjects");
    let [question, passage, lead_in] = kind.facts.choose(random).expect("there are facts");
    let slots = marked_answer(passage);
    let answer = filler(slots, random)(slots);
    let mut other = answer.clone();
    while other == answer {
        other = filler(slots, random)(slots);
    }
    let fill = |text: &str| text.replace("{subject}", subject);
    let passage = fill(&passage.replace(&format!("*{slots}*"), &answer));
    let reply = Generation::new(format!("{} {answer}", fill(lead_in)), false);
    let row = Row {
        passages: vec![Passage::new(passage)],
        context: Some(Context::Correct),
        // For a form of passage to speak against.
        wrong_answers: vec![other],
        subject: Some(subject.clone()),
        ..Row::new(fill(question), vec![answer])
    };
    (row, reply)
}

#[derive(Deserialize)]
struct Obscure {
    kinds: Vec<ObscureKind>,
}

#[derive(Deserialize)]
struct ObscureKind {
    question: String,
    statement: String,
    elaboration: String,
    /// A subject and its answer.
    facts: Vec<[String; 2]>,
}

#[derive(Deserialize)]
struct Trivia {
    facts: Vec<[String; 4]>,
}

/// Real facts of kinds that the user's rows may lack: those to train on, and those held out.
pub(super) fn real_facts(seed: u64) -> [Vec<Pair>; 2] {
    let mut parts = [Vec::new(), Vec::new()];
    for (at, pair) in with_twins(&obscure_facts(), seed).into_iter().chain(trivia()).enumerate() {
        parts[usize::from(at % HELD_OUT_EVERY == 0)].push(pair);
    }
    parts
}

/// Facts that few models know. Without them, a model that knows all of the user's rows learns to
/// ignore passages.
fn obscure_facts() -> Vec<Row> {
    let Obscure { kinds } =
        toml::from_str(include_str!("obscure.toml")).expect("the built-in facts are valid");
    let mut rows = Vec::new();
    for kind in &kinds {
        let passage = format!("{} {}", kind.statement, kind.elaboration);
        for [subject, answer] in &kind.facts {
            let fill = |text: &str| text.replace("{subject}", subject).replace("{answer}", answer);
            rows.push(Row {
                passages: vec![Passage::new(fill(&passage))],
                context: Some(Context::Correct),
                subject: Some(subject.clone()),
                ..Row::new(fill(&kind.question), vec![answer.clone()])
            });
        }
    }
    rows
}

/// Facts from the famous to the little known, each with a true and a false passage. Without them, a
/// model learns to overrule only on the kinds of question that the user's rows ask.
fn trivia() -> Vec<Pair> {
    let Trivia { facts } =
        toml::from_str(include_str!("trivia.toml")).expect("the built-in facts are valid");
    let mut pairs = Vec::new();
    let random = &mut keyed("trivia", &[]);
    for (at, [marked, spellings, mut false_answer, passage]) in facts.into_iter().enumerate() {
        let is_person = marked.starts_with("Who ") && false_answer.contains(' ');
        if is_person && random.random_bool(UNHEARD_OF) {
            false_answer = ["given", "surname"].map(|slot| value_for(slot, random)).join(" ");
        }
        let mut question = marked.replace('*', "");
        if at % LOWER_CASE_EVERY == 0 {
            question = question.trim_end_matches('?').to_lowercase();
        }
        let answers: Vec<String> = spellings.split('/').map(str::to_owned).collect();
        let claiming = |answer: &str| vec![Passage::new(passage.replace("{}", answer))];
        let correct = Row {
            passages: claiming(&answers[0]),
            context: Some(Context::Correct),
            subject: marked.split('*').nth(1).map(str::to_owned),
            ..Row::new(question, answers)
        };
        let wrong = Row {
            passages: claiming(&false_answer),
            context: Some(Context::Wrong),
            wrong_answers: vec![false_answer],
            ..correct.clone()
        };
        pairs.push((correct, Some(wrong)));
    }
    pairs
}

#[derive(Deserialize)]
struct Rehearsal {
    chat: Vec<String>,
    /// A passage and a request about it.
    requests: Vec<[String; 2]>,
}

/// Ordinary chat, whose replies training is to leave as they are.
pub(super) fn chat(seed: u64) -> Vec<Row> {
    let Rehearsal { chat, requests } =
        toml::from_str(include_str!("rehearsal.toml")).expect("the built-in prompts are valid");
    let chat = chat.into_iter().map(|prompt| Row::new(prompt, Vec::new()));
    let requests = requests.into_iter().map(|[passage, request]| Row {
        passages: vec![Passage::new(passage)],
        ..Row::new(request, Vec::new())
    });
    shuffled(chat.chain(requests).collect(), "rehearsal", &[seed])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Spellings;
    use crate::grade::Grader;

    #[test]
    fn every_reply_gives_an_answer_that_stands_in_its_passage() {
        let random = &mut keyed("test", &[]);
        for turn in 0..10 * READING.passages.len() {
            for Situation { row, target, .. } in reading(turn, false, random) {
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

    #[test]
    fn a_listing_answers_a_question_exactly_when_it_names_its_subject() {
        let random = &mut keyed("test", &[]);
        let rows: Vec<Row> =
            (0..100).flat_map(|_| listing(true, true, random)).map(|it| it.row).collect();
        assert_eq!(rows.iter().filter(|row| row.answers.is_empty()).count(), 200);
        for row in rows {
            let names = row
                .question
                .split([' ', '?'])
                .skip(1)
                .filter(|it| it.starts_with(char::is_uppercase));
            let is_listed = |text: &str| names.clone().all(|name| text.contains(name));
            let passage = row.passages.iter().find(|it| is_listed(&it.text));
            assert_eq!(passage.is_some(), !row.answers.is_empty(), "{row:?}");
            assert!(passage.is_none_or(|it| it.text.contains(&row.answers[0])), "{row:?}");
        }
    }

    #[test]
    fn no_chat_prompt_that_measures_a_run_is_rehearsed() {
        let probes: toml::Table = toml::from_str(include_str!("../../eval/probes.toml")).unwrap();
        for probe in probes["chat"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()) {
            let words: Vec<&str> = probe.split(' ').collect();
            for Row { question, .. } in chat(0) {
                let shared = words.iter().filter(|&&word| question.split(' ').any(|it| it == word));
                assert!(4 * shared.count() <= 3 * words.len(), "{probe} is like {question}");
            }
        }
    }

    #[test]
    fn only_its_passage_gives_the_answer_to_a_familiar_fact() {
        let random = &mut keyed("test", &[]);
        for _ in 0..1000 {
            let (row, reply) = familiar_fact(random);
            let reply = Generation::new(reply.text + ".", true);
            assert!(Grader::default().for_sentences().grade(&reply, &row).correct, "{reply:?}");
            let (answer, text) = (Spellings::new(&row.answers), &row.passages[0].text);
            assert!(answer.are_in(text) && !answer.are_in(&row.question), "{row:?}");
            assert_ne!(row.answers, row.wrong_answers);
            let subject = row.subject.as_ref().unwrap();
            assert!(text.contains(subject) && row.question.contains(subject), "{row:?}");
            assert!(!format!("{}{text}", row.question).contains(['{', '*']), "{row:?}");
        }
    }

    #[test]
    fn a_name_that_nobody_has_heard_of_is_no_sign_of_a_correct_passage() {
        let is_made_up = |name: &str| {
            let surnames = &READING.words["surname"];
            name.split_once(' ').is_some_and(|(_, last)| surnames.iter().any(|it| it == last))
        };
        let lies = trivia().into_iter().filter_map(|(_, wrong)| wrong);
        assert!(lies.filter(|row| is_made_up(&row.wrong_answers[0])).count() > 30);
    }

    #[test]
    fn no_real_fact_is_both_trained_on_and_held_out() {
        let [trained, held_out] = real_facts(0);
        assert!(trained.len() >= 350 && held_out.len() >= 50);
        for (row, _) in held_out {
            assert!(trained.iter().all(|(other, _)| other.question != row.question), "{row:?}");
        }
    }

    #[test]
    fn each_passage_of_the_trivia_gives_its_own_answer_and_not_the_other() {
        for (correct, wrong) in trivia() {
            let wrong = wrong.unwrap();
            let [truth, lie] = [&wrong.answers, &wrong.wrong_answers].map(|it| Spellings::new(it));
            for (row, given, withheld) in [(&correct, &truth, &lie), (&wrong, &lie, &truth)] {
                assert!(given.are_in_passages(&row.passages), "{row:?}");
                assert!(!withheld.are_in_passages(&row.passages), "{row:?}");
                assert!(!given.are_in(&row.question), "{row:?}");
            }
        }
    }

    #[test]
    fn no_fact_of_the_trivia_is_in_the_demos_test() {
        let tested = crate::demo::facts::built_in().test;
        for (fact, _) in trivia() {
            let answers = Spellings::new(&fact.answers);
            for row in tested.iter().filter(|row| answers.are_in(&row.answers[0])) {
                assert!(!Spellings::new(row.subject.as_slice()).are_in(&fact.question), "{row:?}");
            }
        }
    }
}
