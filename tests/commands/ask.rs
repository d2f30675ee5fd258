use kr1::Settings;
use kr1::answer::Answerer;
use kr1::data::Passage;
use serde_json::{Value, json};

use crate::support::Project;

/// A project with a run in `run`.
pub fn trained() -> Project {
    let project = Project::new();
    project.train("--out run");
    project
}

/// A run in `run` that is sure and right about "a?", and guesses at "b?".
pub fn calibrated() -> Project {
    let project = Project::new();
    let row = |at: usize| {
        let (question, answer) = [("a?", "x"), ("b?", "y"), ("a?", "x"), ("b?", "z")][at % 4];
        let row = json!({"id": at, "question": question, "answers": [answer], "passages": ["p"]});
        format!("{row}\n")
    };
    project.write("rows.jsonl", &(0..24).map(row).collect::<String>());
    let how = "--method sft-rag --steps 80 --learning-rate 0.01 --set validation.every=80";
    project.train(&format!("--out run {how} --validation rows.jsonl"));
    project
}

/// Adds `index`, of two documents.
pub fn add_index(project: &Project) {
    let documents =
        [json!({"title": "Peru", "text": "llama x"}), json!({"title": "Chad", "text": "lake y"})];
    project.write("corpus.jsonl", &documents.map(|it| format!("{it}\n")).concat());
    project.ok("index corpus.jsonl --out index");
}

#[test]
fn the_library_gives_the_answers_that_evaluation_scored() {
    let project = trained();
    let settings = Settings::for_model(project.path("run").to_str().unwrap()).unwrap();
    let rows = kr1::data::read(&project.path("rows.jsonl"), &settings.data).unwrap().rows;
    let evaluation = kr1::eval::evaluate(&settings, "rows", &rows).unwrap();
    let scored = &evaluation.systems.iter().find(|it| it.name == "kr1").unwrap().runs[0];
    let mut answerer = Answerer::open(&settings).unwrap();
    for (row, scored) in rows.iter().zip(scored) {
        let answer = answerer.ask(&row.question, &row.passages).unwrap();
        assert_eq!((&answer.reply, &answer.answer), (&scored.text, &scored.answer));
        let alone = answerer.ask(&row.question, &[Passage::new(" ")]).unwrap();
        assert_eq!((&answer.own_answer, &alone.own_answer), (&alone.answer, &alone.answer));
        assert!(alone.passages.is_empty() && !alone.conflict);
    }
}

#[test]
fn ask_shows_both_answers_and_their_conflict() {
    let project = Project::new();
    // Here the passage always holds the answer, so the model learns to repeat it.
    let row = |at: usize| {
        let answer = ["x", "y"][at % 2];
        format!("{}\n", json!({"question": "q?", "answers": [answer], "passages": [answer]}))
    };
    project.write("rows.jsonl", &(0..12).map(row).collect::<String>());
    project.train("--out run --method sft-rag --steps 60 --learning-rate 0.02");
    let mut conflicts = 0;
    for claim in ["x", "y"] {
        let answer = project.json(&format!("ask --model run --passage {claim} q?"));
        assert_eq!(answer["answer"], claim);
        assert_eq!(answer["passages"], json!([{"text": claim}]));
        assert_eq!(answer["conflict"], answer["own_answer"] != claim);
        assert_eq!((&answer["confidence"], &answer["abstained"]), (&Value::Null, &json!(false)));
        conflicts += usize::from(answer["conflict"] == true);

        let readable = project.ok(&format!("ask --model run --passage {claim} q?"));
        assert!(readable.out.starts_with(&format!("Answer: {claim}\n")), "{}", readable.out);
        assert_eq!(answer["conflict"], readable.out.contains("conflict"));
        assert!(readable.notes.contains("validation rows"));
    }
    assert!(conflicts > 0);
}

#[test]
fn retrieved_passages_follow_the_given_ones() {
    let project = Project::new();
    add_index(&project);
    let answer = project.json("ask --model model --passage mine --index index --top 1 lake?");
    let passages = answer["passages"].as_array().unwrap();
    assert_eq!(passages.iter().map(|it| &it["text"]).collect::<Vec<_>>(), ["mine", "lake y"]);
    assert_eq!(passages[1]["title"], "Chad");
}

#[test]
fn a_passage_cannot_command_the_terminal_and_a_cut_is_reported() {
    let project = Project::new();
    let passage = format!("\u{1b}[2J\u{9b}{}", "x".repeat(2000));
    let shown = project.ok(&format!("ask --model model --passage {passage} q?"));
    assert!(shown.out.contains("[2J") && shown.notes.contains("were cut"));
    assert!(!shown.out.contains(|c: char| c.is_control() && !c.is_whitespace()));
}

#[test]
fn ask_refuses_what_it_cannot_do() {
    let project = Project::new();
    project.refuses("ask --model model --max-error 0.1 q?", &["--max-error", "validation rows"]);
    project.refuses("ask --model model --max-error 10 q?", &["from 0 to 1"]);
    project.refuses(&format!("ask --model model {}", "x".repeat(2000)), &["prompt.max_tokens"]);
    project.refuses("ask q?", &["--model"]);
}

#[test]
fn an_answer_below_the_threshold_is_withheld() {
    let project = calibrated();
    let ask = |rest: &str| project.json(&format!("ask --model run --passage p {rest}"));
    let (sure, guess) = (ask("a?"), ask("b?"));
    assert_eq!(sure["answer"], "x");
    assert!(sure["confidence"].as_f64().unwrap() > 0.8, "{sure}");
    assert!((guess["confidence"].as_f64().unwrap() - 0.5).abs() < 0.1, "{guess}");
    assert!(sure["own_confidence"].is_f64() && guess["abstained"] == false);

    assert_eq!(ask("--max-error 0.1 a?"), sure);
    assert_eq!(ask("--max-error 0.3 b?"), guess);
    let withheld = ask("--max-error 0.1 b?");
    assert!(withheld["answer"] == "I don't know" && withheld["abstained"] == true);
    assert!(withheld["confidence"] == guess["confidence"] && withheld["conflict"] == false);

    assert_eq!(ask("--set prompt.instruction=Other a?")["confidence"], Value::Null);
}
