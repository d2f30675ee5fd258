use std::fs;

use crate::support::Project;

const TRAIN: &str = "train --config tiny.toml --data rows.jsonl --out run";

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let project = Project::new();
    project.write(
        "bad.jsonl",
        &(project.read("rows.jsonl") + "{\"question\": \"Why?\", \"answers\": \"\"}\n"),
    );
    project.refuses(
        "train --model model --data bad.jsonl --out run",
        &["bad.jsonl", "line 13", "answers"],
    );
    project.refuses("train --model model --data none.jsonl --out run", &["none.jsonl"]);
    project.refuses("train --data rows.jsonl --out run", &["--model"]);
    for (flags, cause) in [
        ("--model nowhere", "neither a folder nor"),
        ("--model some/name", "HF_HUB_OFFLINE"),
        ("--method kr2", "did you mean `kr1`"),
        ("--set train.step=3", "did you mean `steps`"),
        ("--threads 0", "threads"),
        ("--activation-gib 100000", "lower the activation memory"),
        ("--activation-gib 0.0001 --set sampling.max_tokens=900", "raise the activation memory"),
        ("--set sampling.max_tokens=5000", "holds only 1024"),
        ("--set prompt.max_tokens=5", "prompt.max_tokens"),
    ] {
        project.refuses(&format!("{TRAIN} {flags}"), &[cause]);
    }
    project.write("model/config.json", r#"{"model_type": "gpt2"}"#);
    project.refuses(TRAIN, &["\"gpt2\" is not supported", "Qwen3"]);
    assert!(!project.path("run").exists());
}

#[test]
fn whole_sentences_as_answers_are_noticed_first() {
    let project = Project::new();
    let row = |at| {
        format!(
            "How do I do {at}?,You open the settings page and then press the green button {at} twice.\n"
        )
    };
    project.write("faq.csv", &format!("question,answer\n{}", (0..12).map(row).collect::<String>()));
    project.refuses(
        "eval --model model --data faq.csv --matching strict",
        &["--matching contains", "--column"],
    );
    project.ok("eval --model model --data faq.csv");
    project.ok("eval --model model --data faq.csv --matching strict --f1-threshold 0.5");
}

#[test]
fn a_folder_in_use_is_never_overwritten() {
    let project = Project::new();
    project.refuses("train --config tiny.toml --data rows.jsonl --out model", &["not empty"]);
    project.train("--out run");
    let before = (project.read("run/metrics.jsonl"), project.read("run/config.toml"));
    project.refuses(TRAIN, &["--resume"]);
    project.refuses(&format!("{TRAIN} --resume --seed 4"), &["seed was 0 and is now 4"]);
    project.refuses(&format!("{TRAIN} --resume --steps 2"), &["already at step 4"]);
    project.train("--out falling --set train.schedule=cosine");
    project.refuses("train --out falling --resume --steps 9", &["steps was 4 and is now 9"]);
    let lock = fs::File::open(project.path("run/.lock")).unwrap();
    lock.lock().unwrap();
    project.refuses(&format!("{TRAIN} --resume --steps 9"), &["another kr1"]);
    lock.unlock().unwrap();
    project.write("run/checkpoints/step-4/optimizer.safetensors", "cut short");
    project.refuses(&format!("{TRAIN} --resume --steps 9"), &["optimizer.safetensors", "damaged"]);
    project.write("rows.jsonl", &project.read("rows.jsonl").replace("3?", "three?"));
    project.refuses(&format!("{TRAIN} --resume"), &["data has changed"]);
    assert_eq!((project.read("run/metrics.jsonl"), project.read("run/config.toml")), before);
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let project = Project::new();
    let help = project.ok("--help").out;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let listed = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands: Vec<_> =
        listed.filter(|name| !["", "help", "completions"].contains(name)).collect();
    assert_eq!(commands.len(), 15);
    assert!(project.ok("completions bash").out.contains("--wrong-cost"));
    for command in commands.into_iter().chain(["data split", "data questions"]) {
        assert!(
            project
                .ok(&format!("{command} --help"))
                .out
                .contains(&format!("Example:\n  kr1 {command}"))
        );
    }
}

#[test]
#[cfg(unix)]
fn no_file_of_a_model_folder_may_lead_outside_it() {
    for name in [
        "tokenizer.json",
        "tokenizer_config.json",
        "config.json",
        "model.safetensors",
        "kr1.toml",
        "adapter_config.json",
    ] {
        let project = Project::new();
        project.write("outside", "a secret");
        let link = project.path(&format!("model/{name}"));
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(project.path("outside"), link).unwrap();
        project.refuses("eval --model model --data rows.jsonl", &[name, "leads outside"]);
    }
}

#[test]
fn the_help_gives_the_default_number_of_steps() {
    let steps = kr1::Settings::default().train.steps;
    assert!(Project::new().ok("train --help").out.contains(&format!("for [default: {steps};")));
}
