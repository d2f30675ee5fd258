//! Natural replies, balanced rows and trusted passages: the default, and the assistant preset.

use serde_json::{Value, json};

use crate::serve::harness::{Server, asking};
use crate::support::Project;

/// A project whose `knower/` is a published model that knows every answer in `rows.jsonl`.
fn with_a_model_that_knows() -> Project {
    let project = Project::new();
    project.train("--out taught --full --method sft-inner --steps 150 --learning-rate 0.01");
    project.ok("export --model taught --out knower --dtype f32");
    let rows = project.lines("rows.jsonl").into_iter().map(|mut row| {
        if row["context"] == "wrong" {
            row["wrong_answers"] = json!([row["passages"][0]["text"]]);
        }
        format!("{row}\n")
    });
    project.write("rows.jsonl", &rows.collect::<String>());
    project.leave_the_style_natural();
    project
}

const ASSISTANT: &str = "--preset assistant --model knower --full --learning-rate 0.01 \
    --set warmup.when=auto --set prompt.trusted=! --set distill.varied_prompts=0 \
    --set distill.rehearsal=0 --set distill.reading=0 \
    --set distill.listings=0 --set distill.varied_passages=0 --set distill.declining=0";

#[test]
fn the_preset_teaches_overruling_a_passage_unless_it_is_trusted() {
    let project = with_a_model_that_knows();
    let notes = project.train(&format!("--out run --steps 250 {ASSISTANT}")).notes;
    assert!(!notes.contains("Warming up"), "{notes}");
    assert!(project.read("run/config.toml").contains("matching = \"contains\""));

    // Row 2's true answer is x.
    let ask = |passages: &str| {
        let answer =
            project.json(&format!("ask --model run --set sampling.max_tokens=3 2? {passages}"));
        answer["answer"].clone()
    };
    assert_eq!((ask("--passage y"), ask("--trusted-passage y")), (json!("x"), json!("y")));
    assert_eq!(ask("--trusted-passage y --passage x"), "y");

    project.ok("export --model run --out exported");
    assert!(project.read("exported/README.md").contains("## Trusted passages"));
    assert!(project.read("exported/generation_config.json").contains("\"max_new_tokens\": 512"));
    let server = Server::start(&project, "--model exported");
    let passages = json!([{"text": "2 y", "trusted": true}]);
    let reply = server.chat(&asking("2?", json!({"passages": passages})));
    assert_eq!(reply["kr1"]["passages"], passages);
    assert!(reply["kr1"].as_object().unwrap().contains_key("stance"));
}

/// Leaves out the built-in text, which this model of single letters cannot read.
const BALANCED: &str = "--model knower --style natural --set warmup.when=auto --set prompt.trusted=! \
    --set distill.varied_prompts=0 --set distill.rehearsal=0 --set distill.reading=0 \
    --set distill.listings=0 --set distill.varied_passages=0";

#[test]
fn the_default_samples_only_questions_that_can_teach_and_learns_from_examples_too() {
    let project = with_a_model_that_knows();
    // The model cannot know the first, and its passage is wrong. Nothing answers the second.
    let more = [
        json!({"question": "7!", "answers": ["q"], "passages": ["x"], "context": "wrong"}),
        json!({"question": "8!", "answers": [], "passages": ["x"]}),
    ];
    project
        .write("rows.jsonl", &format!("{}{}\n{}\n", project.read("rows.jsonl"), more[0], more[1]));
    for method in ["kr1", "grpo-rag"] {
        project.train(&format!("--out {method} --method {method} {BALANCED}"));
        let samples = project.lines(&format!("{method}/samples.jsonl"));
        // Some facts are asked again, beside a passage that claims to be trusted.
        assert_eq!(samples.len(), (4 * 5 + 4) * 8);
        assert!(samples.iter().all(|it| it["question"].as_str().unwrap().ends_with('?')));
    }
    // Before any update the two models are one, so equal losses mean equal examples.
    let first_loss =
        |run: &str| project.lines(&format!("{run}/metrics.jsonl"))[0]["supervised_loss"].as_f64();
    assert!(first_loss("kr1").unwrap() > 0.0 && first_loss("kr1") == first_loss("grpo-rag"));

    project.train(&format!("--out plain --set train.balance=false {BALANCED}"));
    assert_eq!(first_loss("plain"), None);
    assert!(project.read("plain/samples.jsonl").contains("7!"));
}

#[test]
fn a_run_that_is_given_more_steps_equals_an_unbroken_one_however_many_rows_it_screens() {
    let project = with_a_model_that_knows();
    let row = |at: usize| {
        let answer = ["x", "y"][at % 2];
        format!(
            "{}\n",
            json!({"question": format!("{at}?"), "answers": [answer], "passages": [answer]})
        )
    };
    project.write("rows.jsonl", &(0..500).map(row).collect::<String>());
    std::fs::remove_file(project.path("knower/kr1.toml")).unwrap();
    for method in ["kr1", "self-distill"] {
        let flags = format!("--method {method} --set train.questions=16 {BALANCED}");
        project.train(&format!("--out {method}-whole --steps 10 {flags}"));
        let notes = project.train(&format!("--out {method} --steps 2 {flags}")).notes;
        assert!(notes.contains("Keeping step 2"), "rows are held out by default: {notes}");
        project.ok(&format!("train --out {method} --resume --steps 10"));
        assert_eq!(project.weights(method, 10), project.weights(&format!("{method}-whole"), 10));
    }
}

#[test]
fn the_preset_resumes_exactly_and_lies_below_the_config_and_the_flags() {
    let project = with_a_model_that_knows();
    let varied = "--preset assistant --model knower --set warmup.when=auto";
    project.train(&format!("--out whole --steps 4 {varied}"));
    project.train(&format!("--out halves --steps 2 {varied}"));
    project.ok("train --out halves --resume --steps 4");
    assert_eq!(project.weights("whole", 4), project.weights("halves", 4));
    let config = project.read("whole/config.toml");
    assert!(config.contains("method = \"self-distill\"") && config.contains("questions = 5"));
    project.refuses(
        "train --config tiny.toml --data rows.jsonl --out x --method self-distill --style direct",
        &["--style natural"],
    );
}

#[test]
fn the_mark_comes_from_a_field_or_a_glob_and_survives_the_index() {
    let project = Project::new();
    project.save("docs/policies/2026/leave.md", "alpha one");
    project.save("docs/wiki/leave.md", "alpha trusted: true");
    let trusted = |index: &str| -> Vec<Value> {
        let hits = project.json(&format!("search --index {index} alpha"));
        let hits = hits.as_array().unwrap().iter().filter(|hit| hit["trusted"] == true);
        hits.map(|hit| hit["text"].clone()).collect()
    };
    for glob in ["policies", "./docs/policies/", "policies/**/*.md", "**/2026"] {
        project.ok(&format!("index docs --out index --trusted {glob}"));
        assert_eq!(trusted("index"), ["alpha one"], "{glob}");
    }
    project.refuses("index docs --out index --trusted polices", &["matches no document"]);
    assert_eq!(trusted("index"), ["alpha one"]);

    project.write("corpus.csv", "text,Trusted\nalpha one,TRUE\nalpha two,\nalpha three,no\n");
    project.ok("index corpus.csv --out records --trust-records corpus.csv");
    assert_eq!(trusted("records"), ["alpha one"]);
    project.write("corpus.csv", "text,trusted\nalpha one,maybe\n");
    project.refuses("index corpus.csv --out records", &["line 2", "true or false"]);

    project.train("--out run --steps 1");
    let asked = project.json("ask --model run --index index alpha");
    assert!(
        asked["passages"].as_array().unwrap().iter().any(|it| it["trusted"] == true),
        "{asked}"
    );
}

#[test]
fn update_rows_have_their_metric_and_a_run_reports_its_costs() {
    let project = Project::new();
    project.train("--out run --steps 1");
    let passage = json!({"text": "x", "trusted": true});
    let row =
        json!({"question": "1?", "answers": ["x"], "passages": [passage], "context": "update"});
    project.write("updates.jsonl", &format!("{row}\n"));
    let converted: Value =
        serde_json::from_str(&project.ok("data convert updates.jsonl").out).unwrap();
    assert_eq!(converted, row);
    let result = project.json("eval --model run --data updates.jsonl");
    assert_eq!(
        (&result["methods"]["kr1"]["update"]["n"], &result["contexts"]["update"]),
        (&json!(1), &json!(1))
    );
    let costs = &result["costs"];
    assert_ne!(costs["published"]["chat_replies"], costs["trained"]["chat_replies"]);
    assert!(result["verdict"]["costs"][0].as_str().unwrap().len() > 20);
}

#[test]
fn signs_and_symbols_count_by_default() {
    let project = Project::new();
    project.copy_fixture("faults", "faults");
    assert_eq!(project.json("score faults/none-is-right.csv --matching strict")["em"], 1.0);
    assert_eq!(project.json("score faults/none-is-right.csv")["em"], 0.0);
    let all = project.ok("score faults/all-are-right.csv --json");
    assert!(all.out.starts_with("{\"em\":1.0,\"f1\":1.0,") && all.notes.is_empty(), "{}", all.out);
    project.write("said.csv", "prediction,answer,wrong_answers\n25,2.5,25\n");
    assert_eq!(project.json("score said.csv")["em"], 0.0);
}
