//! Search-R1 and Search-o1 through the real engine. `src/search/tests.rs` scripts their turns.

use crate::ask::add_index;
use crate::support::Project;

#[test]
fn search_r1_learns_over_turns_and_stands_in_the_table_with_search_o1() {
    let project = Project::new();
    add_index(&project);
    project.write("rows.jsonl", &"{\"question\": \"llama\", \"answers\": \"x\"}\n{\"question\": \"lake\", \"answers\": \"y\"}\n".repeat(2));
    let compare = "compare --config tiny.toml --train rows.jsonl --test rows.jsonl --out all --full --steps 2 \
                   --methods search-o1,search-r1 --set warmup.steps=100 --set warmup.rows=2 --set warmup.learning_rate=0.01 \
                   --set objective.kl_weight=0.04 --set search.query_tokens=24 --learning-rate 1e-5";
    project.refuses(compare, &["--index"]);
    assert!(!project.path("all").exists());

    let result = project.json(&format!("{compare} --set search.index=index"))["sets"][0].take();
    assert_eq!(
        (&result["searches"]["search-r1"], &result["searches"]["search-o1"]),
        (&1.0.into(), &0.0.into())
    );
    let run = "all/runs/rows/search-r1/seed-0";
    let samples = project.lines(&format!("{run}/samples.jsonl"));
    assert!(
        samples.iter().any(|it| it["text"] == "<search>llama</search>\nx" && it["reward"] == 1.0)
    );
    // The trainer rebuilds what the sampler saw, inserted passages and all.
    let first = &project.lines(&format!("{run}/metrics.jsonl"))[0];
    assert!(
        first["sampler_gap"].as_f64().unwrap() < 1e-4 && first["kl"].as_f64().unwrap() < 1e-8,
        "{first}"
    );
}
