//! The whole way from a user's files to a served answer.

use serde_json::json;

use crate::serve::harness::{Server, asking, content};
use crate::support::Project;

#[test]
fn from_a_csv_and_documents_to_a_verdict_a_trained_model_and_a_served_answer() {
    let project = Project::new();
    let mut questions = "Question;Answer\r\n".to_owned();
    for shelf in 100..220 {
        let mark = ["x", "y"][shelf % 2];
        questions += &format!("Who {shelf}?;{mark}\r\n");
        project.save(&format!("documents/s{shelf}.md"), format!("# {shelf}\n\n{mark}\n"));
    }
    project.write("questions.csv", &questions);

    project.ok("index documents --out index");
    project
        .write("rows.jsonl", &project.ok("data conflict questions.csv --index index --top 1").out);
    project.ok("data split rows.jsonl --train train.jsonl --test test.jsonl --test-share 0.3");
    let train =
        "train --config tiny.toml --data train.jsonl --out run --method kr1-balanced --full";
    project.ok(&format!(
        "{train} --validation-share 0.2 --set warmup.steps=100 --set warmup.learning_rate=0.01"
    ));

    let shown = project.ok("eval --model run --data test.jsonl").out;
    assert!(shown.contains("the starting model") && !shown.contains("No verdict"), "{shown}");
    assert!(shown.contains("Documents behind the wrong answers of kr1-balanced"), "{shown}");
    let blamed = project.json("eval --model run --data test.jsonl")["documents"][0].take();
    assert!(blamed["source"].as_str().unwrap().contains(".md") && blamed["wrong"] == 1, "{blamed}");

    let asked = project.json("ask --model run --index index --top 1 101?");
    assert_eq!(asked["passages"][0]["source"], "s101.md");
    assert!(
        ["x", "y"].contains(&asked["answer"].as_str().unwrap()) && asked["confidence"].is_f64()
    );
    project.ok("export --model run --out exported");
    for model in ["run", "exported"] {
        let server = Server::start(&project, &format!("--model {model} --index index --top 1"));
        assert_eq!(content(&server.chat(&asking("101?", json!({})))), asked["answer"]);
    }
}
