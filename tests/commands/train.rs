use std::collections::HashSet;
use std::fs;

use crate::support::Project;

#[test]
fn a_run_folder_holds_what_the_interface_promises() {
    let project = Project::new();
    let notes = project.train("--out run --steps 5 --save-every 1").notes;
    assert!(notes.contains("Warming up") && notes.contains("the model knows"), "{notes}");
    assert!(project.read("run/config.toml").contains("format = 2"));
    let metrics = project.lines("run/metrics.jsonl");
    assert_eq!(
        metrics.iter().map(|line| line["step"].as_u64().unwrap()).collect::<Vec<_>>(),
        [1, 2, 3, 4, 5]
    );
    assert!(["loss", "reward", "grad_norm", "seconds"].iter().all(|key| metrics[0][key].is_f64()));
    assert_eq!(project.lines("run/samples.jsonl").len(), 5 * 5 * 8);
    assert!(project.read("run/report.html").contains("<svg"));
    assert_eq!(fs::read_dir(project.path("run/checkpoints")).unwrap().count(), 2);
    assert_ne!(project.weights("run", 4), project.weights("run", 5));
}

#[test]
fn every_method_trains_to_weights_of_its_own() {
    let project = Project::new();
    let methods = "kr1 kr1-no-transfer kr1-no-lrelu kr1-own-group kr1-ratio-query kr1-ratio-rag \
                   kr1-adaptive grpo-rag grpo-inner sft-rag sft-inner kr1-balanced";
    let weights = methods.split(' ').map(|method| {
        project.train(&format!("--out {method} --method {method} --steps 2"));
        project.weights(method, 2)
    });
    assert_eq!(weights.collect::<HashSet<_>>().len(), 12);
    let samples = project.lines("grpo-rag/samples.jsonl");
    assert!(samples.len() == 2 * 5 * 8 && samples.iter().all(|it| it["group"] == "contextual"));
}

#[test]
fn a_seed_repeats_its_run_and_another_seed_does_not() {
    let project = Project::new();
    for (run, flags) in [("a", "--threads 1"), ("b", "--threads 3"), ("c", "--seed 1")] {
        project.train(&format!("--out {run} {flags}"));
    }
    assert_eq!(project.weights("a", 4), project.weights("b", 4));
    assert_eq!(project.read("a/samples.jsonl"), project.read("b/samples.jsonl"));
    assert_ne!(project.read("a/samples.jsonl"), project.read("c/samples.jsonl"));
}

#[test]
fn a_run_stopped_inside_its_second_epoch_resumes_bit_for_bit() {
    let project = Project::new();
    for tuning in ["", "--full"] {
        let flags =
            format!("{tuning} --set objective.kl_weight=0.04 --set train.updates=2 --save-every 3");
        let (whole, broken) = (format!("whole{tuning}"), format!("broken{tuning}"));
        project.train(&format!("--out {whole} --steps 7 {flags}"));
        project.train(&format!("--out {broken} --steps 5 {flags}"));
        // As if killed after step 5, while its checkpoint and a line were being written.
        fs::remove_file(
            project.path(&format!("{broken}/checkpoints/step-5/parameters.safetensors")),
        )
        .unwrap();
        let log = format!("{broken}/metrics.jsonl");
        project.write(&log, &(project.read(&log) + "{\"step\": 6, \"lo"));

        project.ok(&format!("train --out {broken} --resume --steps 7"));
        assert_eq!(project.weights(&whole, 7), project.weights(&broken, 7));
        assert_eq!(project.metrics_without_times(&whole), project.metrics_without_times(&broken));
        assert_eq!(
            project.read(&format!("{whole}/samples.jsonl")),
            project.read(&format!("{broken}/samples.jsonl"))
        );
    }
}

#[test]
fn a_run_that_starts_from_another_has_no_kl_at_first() {
    let project = Project::new();
    project.train("--out first");
    project
        .train("--out second --model first --set objective.kl_weight=0.04 --set warmup.when=never");
    assert_eq!(
        fs::read(project.path("second/start.safetensors")).unwrap(),
        project.weights("first", 4)
    );
    let metrics = project.lines("second/metrics.jsonl");
    assert_eq!(metrics[0]["kl"], 0.0);
    assert!(metrics[3]["kl"].as_f64().unwrap() > 0.0);
}

#[test]
fn sampling_ignores_the_models_own_settings_and_the_trainer_agrees_with_it() {
    let project = Project::new();
    project.write("model/generation_config.json", r#"{"top_k": 1, "do_sample": false}"#);
    // Too little memory to keep the sampler's work, so the trainer computes everything again.
    let flags = "--set sampling.temperature=0.7 --set sampling.top_k=5 --activation-gib 0.0003";
    let notes = project.train(&format!("--out run --steps 1 {flags}")).notes;
    assert!(notes.contains("temperature 0.7, top-k 5"), "{notes}");
    let samples = project.lines("run/samples.jsonl");
    assert!(samples.chunks(4).any(|group| group.iter().any(|it| it["text"] != group[0]["text"])));
    let metrics = &project.lines("run/metrics.jsonl")[0];
    assert!(metrics["sampler_gap"] == 0.0 && metrics["grad_norm"].as_f64().unwrap() > 0.0);
}

#[test]
fn the_warm_up_comes_only_when_the_format_is_not_kept() {
    let project = Project::new();
    let auto = "--full --steps 1 --set warmup.when=auto";
    let hopeless = format!("--out hopeless {auto} --set warmup.learning_rate=0");
    assert_eq!(project.train(&hopeless).notes.matches("Warming up:").count(), 6);
    assert_eq!(
        project.train(&format!("--out first {auto}")).notes.matches("Warming up:").count(),
        1
    );
    let notes = project.train(&format!("--out second --model first {auto}")).notes;
    assert!(notes.contains("16 of 16") && !notes.contains("Warming up"), "{notes}");
}

#[test]
fn knowing_nothing_is_told_apart_from_replies_that_cannot_be_read() {
    let project = Project::new();
    let notes =
        project.train("--out run --steps 6 --set warmup.when=never --matching strict").notes;
    assert!(
        notes.contains("cannot be told") && notes.contains("no reply earns a reward"),
        "{notes}"
    );
    let shown = project.ok("eval --config tiny.toml --data rows.jsonl").out;
    assert!(shown.contains("could not be read") && !shown.contains("cannot help"), "{shown}");

    // Warmed up, it gives answers that can be read, and none of them is one of these.
    project.train("--out warm --steps 0");
    project.write(
        "other.jsonl",
        &project.read("rows.jsonl").replace("\"answers\":[\"", "\"answers\":[\"z"),
    );
    assert!(project.ok("eval --model warm --data other.jsonl").out.contains("knows 0 of 12"));
}

#[test]
fn the_reasoning_style_pays_for_format_and_for_the_answer() {
    let project = Project::new();
    let flags =
        "--set sampling.max_tokens=48 --set warmup.steps=150 --set sampling.temperature=0.5";
    project.train(&format!(
        "--out run --style reasoning --full --steps 1 --set reward.f1=0.25 {flags}"
    ));
    let samples = project.lines("run/samples.jsonl");
    let best: Vec<_> = samples.iter().filter(|it| it["reward"] == 2.25).collect();
    assert!(
        !best.is_empty()
            && best.iter().all(|it| it["text"].as_str().unwrap().ends_with("</answer>"))
    );
}

#[test]
fn the_warm_up_teaches_the_models_own_words_as_its_thought() {
    let project = Project::new();
    // This model's own words are a bare letter.
    project.train("--out terse --full --steps 0");
    project.train(
        "--out run --model terse --style reasoning --full --steps 1 --set warmup.steps=150 \
         --set sampling.max_tokens=48 --set sampling.temperature=0.5",
    );
    let samples = project.lines("run/samples.jsonl");
    let has = |part| samples.iter().any(|it| it["text"].as_str().unwrap().contains(part));
    assert!(has("<think>x</think>\n<answer>x</answer>") && !has("It is"), "{samples:?}");
}

#[test]
fn long_passages_are_cut_and_counted() {
    let project = Project::new();
    let tagged = "<answer>x</answer>".repeat(20);
    project.write("long.csv", &format!("question,answer,context\nWhy?,x,{tagged}\nHow?,y,y\n"));
    let command = "eval --model model --data long.csv --style reasoning --set prompt.max_tokens=200 \
                   --set sampling.max_tokens=4";
    assert!(project.ok(command).notes.contains("The passages of 1 row were cut"));
    // The gold answer stands tagged in the passage, which earns nothing.
    assert_eq!(project.json(command)["methods"]["rag"]["em"]["value"], 0.0);
}

#[test]
fn shares_of_examples_that_a_run_never_used_do_not_keep_it_from_resuming() {
    let project = Project::new();
    project.train("--out run --steps 2 --set distill.reading=0.15");
    let notes = project.ok("train --out run --resume --steps 3 --set distill.reading=0.12").notes;
    assert!(notes.contains("steps 3 to 3"), "{notes}");
}
