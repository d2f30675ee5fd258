//! An invented sample of each published schema.

use kr1::data::{Context, ContextChoice, Dataset};

use crate::support::{Scratch, assert_says, read_with, run, sample, texts};

fn read(name: &str, format: &str, context: ContextChoice) -> Dataset {
    let data = read_with(&sample(name), context);
    assert_eq!(data.format, format);
    data
}

#[test]
fn confiqa_keeps_the_original_answer_as_the_truth() {
    let row = &read("confiqa.json", "ConFiQA", ContextChoice::Wrong).rows[0];
    assert_eq!(row.answers, ["Norland", "Kingdom of Norland"]);
    assert_eq!(row.wrong_answers, ["Sudmark", "$"]);
    assert_eq!(row.subject.as_deref(), Some("Ysolde's Mill"));
    assert_eq!(texts(row), ["Ysolde's Mill stands in Sudmark."]);

    let row = &read("confiqa.json", "ConFiQA", ContextChoice::Correct).rows[0];
    assert_eq!(texts(row), ["Ysolde's Mill stands in Norland."]);
    assert!(row.wrong_answers.is_empty());
}

#[test]
fn renamed_confiqa_does_not_trust_gold_answers() {
    let row = &read("confiqa_renamed.jsonl", "ConFiQA", ContextChoice::Wrong).rows[0];
    assert_eq!(row.answers, ["Norland"]);
    assert_eq!(row.wrong_answers, ["Sudmark", "SM"]);

    let named =
        run("convert", &sample("confiqa_renamed.jsonl"), "--column passages=original_context");
    assert_eq!(named.rows[0].answers, ["Norland"]);
    assert_eq!(texts(&named.rows[0]), ["The Glass Tower stands in Norland."]);
    assert_eq!(named.rows[0].context, None);

    let partial = r#"{"question": "Where?", "gold_answers": "Sudmark", "answer_original": "Norland", "original_context": "Norland."}"#;
    assert_says(&Scratch::new("a.jsonl", partial).error(), "`counterfactual_context` is missing");
}

#[test]
fn the_authors_context_has_no_label_but_their_mixed_one_has() {
    let rows = read("authors.json", "Knowledgeable-r1", ContextChoice::Half).rows;
    assert_eq!((texts(&rows[0]), rows[0].context), (vec!["Bram Oake built it."], None));
    let rows = read("authors.json", "Knowledgeable-r1", ContextChoice::Mixed).rows;
    assert_eq!(rows[1].answers, ["12", "twelve"]);
    assert_eq!(texts(&rows[1]), ["It has 12 floors. It has 9 floors."]);
    assert_eq!(rows[1].context, Some(Context::Mixed));
}

#[test]
fn conflictqa_labels_by_the_truth_not_by_the_models_belief() {
    let data = read("conflictqa.json", "ConflictQA", ContextChoice::Wrong);
    let passages: Vec<_> = data.rows.iter().flat_map(texts).collect();
    assert_eq!(passages, ["It borders Sudmark.", "A queen rules it.", "Tolm is the seat."]);
    assert_eq!(data.rows[1].answers, ["False", "no"]);
    assert_eq!(data.left_out[0].place, "line 4");

    let unclear = &read("conflictqa.json", "ConflictQA", ContextChoice::Half).rows[3];
    assert_eq!((unclear.passages.len(), unclear.context), (2, None));
}

#[test]
fn rgb_offers_every_context() {
    let wrong = read("rgb.json", "RGB", ContextChoice::Wrong).rows;
    assert_eq!(wrong[0].id.as_deref(), Some("0"));
    assert_eq!(texts(&wrong[0]), ["Tolm is the capital."]);
    assert_eq!(wrong[1].answers, ["3 May", "May 3"]);
    assert_eq!(wrong[1].wrong_answers, ["9 June", "June 9"]);
    assert_eq!(read("rgb.json", "RGB", ContextChoice::Mixed).rows[0].passages.len(), 3);

    let irrelevant = read("rgb.json", "RGB", ContextChoice::Irrelevant);
    assert_eq!(texts(&irrelevant.rows[0]), ["It often rains."]);
    assert_says(
        &irrelevant.notes.join("\n"),
        "1 row left out: it has no context known to be irrelevant (line 2)",
    );
}

#[test]
fn dynamicqa_fills_every_gap_and_knows_a_replacement_that_is_true() {
    let data = read("dynamicqa.csv", "DynamicQA", ContextChoice::Wrong);
    assert_eq!(texts(&data.rows[0]), ["Ada Quill was a sailor.\nEvery sailor knew her."]);
    assert_eq!(data.rows[0].answers, ["builder", "mason"]);
    assert_eq!(data.rows[0].subject.as_deref(), Some("Ada Quill"));
    assert_eq!((data.rows.len(), data.left_out[0].place.as_str()), (1, "line 4"));

    let rows = read("dynamicqa.csv", "DynamicQA", ContextChoice::Half).rows;
    assert_eq!(rows[1].context, Some(Context::Correct));
}

#[test]
fn multihop_paragraphs_are_correct_only_with_their_support() {
    let rows = read("hotpotqa.json", "HotpotQA", ContextChoice::Half).rows;
    assert_eq!(rows[0].passages[1].title.as_deref(), Some("Veskar"));
    assert_eq!(texts(&rows[0])[1], "Veskar is a city. The Ume river passes it.");
    assert_eq!([rows[0].context, rows[1].context], [Some(Context::Correct), None]);

    let rows = read("2wiki.json", "2WikiMultiHopQA", ContextChoice::Correct).rows;
    assert_eq!(texts(&rows[0]), ["Edo was Ada's father. He died on 4 May 1802."]);

    let rows = read("musique.jsonl", "MuSiQue", ContextChoice::Half).rows;
    assert_eq!(rows[0].answers, ["Ada Quill", "Quill"]);
    assert_eq!(texts(&rows[0]), ["It has a tower.", "Ada Quill built it."]);
    assert_eq!([rows[0].context, rows[1].context], [Some(Context::Correct), None]);
}

#[test]
fn the_best_passages_keep_the_label_only_with_the_answer() {
    let best = |count| {
        let flags = format!("--top-passages {count}");
        let row = run("convert", &sample("hotpotqa.json"), &flags).rows.remove(0);
        let titles = row.passages.into_iter().map(|passage| passage.title.unwrap());
        (titles.collect::<Vec<_>>().join(" "), row.context)
    };
    assert_eq!(best("1"), ("Norland".to_owned(), None));
    assert_eq!(best("2"), ("Norland Veskar".to_owned(), Some(Context::Correct)));
    assert_eq!(best("all").0, "Bread Veskar Norland");
}

#[test]
fn flashrag_has_passages_only_in_its_metadata() {
    let rows = read("flashrag.jsonl", "FlashRAG", ContextChoice::Half).rows;
    assert_eq!(rows[0].answers, ["Ada Quill", "Quill"]);
    assert!(rows[0].passages.is_empty());
    assert_eq!(texts(&rows[1]), ["It is a republic. Cora Venn rules it."]);
}

#[test]
fn verl_gives_the_question_without_its_instructions() {
    let rows = read("verl.parquet", "verl", ContextChoice::Half).rows;
    assert_eq!(rows[0].question, "Who built the Glass Tower?");
    assert_eq!(rows[0].answers, ["Ada Quill", "Quill"]);
    assert_eq!(rows[1].question, "How tall is it?");
}

#[test]
fn a_users_parquet_keeps_numbers_and_bytes_as_written() {
    let rows = read("own.parquet", "plain rows", ContextChoice::Half).rows;
    assert_eq!(rows[0].question, "How deep is the Ume?");
    assert_eq!(rows[0].answers, ["3.1"]);
    assert_eq!(rows[0].passages[0].title.as_deref(), Some("Ume"));
    assert_eq!(rows[1].answers, ["12"]);
}
