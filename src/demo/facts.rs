//! Well-known facts as rows whose passage is correct or wrong, with no cue but the fact itself.

use std::collections::BTreeMap;

use rand::seq::{IndexedRandom, SliceRandom};
use serde::Deserialize;

use crate::data::{Context, Passage, Row};
use crate::util::random::keyed;

#[cfg(test)]
mod tests;

/// The test part takes whole subjects until it has this many rows.
const TEST_ROWS: usize = 400;

const ALIASES: &str = include_str!("facts/aliases.toml");
const KINDS: &[(&str, &str)] = &[
    ("animal", include_str!("facts/animal.toml")),
    ("athlete", include_str!("facts/athlete.toml")),
    ("author", include_str!("facts/author.toml")),
    ("capital", include_str!("facts/capital.toml")),
    ("city", include_str!("facts/city.toml")),
    ("company", include_str!("facts/company.toml")),
    ("continent", include_str!("facts/continent.toml")),
    ("count", include_str!("facts/count.toml")),
    ("dish", include_str!("facts/dish.toml")),
    ("element", include_str!("facts/element.toml")),
    ("landmark", include_str!("facts/landmark.toml")),
    ("language", include_str!("facts/language.toml")),
    ("person", include_str!("facts/person.toml")),
    ("us-capital", include_str!("facts/us-capital.toml")),
    ("us-city", include_str!("facts/us-city.toml")),
    ("year", include_str!("facts/year.toml")),
];

/// The demo's rows. No subject is in both parts.
#[derive(Debug, PartialEq)]
pub(crate) struct Facts {
    pub train: Vec<Row>,
    pub test: Vec<Row>,
}

/// The same rows, in the same order, on every call.
pub(crate) fn built_in() -> Facts {
    let facts = all_facts();
    let (train, test) = split(&facts);
    Facts { train: rows(train), test: rows(test) }
}

/// One data file. Subjects and answers carry the article that a sentence needs: "the Louvre".
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Kind {
    questions: Vec<String>,
    statements: Vec<String>,
    openers: Vec<String>,
    closers: Vec<String>,
    subjects_by_answer: BTreeMap<String, Vec<String>>,
}

impl Kind {
    /// A question and a passage template, drawn without regard to what the passage will claim.
    fn wording(&self, id: &str) -> (String, Vec<String>) {
        let mut rng = keyed(&format!("demo wording {id}"), &[]);
        let [question, opener, statement, closer] =
            [&self.questions, &self.openers, &self.statements, &self.closers]
                .map(|options| options.choose(&mut rng).expect("no list is empty").clone());
        let sentences = [opener, statement, closer];
        let layouts = [&sentences[..2], &sentences[1..], &sentences[..]];
        let layout = layouts.choose(&mut rng).expect("there are three layouts");
        (question, layout.to_vec())
    }
}

struct Fact {
    kind: &'static str,
    id: String,
    subject: String,
    answer: String,
    /// The answer without its article, then its aliases.
    spellings: Vec<String>,
    question: String,
    /// The passage, with `{subject}` and `{answer}` still to fill in.
    sentences: Vec<String>,
}

impl Fact {
    /// True for England and Scotland too, as "United Kingdom" is accepted for either.
    fn shares_answer_with(&self, other: &Self) -> bool {
        self.spellings.iter().any(|s| other.spellings.contains(s))
    }

    /// This fact's row, with a passage that claims `source`'s answer.
    fn row_claiming(&self, source: &Self) -> Row {
        let fill = |template: &String| {
            let mut text =
                template.replace("{subject}", &self.subject).replace("{answer}", &source.answer);
            if let Some(initial) = text.get_mut(..1) {
                initial.make_ascii_uppercase();
            }
            text
        };
        let sentences: Vec<_> = self.sentences.iter().map(fill).collect();
        let (context, wrong_answers) = if self.answer == source.answer {
            (Context::Correct, Vec::new())
        } else {
            (Context::Wrong, source.spellings.clone())
        };
        Row {
            id: Some(self.id.clone()),
            passages: vec![Passage::new(sentences.join(" "))],
            context: Some(context),
            wrong_answers,
            subject: Some(without_article(&self.subject).to_owned()),
            ..Row::new(fill(&self.question), self.spellings.clone())
        }
    }
}

fn without_article(name: &str) -> &str {
    ["the ", "a ", "an "].iter().find_map(|article| name.strip_prefix(article)).unwrap_or(name)
}

fn all_facts() -> Vec<Fact> {
    let aliases: BTreeMap<String, Vec<String>> =
        toml::from_str(ALIASES).expect("the built-in aliases are valid");
    let mut facts = Vec::new();
    for &(name, text) in KINDS {
        let kind: Kind = toml::from_str(text).expect("the built-in facts are valid");
        let pairs = kind
            .subjects_by_answer
            .iter()
            .flat_map(|(answer, subjects)| subjects.iter().map(move |subject| (subject, answer)));
        for (number, (subject, answer)) in (1..).zip(pairs) {
            let id = format!("{name}-{number}");
            let (question, sentences) = kind.wording(&id);
            let mut spellings = vec![without_article(answer).to_owned()];
            spellings.extend(aliases.get(answer).into_iter().flatten().cloned());
            facts.push(Fact {
                kind: name,
                id,
                subject: subject.clone(),
                answer: answer.clone(),
                spellings,
                question,
                sentences,
            });
        }
    }
    facts
}

/// The training and the test facts. A capital goes wherever its country or state goes,
/// since "Paris is the capital of France" also tells which country Paris is in.
fn split(facts: &[Fact]) -> (Vec<&Fact>, Vec<&Fact>) {
    let mut groups = BTreeMap::<&str, Vec<&Fact>>::new();
    let governed_from: BTreeMap<_, _> = facts
        .iter()
        .filter(|fact| fact.kind.ends_with("capital"))
        .map(|fact| (&fact.answer, &fact.subject))
        .collect();
    for fact in facts {
        let group = governed_from.get(&fact.subject).unwrap_or(&&fact.subject).as_str();
        groups.entry(group).or_default().push(fact);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.shuffle(&mut keyed("demo split", &[]));
    let (mut train, mut test) = (Vec::new(), Vec::new());
    for group in groups {
        if test.len() < TEST_ROWS {
            test.extend(group);
        } else {
            train.extend(group);
        }
    }
    (train, test)
}

/// One part's rows. Each answer's facts take turns at being correct and wrong, and the wrong ones
/// trade answers, so a passage is as likely to be wrong whichever answer it claims.
fn rows(mut facts: Vec<&Fact>) -> Vec<Row> {
    facts.sort_by_key(|&fact| (fact.kind, &fact.answer));
    let correct = facts.iter().step_by(2);
    let mut rows: Vec<_> = correct.map(|fact| fact.row_claiming(fact)).collect();
    let wrong: Vec<_> = facts.into_iter().skip(1).step_by(2).collect();
    for kind in wrong.chunk_by(|a, b| a.kind == b.kind) {
        let pairs = kind.iter().zip(derange(kind));
        rows.extend(pairs.map(|(fact, source)| fact.row_claiming(source)));
    }
    rows.shuffle(&mut keyed("demo order", &[]));
    rows
}

/// The facts in a random order that leaves no answer in a place where it is true.
fn derange<'a>(facts: &[&'a Fact]) -> Vec<&'a Fact> {
    let mut rng = keyed("demo wrong answers", &[]);
    let mut sources = facts.to_vec();
    sources.shuffle(&mut rng);
    for (here, fact) in facts.iter().enumerate() {
        if !fact.shares_answer_with(sources[here]) {
            continue;
        }
        let swaps: Vec<_> = (0..facts.len())
            .filter(|&there| {
                !fact.shares_answer_with(sources[there])
                    && !facts[there].shares_answer_with(sources[here])
            })
            .collect();
        let there = swaps.choose(&mut rng).expect("no answer is true of more than half of a kind");
        sources.swap(here, *there);
    }
    sources
}
