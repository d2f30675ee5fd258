//! `--reward-command`, with shell scripts as the programs.

use std::process::Stdio;

use crate::support::{Outcome, Project, files_under};

const TRAIN: &str = "train --config tiny.toml --data rows.jsonl --out run --resume";
/// The built-in reward, which also keeps what it is sent.
const EXACT: &str = r#"while read -r line; do
    printf '%s\n' "$line" >> seen.jsonl
    case $line in *'"correct":true'*) echo 1;; *) echo 0;; esac
done"#;

fn with_script(project: &Project, arguments: &str, script: &str) -> Outcome {
    project.write("my reward.sh", script);
    let mut command = project.command("", arguments);
    Outcome::of(command.args(["--reward-command", "/bin/sh 'my reward.sh'"]))
}

#[test]
fn the_program_is_sent_each_row_and_reply_and_its_number_is_the_reward() {
    let project = Project::new();
    project.train("--out built-in");
    with_script(&project, TRAIN, EXACT).assert(0, &[]);
    assert!(project.weights("run", 4) == project.weights("built-in", 4));
    let (seen, samples) = (project.lines("seen.jsonl"), project.lines("run/samples.jsonl"));
    assert_eq!(seen.len(), samples.len());
    assert!(seen[0]["row"]["passages"][0]["text"].is_string());
    assert!(seen.iter().any(|it| it["reply"] == it["row"]["answers"][0]));

    with_script(
        &project,
        &format!("{TRAIN} --steps 5"),
        "while read -r line; do echo -2.5e-1; done",
    );
    assert_eq!(project.lines("run/metrics.jsonl")[4]["reward"], -0.25);
}

#[test]
fn a_program_that_dies_hangs_or_prints_nonsense_stops_the_run_with_its_checkpoint_whole() {
    let project = Project::new();
    project.train("--out whole --steps 6");
    with_script(&project, TRAIN, EXACT).assert(0, &[]);
    let before = files_under(&project.path("run/checkpoints"));
    let resume = format!("{TRAIN} --steps 6");
    for (script, flags, cause) in [
        ("read -r line; echo 1; read -r line; echo Oops >&2; exit 3", "", "ended (exit status: 3)"),
        ("/bin/sleep 600; echo 1", "--reward-timeout 1", "no line within 1 s"),
        ("while read -r line; do echo True; done", "", "printed \"True\", which is no number"),
        ("while read -r line; do echo nan; done", "", "printed \"nan\""),
        ("while read -r line; do echo 1e300; done", "", "printed \"1e300\""),
        ("while read -r line; do printf '1\\n0\\n'; done", "", "a line too many"),
    ] {
        with_script(&project, &format!("{resume} {flags}"), script).assert(1, &[cause, "--resume"]);
        assert!(files_under(&project.path("run/checkpoints")) == before);
    }
    with_script(&project, &resume, EXACT).assert(0, &[]);
    assert!(project.weights("run", 6) == project.weights("whole", 6));
    let missing = "train --config tiny.toml --data rows.jsonl --out new --reward-command ./none";
    project.refuses(missing, &["cannot be started"]);
    assert!(!project.path("new").exists());
}

#[test]
fn only_the_flag_ever_starts_a_program() {
    let project = Project::new();
    with_script(&project, TRAIN, EXACT).assert(0, &[]);
    std::fs::remove_file(project.path("seen.jsonl")).unwrap();
    let resume = "train --out run --resume --steps 5";
    project.refuses(resume, &["my reward.sh", "never run"]);
    project.refuses(&format!("{resume} --reward-command /bin/cat"), &["another --reward-command"]);
    project.ok("train --config run/config.toml --model run --out second --steps 1");
    project.refuses(
        "train --out second --resume --reward-command /bin/cat",
        &["has no --reward-command"],
    );
    assert!(!project.path("seen.jsonl").exists());
}

#[test]
fn a_bare_name_is_looked_for_on_the_path_and_only_then_in_the_working_folder() {
    use std::os::unix::fs::PermissionsExt;

    let project = Project::new();
    for (name, reward) in [("bin/reward", 1), ("reward", 2)] {
        project.save(name, format!("#!/bin/sh\nwhile read -r line; do echo {reward}; done"));
        std::fs::set_permissions(project.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    for (steps, folder) in [(1, "bin"), (2, "model")] {
        let train = format!("{TRAIN} --steps {steps} --reward-command reward");
        project
            .run_with(&train, &[("PATH", project.path(folder).to_str().unwrap())])
            .assert(0, &[]);
        assert_eq!(project.lines("run/metrics.jsonl")[steps - 1]["reward"], steps as f64);
    }
}

#[test]
fn a_method_without_rewards_refuses_it_or_in_a_comparison_is_named() {
    let project = Project::new();
    project.leave_the_style_natural();
    for flags in ["--method sft-rag", "--preset assistant"] {
        with_script(&project, &format!("{TRAIN} {flags}"), EXACT)
            .assert(2, &["learns from no rewards"]);
    }
    let compare = "compare --config tiny.toml --train rows.jsonl --test rows.jsonl --steps 1 --out all --methods";
    with_script(&project, &format!("{compare} sft-rag"), EXACT)
        .assert(2, &["none of the --methods"]);
    with_script(&project, &format!("{compare} sft-rag,kr1"), EXACT)
        .assert(0, &["warning: sft-rag"]);
    assert_eq!(project.lines("seen.jsonl").len(), 5 * 8);
}

#[test]
fn ctrl_c_at_the_terminal_spares_the_program_until_the_step_is_saved() {
    use std::os::unix::process::CommandExt;

    let project = Project::new();
    // As a terminal does, it signals the whole process group of kr1, which is this test's own.
    project.write(
        "reward.sh",
        "read -r line; kill -INT -$PPID; echo 0; while read -r line; do echo 0; done",
    );
    let mut command = project.command("", TRAIN);
    command.args(["--reward-command", "/bin/sh reward.sh"]).process_group(0).stdin(Stdio::null());
    Outcome::of(&mut command).assert(1, &["stopped after step 1, which is saved"]);
}
