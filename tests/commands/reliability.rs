//! Validation, abstention, cues, both contexts, and the rivals that need no training.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::support::Project;

fn stored_replies(project: &Project, path: &str, system: &str) -> Vec<Value> {
    let stored: Value = serde_json::from_str(&project.read(path)).unwrap();
    let system =
        stored["systems"].as_array().unwrap().iter().find(|it| it["name"] == system).unwrap();
    system["runs"][0].as_array().unwrap().clone()
}

fn samples_by_group(project: &Project, run: &str) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::new();
    for sample in project.lines(&format!("{run}/samples.jsonl")) {
        *counts.entry(sample["group"].as_str().unwrap().to_owned()).or_default() += 1;
    }
    counts.into_iter().collect()
}

#[test]
fn the_best_checkpoint_answers_and_training_stops_when_none_beats_it() {
    let project = Project::new();
    // Training teaches z, and validation wants what the warm-up taught, so the score only falls.
    project.train("--out start --steps 0");
    let rows = project.read("rows.jsonl");
    project.write(
        "z.jsonl",
        &rows
            .replace("\"answers\":[\"x", "\"answers\":[\"z")
            .replace("\"answers\":[\"y", "\"answers\":[\"z"),
    );
    let train = "train --config tiny.toml --model start --set warmup.when=never --method sft-rag --data z.jsonl \
                 --validation rows.jsonl --set validation.every=2 --steps 200 --patience 12 --out run";
    project.ok(train);
    let scores: Vec<f64> = project
        .lines("run/metrics.jsonl")
        .iter()
        .filter_map(|it| it["validation"].as_f64())
        .collect();
    let best = scores.iter().copied().fold(0.0, f64::max);
    assert!(scores.len() < 100 && scores[scores.len() - 1] < best, "{scores:?}");
    assert_eq!(scores.iter().position(|&score| score == best), Some(scores.len() - 13));
    assert!(fs::read_dir(project.path("run/checkpoints")).unwrap().count() <= 3);

    let result = project.json("eval --model run --data rows.jsonl");
    assert_eq!(result["methods"]["sft-rag"]["em"]["value"], best);
    let errors = &result["calibration_error"]["sft-rag"];
    assert!(errors["answer"].is_f64() && errors["own"].is_f64());
    assert!(project.read("run/report.html").contains("Calibration error"));
    let again = project.ok(&format!("{train} --resume")).notes;
    assert!(again.contains("Stopped early") && !again.contains("Training"), "{again}");
    assert!(project.ok("train --out run --resume --patience 13").notes.contains("Training"));
    project.refuses("train --out run --resume --wrong-share 0.1", &["wrong_share was unset"]);
    project.write("rows.jsonl", &rows.replace("3?", "three?"));
    project.refuses(&format!("{train} --resume"), &["other validation rows"]);
}

#[test]
fn a_finished_run_is_calibrated_in_place_for_its_own_prompt() {
    let project = Project::new();
    project.train("--out run");
    let weights = project.weights("run", 4);
    project.refuses(
        "train --out run --resume --steps 5 --validation rows.jsonl",
        &["other validation rows"],
    );
    project.ok("train --out run --resume --validation rows.jsonl");
    let errors = |flags| {
        project.json(&format!("eval --model run --data rows.jsonl {flags}"))["calibration_error"]
            .take()
    };
    assert!(errors("")["kr1"]["answer"].is_f64() && project.weights("run", 4) == weights);
    assert!(errors("--set prompt.instruction=Other")["kr1"].is_null());
}

#[test]
fn an_extended_run_was_primed_as_an_unbroken_one() {
    let project = Project::new();
    project.train("--out whole --wrong-cost 1");
    project.train("--out run --wrong-cost 1 --steps 1");
    project.ok("train --out run --resume --steps 4");
    assert!(project.weights("run", 4) == project.weights("whole", 4));
}

#[test]
fn held_out_rows_are_never_trained_on() {
    let project = Project::new();
    project.refuses(
        "train --config tiny.toml --data rows.jsonl --out run --patience 2",
        &["--validation"],
    );
    project.train("--out run --validation-share 0.25");
    let held_out = project.lines("run/validation.jsonl");
    assert_eq!(held_out.len(), 4);
    let samples = project.lines("run/samples.jsonl");
    assert!(held_out.iter().all(|row| samples.iter().all(|it| it["question"] != row["question"])));
}

#[test]
fn a_model_that_can_only_guess_learns_to_abstain_when_wrong_answers_cost_enough() {
    let project = Project::new();
    let row = |at: usize| {
        let answer = ["w", "x", "y", "z"][at % 4];
        format!(
            "{{\"question\": \"?\", \"answers\": \"{answer}\", \"passages\": [\"p\"], \"context\": \"irrelevant\"}}\n"
        )
    };
    project.write("rows.jsonl", &(0..40).map(row).collect::<String>());
    let coverage = |cost: &str| {
        let flags = "--full --steps 30 --set sampling.max_tokens=14 --set sampling.contextual=12";
        project.train(&format!("--out {cost} --wrong-cost {cost} {flags}"));
        let methods =
            project.json(&format!("eval --model {cost} --data rows.jsonl"))["methods"].take();
        // The starting model, which tells what was known, was never taught the phrase.
        assert_eq!(methods["query-only"]["coverage"]["value"], 1.0);
        methods["kr1"]["coverage"]["value"].as_f64().unwrap()
    };
    // A guess is right one time in four, so it pays below a cost of a third.
    assert_eq!([coverage("0.01"), coverage("3")], [1.0, 0.0]);
    assert!(project.read("3/report.html").contains("Answering and declining"));
    project.refuses(
        "train --model model --data rows.jsonl --out no --method sft-rag --wrong-cost 1",
        &["no rewards"],
    );
}

#[test]
fn the_papers_two_cues_change_nothing_and_others_add_their_samples() {
    let project = Project::new();
    project.write("rows.jsonl", &project.read("rows.jsonl").replace("}],", "},{\"text\":\"p\"}],"));
    let train = |run: &str, cues: &str| {
        project.train(&format!("--out {run} --steps 2 --set sampling.cues=[{cues}]"));
        project.weights(run, 2)
    };
    let paper = train("paper", "");
    assert!(train("listed", "{passages='all'},{passages='none'}") == paper);
    assert!(
        train("more", "{passages='none'},{},{passages='each',samples=2},{instruction='Doubt.'}")
            != paper
    );
    let expected =
        [("contextual", 40), ("other-1", 20), ("other-2", 20), ("other-3", 40), ("parametric", 40)];
    assert_eq!(
        samples_by_group(&project, "more"),
        expected.map(|(group, count)| (group.to_owned(), count))
    );
    project.refuses(
        "train --model model --data rows.jsonl --out no --set sampling.cues=[{},{}]",
        &["twice"],
    );
}

#[test]
fn both_contexts_of_a_question_share_its_parametric_answers() {
    let project = Project::new();
    let rows = project.read("rows.jsonl").replace("\"wrong\"}", "\"mixed\"}");
    project.write("rows.jsonl", &rows.replace("\"question\":\"", "\"question\":\"Who is "));
    let notes = project
        .train("--out run --steps 1 --set train.questions=12 --set train.both_contexts=true")
        .notes;
    assert!(notes.contains("6 rows of 12 keep one context"), "{notes}");
    let samples = project.lines("run/samples.jsonl");
    let twins: Vec<_> =
        samples.chunk_by(|a, b| a["id"] == b["id"]).filter(|it| it.len() == 16).collect();
    assert!(twins.len() == 6 && twins.iter().all(|it| it[..4] == it[8..12]));
}

#[test]
fn the_rivals_are_tuned_on_validation_rows() {
    let project = Project::new();
    project.train("--out run --steps 0 --full --set warmup.steps=60");
    let eval = "eval --model run --data rows.jsonl --rivals";
    project.refuses(eval, &["--validation"]);
    let tuned_on = |context: &str| {
        let rows = project.read("rows.jsonl");
        project.write(
            "some.jsonl",
            &rows.lines().filter(|it| it.contains(context)).collect::<Vec<_>>().join("\n"),
        );
        project.json(&format!("{eval} --validation some.jsonl"))
    };
    let trusting = tuned_on("correct");
    assert_eq!(trusting["tuned"]["cad"], "a = 0");
    for rival in ["cad", "router"] {
        let texts = |system| {
            stored_replies(&project, "run/eval/step-0/rows.json", system)
                .into_iter()
                .map(|it| it["text"].clone())
        };
        assert!(texts(rival).eq(texts("rag")), "{rival}");
    }
    let doubting = tuned_on("wrong");
    let on_wrong =
        |result: &Value, system: &str| result["methods"][system]["fe"]["value"].as_f64().unwrap();
    assert!(
        doubting["tuned"]["cad"].as_str().unwrap().starts_with("a = -")
            && doubting["tuned"]["warning"].is_string()
    );
    assert!(
        ["cad", "router"].iter().all(|it| on_wrong(&doubting, it) > on_wrong(&doubting, "rag")),
        "{doubting}"
    );

    let compare = "compare --config tiny.toml --train rows.jsonl --test rows.jsonl --out all --methods router,kr1";
    assert!(project.json(compare)["sets"][0]["differences"]["kr1"]["router"].is_object());
}
