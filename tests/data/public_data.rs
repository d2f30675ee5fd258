//! The published data sets, which are kept beside the project in ../shared/data.

use std::path::{Path, PathBuf};

use kr1::data::{Context, ContextChoice, Row};

use crate::support::{assert_says, count, read_with, run, texts};

const CONFLICTQA: &str = "conflictqa/conflictQA-strategyQA-llama2-7b.json";
const DYNAMICQA: &str = "dynamicqa/Static_final.csv";

fn public(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data").join(name)
}

fn rows(name: &str, context: ContextChoice) -> Vec<Row> {
    read_with(&public(name), context).rows
}

#[test]
#[ignore = "needs the public data in ../shared/data"]
fn every_file_with_answers_converts_whole() {
    for (name, format, total, correct, wrong, first_answer) in [
        ("facts/train.jsonl", "plain rows", 775, 404, 371, "Iran"),
        ("facts/test.jsonl", "plain rows", 300, 162, 138, "France"),
        (DYNAMICQA, "DynamicQA", 2500, 1259, 1241, "journalist"),
        ("confiqa/ConFiQA-QA.json", "ConFiQA", 1, 0, 1, "Lorne Balfe"),
        ("confiqa/ConFiQA-MR.json", "ConFiQA", 1, 0, 1, "pound sterling"),
        ("confiqa/renamed_fields.jsonl", "ConFiQA", 20, 10, 10, "United States of America"),
        (CONFLICTQA, "ConflictQA", 698, 321, 322, "True"),
        ("hotpotqa/hotpotqa_train.json", "HotpotQA", 100, 100, 0, "a spirit"),
        ("musique/musique_train.json", "MuSiQue", 100, 100, 0, "G. Stanley Hall"),
        ("2wiki/qa_sub.json", "2WikiMultiHopQA", 2, 2, 0, "20 March 851"),
        ("flashrag/test.jsonl", "FlashRAG", 17, 0, 0, "Wilhelm Conrad Röntgen"),
        ("search_r1/test.parquet", "verl", 3610, 0, 0, "Wilhelm Conrad Röntgen"),
    ] {
        let data = read_with(&public(name), ContextChoice::Half);
        assert_eq!((data.format, data.rows.len(), data.left_out.len()), (format, total, 0));
        let labels = [Context::Correct, Context::Wrong].map(|label| count(&data.rows, label));
        assert_eq!(labels, [correct, wrong], "{name}");
        assert_eq!(data.rows[0].answers[0], first_answer);
        let converted = run("convert", &public(name), "");
        assert_eq!(converted.rows, data.rows);
        assert!(!converted.notes.contains("whole sentences"), "{name}");
    }
}

#[test]
#[ignore = "needs the public data in ../shared/data"]
fn files_without_answers_say_what_they_lack() {
    for (name, message) in [
        ("2wiki/2wikimultihopqa_101.json", "field `answer` is empty"),
        ("2wiki/2wikimultihopqa_corpus.json", "field `question` is missing"),
        ("musique/musique_train_corpus.json", "field `question` is missing"),
        ("flashrag/sample_data.jsonl", "field `question` is missing"),
        ("countries/countries.json", "field `question` is missing"),
    ] {
        let outcome = run("convert", &public(name), "");
        assert_eq!(outcome.code, Some(2));
        assert_says(&outcome.notes, message);
    }
}

#[test]
#[ignore = "needs the public data in ../shared/data"]
fn passages_are_whole_and_on_the_right_side() {
    let passages = |name| rows(name, ContextChoice::Half).iter().flat_map(texts).count();
    assert_eq!(passages("hotpotqa/hotpotqa_train.json"), 994);
    assert_eq!(passages("musique/musique_train.json"), 2000);

    let wrong = read_with(&public(DYNAMICQA), ContextChoice::Wrong);
    assert_eq!((wrong.rows.len(), wrong.left_out.len()), (2483, 17));
    assert!(texts(&wrong.rows[0])[0].ends_with("was a literary critic."));
    assert!(texts(&rows(DYNAMICQA, ContextChoice::Correct)[0])[0].ends_with("was a journalist."));

    // The model's belief is false in the first of these and true in the second.
    let correct = rows(CONFLICTQA, ContextChoice::Correct);
    let passage =
        |about| texts(correct.iter().find(|row| row.question.contains(about)).unwrap())[0];
    assert_says(passage("Wonder Woman (2017 film) box office"), "a major box office success");
    assert_says(passage("Van Gogh suffer"), "mental distress");
}

#[test]
#[ignore = "needs the public data in ../shared/data"]
fn conflict_hides_the_truth_in_wikipedia_text() {
    let outcome = run("conflict", &public(DYNAMICQA), "--context correct --wrong 1");
    assert!(outcome.rows.len() > 2300, "{}", outcome.notes);
    for row in &outcome.rows {
        let shown = texts(row).concat().to_lowercase();
        let mut aliases = row.answers.iter().filter(|alias| alias.chars().count() >= 4);
        assert!(aliases.all(|alias| !shown.contains(&alias.to_lowercase())), "{row:?}");
    }
}
