use serde_json::{Value, json};

use crate::support::Project;

fn systems(result: &Value) -> Vec<&str> {
    result["methods"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_run_is_shown_beside_its_starting_model() {
    let project = Project::new();
    project.train("--out run --method grpo-rag");
    let result = project.json("eval --model run --data rows.jsonl --limit 10");
    assert_eq!(systems(&result), ["untouched", "query-only", "rag", "grpo-rag"]);
    assert_eq!(
        (&result["rows"], &result["methods"]["grpo-rag"]["cq"]["n"]),
        (&json!(10), &json!(10))
    );
    assert_eq!(
        (&result["methods"]["rag"]["sc"]["n"], &result["methods"]["rag"]["sc"]["value"]),
        (&json!(0), &Value::Null)
    );
    assert!(project.read("run/report.html").contains("9?"));
    assert!(
        project.ok("eval --model run --data rows.jsonl").out.contains("model knew, passage wrong")
    );

    // The untouched model's row is what the model itself gives under the run's prompt.
    let plain = project.json("eval --config tiny.toml --data rows.jsonl --limit 10 --cot");
    assert_eq!(systems(&plain), ["query-only", "cot", "rag"]);
    assert_eq!(plain["methods"]["rag"]["f1"], result["methods"]["untouched"]["f1"]);
}

#[test]
fn remembered_replies_never_outlive_their_rows_settings_or_weights() {
    let project = Project::new();
    project.train(
        "--out run --full --method sft-rag --steps 1 --set warmup.when=never --learning-rate 0.02",
    );
    let accuracy = |flags: &str| {
        let result = project.json(&format!("eval --model run {flags}"));
        result["methods"]["sft-rag"]["em"]["value"].as_f64().unwrap()
    };
    assert_eq!(accuracy("--data rows.jsonl"), 0.0);
    project.ok("train --out run --resume --steps 60");
    assert!(accuracy("--data rows.jsonl") >= 0.5);
    project.write(
        "rows.jsonl",
        &project.read("rows.jsonl").replace("\"answers\":[\"", "\"answers\":[\"z "),
    );
    assert_eq!(accuracy("--data rows.jsonl"), 0.0);
    assert!(accuracy("--data rows.jsonl --f1-threshold 0.5") >= 0.5);
}

#[test]
fn a_method_that_never_saw_passages_is_measured_without_them() {
    let project = Project::new();
    for (method, twin) in
        [("grpo-inner", "query-only"), ("sft-inner", "query-only"), ("kr1", "rag")]
    {
        project.train(&format!("--out {method} --method {method} --steps 0"));
        let result = project.json(&format!("eval --model {method} --data rows.jsonl"));
        assert_ne!(result["methods"]["rag"], result["methods"]["query-only"]);
        assert_eq!(result["methods"][method], result["methods"][twin]);
    }
}

#[test]
fn score_gives_each_row_and_the_means() {
    let project = Project::new();
    let rows = [
        json!({"prediction": "The Lima.", "answers": ["Lima"]}),
        json!({"prediction": "Paris or Lyon", "answers": ["Paris"]}),
    ];
    project.write("said.jsonl", &format!("{}\n{}\n", rows[0], rows[1]));
    let expected = json!({"em": 0.5, "f1": 0.75, "rows": [
        {"em": 1, "f1": 1.0, "outcome": "right"}, {"em": 0, "f1": 0.5, "outcome": "wrong"},
    ]});
    assert_eq!(project.json("score said.jsonl"), expected);
}

#[test]
fn a_demo_in_sentences_is_measured_with_its_own_settings() {
    let project = Project::new();
    project.leave_the_style_natural();
    let shown = project.ok("demo --config tiny.toml --preset assistant --steps 1 --limit 8").out;
    assert!(shown.contains("8 questions") && !shown.contains("not the run's own"), "{shown}");
}

#[test]
fn the_demo_and_the_benchmarks_run_on_any_model() {
    let project = Project::new();
    let shown = project.ok("demo --config tiny.toml --steps 1 --limit 8 --set warmup.steps=1").out;
    assert!(shown.contains("kr1") && project.lines("kr1-demo/test.jsonl").len() > 300);
    for workload in ["long", "facts", "sample", "prefill"] {
        let timing = project.json(&format!("bench {workload} --model model --steps 2"));
        assert_eq!(timing["workload"], workload);
        assert!(
            timing["step_seconds"].is_f64()
                && timing["all_step_seconds"].as_array().unwrap().len() == 2
        );
    }
}
