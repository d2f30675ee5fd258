//! Folders that releases wrote, which every later one must open. Never remake these fixtures.

use serde_json::Value;

use crate::support::{Outcome, Project};

/// The fixtures name their model as `model`, where a real run has its whole path.
fn with_run(fixture: &str) -> Project {
    let project = Project::new();
    project.copy_fixture(fixture, "run");
    let model = serde_json::to_string(&project.path("model").canonicalize().unwrap()).unwrap();
    let config =
        project.read("run/config.toml").replace("model = \"model\"", &format!("model = {model}"));
    project.write("run/config.toml", &config);
    project
}

#[test]
fn a_stored_run_gives_its_stored_replies_and_goes_on_training() {
    for fixture in ["run-1", "run-1-validated", "run-1-digests"] {
        let project = with_run(fixture);
        let replies = |project: &Project| {
            let stored: Value =
                serde_json::from_str(&project.read("run/eval/step-4/rows.json")).unwrap();
            let systems = stored["systems"].as_array().unwrap().iter();
            let replies = systems.flat_map(|system| system["runs"][0].as_array().unwrap());
            replies
                .map(|reply| (reply["text"].clone(), reply["confidence"].is_f64()))
                .collect::<Vec<_>>()
        };
        let stored = replies(&project);
        project.ok("export --model run --out exported");
        assert!(project.read("exported/README.md").contains("query-only"));
        project.ok("eval --model run --data rows.jsonl");
        assert_eq!(replies(&project), stored, "{fixture}");

        let notes = project.ok("train --out run --resume --steps 5").notes;
        assert!(notes.contains("steps 5 to 5"), "{notes}");
        assert_eq!(project.lines("run/metrics.jsonl").len(), 5);
    }
}

#[test]
fn a_stored_run_is_followed_when_it_moves_and_its_cut_log_is_noticed() {
    let project = Project::new();
    project.copy_fixture("run-1", "runs/run");
    let gone = serde_json::to_string(&project.path("old-place/model")).unwrap();
    for file in ["runs/run/config.toml", "runs/run/run.json"] {
        project.write(file, &project.read(file).replace("\"model\"", &gone));
    }
    let resume = || {
        let mut command = project.command("", "train --out run --resume --steps 5");
        Outcome::of(command.current_dir(project.path("runs")))
    };
    let metrics = project.read("runs/run/metrics.jsonl");
    project.write("runs/run/metrics.jsonl", &metrics[..metrics.len() / 2]);
    resume().assert(2, &["metrics.jsonl is damaged or cut short"]);
    project.write("runs/run/metrics.jsonl", &metrics);
    resume().assert(0, &["is gone, so the base model is taken to be", "steps 5 to 5"]);
}

#[test]
fn a_stored_audit_keeps_its_questions_rows_and_index_and_runs_again() {
    let project = Project::new();
    project.copy_fixture("audit-1", ".");
    let kept =
        || ["questions", "train", "test"].map(|it| project.read(&format!("audit/{it}.jsonl")));
    let stored = kept();
    assert!(project.ok("search --index audit/index M3").out.contains("built by Dirk"));
    assert_eq!(project.json("eval --config tiny.toml --data audit/test.jsonl")["rows"], 2);
    let again = project.json("audit docs --questions mine.csv --config tiny.toml --out audit");
    assert_eq!((&again["questions"], &kept()[0]), (&6.into(), &stored[0]));
    let [train, test] = ["train", "test"].map(|it| project.lines(&format!("audit/{it}.jsonl")));
    assert_eq!(train.len() + test.len(), 6);
    assert!(project.read("audit/report.html").contains("Who built M5?"));
}
