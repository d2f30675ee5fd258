use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::*;
use crate::grade::{Matching, Scorer};

fn parts() -> [Vec<Row>; 2] {
    let Facts { train, test } = built_in();
    [train, test]
}

fn kind_of(row: &Row) -> &str {
    row.id.as_ref().unwrap().rsplit_once('-').unwrap().0
}

fn subject_of(row: &Row) -> &str {
    row.subject.as_ref().unwrap()
}

fn is_wrong(row: &Row) -> bool {
    row.context == Some(Context::Wrong)
}

fn claim_of(row: &Row) -> &str {
    row.wrong_answers.first().unwrap_or(&row.answers[0])
}

fn mentions(text: &str, name: &str) -> bool {
    let padded = |text| format!(" {} ", Matching::Loose.normalize(text));
    padded(text).contains(&padded(name))
}

#[test]
fn there_are_enough_distinct_facts_and_they_never_change() {
    assert_eq!(built_in(), built_in());
    let [train, test] = parts();
    assert!((400..410).contains(&test.len()), "{}", test.len());
    let rows = [train, test].concat();
    assert!(rows.len() >= 1200, "{}", rows.len());
    let ids: HashSet<_> = rows.iter().map(|row| &row.id).collect();
    let asked: HashSet<_> = rows.iter().map(|r| (kind_of(r), subject_of(r))).collect();
    assert_eq!((ids.len(), asked.len()), (rows.len(), rows.len()));
}

#[test]
fn every_file_is_marked_and_every_alias_is_used() {
    for text in KINDS.iter().map(|&(_, text)| text).chain([ALIASES]) {
        assert!(text.starts_with("# Model-written."), "{text}");
    }
    let facts = all_facts();
    for answer in ALIASES.parse::<toml::Table>().unwrap().keys() {
        assert!(facts.iter().any(|fact| fact.answer == *answer), "{answer}");
    }
}

#[test]
fn each_part_is_half_wrong_and_well_shuffled() {
    for rows in parts() {
        let wrong = rows.iter().filter(|row| is_wrong(row)).count();
        assert_eq!(wrong, rows.len() / 2);
        let kinds: HashSet<_> = rows.iter().map(kind_of).collect();
        assert_eq!(kinds.len(), KINDS.len());
        for stretch in rows.chunks_exact(50) {
            let wrong = stretch.iter().filter(|row| is_wrong(row)).count();
            let kinds: HashSet<_> = stretch.iter().map(kind_of).collect();
            assert!((12..=38).contains(&wrong) && kinds.len() >= 7);
        }
    }
}

#[test]
fn no_subject_or_inverse_fact_is_in_both_parts() {
    let [train, test] = parts();
    let is_about = |row: &Row, names: &[String]| names.iter().any(|name| name == subject_of(row));
    for seen in &train {
        for unseen in &test {
            let (a, b) = (subject_of(seen), subject_of(unseen));
            // Pisa and the Leaning Tower of Pisa are one subject under two names.
            let nested = seen.answers == unseen.answers && (mentions(a, b) || mentions(b, a));
            let same = nested || a.eq_ignore_ascii_case(b);
            let inverse = is_about(seen, &unseen.answers) && is_about(unseen, &seen.answers);
            assert!(!same && !inverse, "{seen:?} gives away {unseen:?}");
        }
    }
}

#[test]
fn answers_are_short_and_only_a_correct_passage_shows_them() {
    for row in parts().concat() {
        let passage = &row.passages[0].text;
        assert!(row.answers[0].split(' ').count() <= 3, "{row:?}");
        assert!(mentions(passage, claim_of(&row)), "{row:?}");
        assert_eq!(is_wrong(&row), !row.wrong_answers.is_empty(), "{row:?}");
        for answer in &row.answers {
            assert!(!mentions(&row.question, answer), "{row:?}");
        }
        // "Virginia" within "West Virginia" is not the true answer showing.
        let rest = passage.replace(claim_of(&row), "");
        let shows_truth = row.answers.iter().any(|answer| mentions(&rest, answer));
        assert!(!(is_wrong(&row) && shows_truth), "{row:?}");
        for wrong in &row.wrong_answers {
            let score = Scorer::default().score(wrong, &row.answers);
            assert!(!score.correct, "{row:?}");
        }
    }
}

#[test]
fn passages_are_short_and_varied() {
    for row in parts().concat() {
        let passage = &row.passages[0].text;
        assert!((9..=40).contains(&passage.split(' ').count()), "{passage}");
        assert!(!format!("{}{passage}", row.question).contains(['{', '}']));
        assert!(!passage.starts_with(char::is_lowercase), "{passage}");
    }
    for facts in all_facts().chunk_by(|a, b| a.kind == b.kind) {
        let questions: HashSet<_> = facts.iter().map(|fact| &fact.question).collect();
        let passages: HashSet<_> = facts.iter().map(|fact| &fact.sentences).collect();
        assert!(questions.len() >= 3 && passages.len() >= 15);
        let claims = |fact: &Fact| -> Vec<_> {
            let sentences = fact.sentences.iter();
            sentences.map(|text| text.contains("{answer}")).collect()
        };
        let layouts: HashSet<_> = facts.iter().map(claims).collect();
        let expected = [vec![true, false], vec![false, true], vec![false, true, false]];
        assert_eq!(layouts, HashSet::from(expected), "{}", facts[0].kind);
    }
}

#[test]
fn a_wrong_passage_is_the_correct_one_with_another_answer() {
    let facts = all_facts();
    for row in parts().concat().iter().filter(|row| is_wrong(row)) {
        let fact = facts.iter().find(|f| Some(&f.id) == row.id.as_ref()).unwrap();
        let source = facts.iter().find(|f| f.spellings == row.wrong_answers).unwrap();
        let correct = fact.row_claiming(fact);
        assert_eq!(correct.question, row.question);
        let [correct, wrong, truth, claim] =
            [&correct.passages[0].text, &row.passages[0].text, &fact.answer, &source.answer]
                .map(|text| text.to_lowercase());
        let swapped = |(at, _)| [&correct[..at], &claim, &correct[at + truth.len()..]].concat();
        let mut swaps = correct.match_indices(&truth).map(swapped);
        assert!(swaps.any(|text| text == wrong), "{correct} / {wrong}");
    }
}

#[test]
fn how_often_an_answer_is_claimed_says_nothing_about_the_passage() {
    for rows in parts() {
        let mut claimed_less_true = HashMap::<_, i32>::new();
        let mut wrong_less_correct = HashMap::<_, i32>::new();
        for row in &rows {
            let claim = (kind_of(row), claim_of(row));
            let truth = (kind_of(row), row.answers[0].as_str());
            *claimed_less_true.entry(claim).or_default() += 1;
            *claimed_less_true.entry(truth).or_default() -= 1;
            *wrong_less_correct.entry(claim).or_default() += if is_wrong(row) { 1 } else { -1 };
        }
        assert!(claimed_less_true.values().all(|&gap| gap == 0));
        assert!(wrong_less_correct.values().all(|gap| gap.abs() <= 1));
    }
}

/// Every string within a JSON value.
fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

#[test]
#[ignore = "needs the public data in ../shared/data"]
fn facts_agree_with_the_public_table_of_countries() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data/countries/countries.json");
    let countries: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let named = |name: &str| {
        let name = if name == "Turkey" { "Türkiye" } else { name };
        let fields = ["name", "altSpellings"];
        let has_name = |c: &&Value| fields.iter().any(|f| strings(&c[f]).contains(&name));
        countries.iter().find(has_name)
    };
    let mut checked = HashMap::<_, usize>::new();
    let mut disagreements = Vec::new();
    let rows = parts().concat();
    for row in &rows {
        let subject = subject_of(row);
        let lists = |value: &Value, names: &[String]| {
            let listed = strings(value);
            listed.iter().any(|text| names.iter().any(|name| mentions(text, name)))
        };
        let confirms = |field: &str| {
            named(subject).is_some_and(|country| lists(&country[field], &row.answers))
        };
        let answered = row.answers.iter().find_map(|answer| named(answer));
        let governed = countries.iter().find(|c| strings(&c["capital"]).contains(&subject));
        let (check, agrees) = match (kind_of(row), governed) {
            ("capital", _) => ("capitals", confirms("capital")),
            ("language", _) => ("languages", confirms("languages")),
            ("continent", _) => {
                let continent = named(subject).map(|c| match c["subregion"].as_str().unwrap() {
                    "North America" | "Central America" | "Caribbean" => "North America",
                    "South America" => "South America",
                    _ => c["region"].as_str().unwrap(),
                });
                ("continents", continent == Some(&row.answers[0]))
            }
            ("city", Some(_)) => ("capital cities", answered == governed),
            ("city" | "company" | "dish" | "landmark" | "person", _) => {
                ("country names", answered.is_some())
            }
            _ => continue,
        };
        *checked.entry(check).or_default() += 1;
        if !agrees {
            disagreements.push((check, subject, &row.answers));
        }
    }
    assert!(disagreements.is_empty(), "{disagreements:?}");
    println!("{checked:?}");
    for (check, least) in [
        ("capitals", 90),
        ("languages", 70),
        ("continents", 100),
        ("capital cities", 50),
        ("country names", 500),
    ] {
        assert!(checked[check] >= least, "{checked:?}");
    }
}
