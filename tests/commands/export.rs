//! Exports, and adapters as models. `scripts/check_export.py` opens exports with their real readers.

use std::fs;
use std::path::Path;

use kr1_engine::{Model, Options, Tuning};
use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::support::{Outcome, Project};

fn read_json(project: &Project, name: &str) -> Value {
    serde_json::from_str(&project.read(name)).unwrap()
}

fn names(project: &Project, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(project.path(folder)).unwrap().flatten();
    let mut names: Vec<_> = entries.map(|it| it.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Exports into `out`, and returns how far the export's logits and the untrained ones are from the run's.
fn export(project: &Project, run: &str, out: &str, flags: &str) -> [f64; 2] {
    let exported = project.json(&format!("export --model {run} --out {out} {flags}"));
    ["exported", "untrained"].map(|key| exported["logit_difference"][key].as_f64().unwrap())
}

/// Those that do not depend on what the starting model knew.
fn figures(project: &Project, model: &str, system: &str) -> Value {
    let result = project.json(&format!("eval --model {model} --data rows.jsonl"));
    assert!(result["methods"][system].is_object());
    let figures = ["f1", "te", "fe"].map(|metric| &result["methods"][system][metric]["value"]);
    json!([figures, result["replies"][system]])
}

/// Puts an adapter that PEFT wrote, rsLoRA on two modules, in `peft/`.
fn add_peft_adapter(project: &Project) {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/adapters/qwen2");
    fs::create_dir(project.path("peft")).unwrap();
    for name in ["adapter_config.json", "adapter_model.safetensors"] {
        fs::copy(fixture.join(name), project.path("peft").join(name)).unwrap();
    }
    let config = project.read("peft/adapter_config.json");
    project.write(
        "peft/adapter_config.json",
        &config.replace("crates/engine/fixtures/qwen2", "model"),
    );
}

#[test]
fn both_exports_answer_as_the_run_does_with_its_prompt() {
    let project = Project::new();
    project.train("--out run");
    let trained = figures(&project, "run", "kr1");
    assert_ne!(trained, figures(&project, "run", "untouched"));
    for (out, flags, most) in [("adapter", "", 0.0), ("deep/whole", "--merge", 1e-4)] {
        let [exported, untrained] = export(&project, "run", out, flags);
        assert!(exported <= most && untrained > 1.0, "{exported} {untrained}");
        assert_eq!(figures(&project, out, "rag"), trained);
    }
    let shared = "chat_template.jinja generation_config.json kr1.toml";
    assert_eq!(
        names(&project, "adapter").join(" "),
        format!(
            "README.md adapter_config.json adapter_model.safetensors {shared} tokenizer.json tokenizer_config.json"
        )
    );
    let config = read_json(&project, "adapter/adapter_config.json");
    assert_eq!((&config["r"], &config["lora_alpha"]), (&json!(4), &json!(8)));
    assert_eq!(names(&project, "deep"), ["whole"]);
}

#[test]
fn the_best_checkpoint_is_exported_and_not_the_last() {
    let project = Project::new();
    project.train("--out run --save-every 1");
    let standing = json!({"best_step": 3, "best_score": 1.0, "checks_since_best": 1});
    project.write("run/checkpoints/step-4/validation.json", &standing.to_string());
    assert_eq!(project.json("export --model run --out out")["step"], 3);
    let exported = fs::read(project.path("out/adapter_model.safetensors")).unwrap();
    let equals_step = |step| {
        let checkpoint = project.weights("run", step);
        let [ours, theirs] =
            [&exported, &checkpoint].map(|it| SafeTensors::deserialize(it).unwrap());
        theirs.iter().all(|(name, tensor)| ours.tensor(name).unwrap() == tensor)
    };
    assert_eq!([3, 4].map(equals_step), [true, false]);
}

#[test]
fn merging_into_bf16_reports_the_true_logit_difference_and_offers_f32() {
    let project = Project::new();
    project.train("--out run");
    let said =
        project.ok("export --model run --out whole --merge --dtype bf16 --logits logits.json").out;
    assert_eq!(read_json(&project, "whole/config.json")["dtype"], "bfloat16");
    let [base, whole] =
        ["model", "whole"].map(|it| read_json(&project, &format!("{it}/config.json")));
    assert!(base["rope_theta"].is_null() && whole["rope_theta"].is_number());
    assert_eq!(whole["rope_theta"], base["rope_parameters"]["rope_theta"]);
    let probe = read_json(&project, "logits.json");
    let tokens: Vec<u32> = serde_json::from_value(probe["tokens"].clone()).unwrap();
    let expected: Vec<Vec<f32>> = serde_json::from_value(probe["logits"].clone()).unwrap();
    let mut model = Model::load(&project.path("whole"), &Options::new(Tuning::Frozen)).unwrap();
    let found = model.logits(&tokens).unwrap();
    let rows = expected.iter().rev().zip(found.iter().rev());
    let pairs = rows.flat_map(|(expected, found)| expected.iter().zip(found));
    let largest = pairs.map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    assert!((1e-3..0.5).contains(&largest), "{largest}");
    assert!(
        said.contains(&format!("at most {largest:.5}")) && said.contains("--dtype f32"),
        "{said}"
    );
}

#[test]
fn a_fully_trained_run_is_whole_and_keeps_no_stale_copy_of_tied_embeddings() {
    let project = Project::new();
    let bytes = fs::read(project.path("model/model.safetensors")).unwrap();
    let base = SafeTensors::deserialize(&bytes).unwrap();
    let head = ("lm_head.weight".to_owned(), base.tensor("model.embed_tokens.weight").unwrap());
    let doubled = safetensors::serialize(base.tensors().into_iter().chain([head]), None).unwrap();
    fs::write(project.path("model/model.safetensors"), doubled).unwrap();
    project.train("--out run --full");
    let [exported, untrained] = export(&project, "run", "whole", "--dtype float32");
    assert!(exported < 1e-4 && untrained > 1.0, "{exported} {untrained}");
    let bytes = fs::read(project.path("whole/model.safetensors")).unwrap();
    assert_eq!(SafeTensors::deserialize(&bytes).unwrap().len(), base.len());
    let config = read_json(&project, "whole/config.json");
    assert_eq!(
        (&config["tie_word_embeddings"], &config["dtype"]),
        (&json!(true), &json!("float32"))
    );
}

#[test]
fn an_export_decodes_greedily_and_holds_no_path_or_token() {
    let project = Project::new();
    let sampling = json!({"do_sample": true, "top_k": 20, "repetition_penalty": 1.1,
        "eos_token_id": [259, 7], "pad_token_id": 7});
    project.write("model/generation_config.json", &sampling.to_string());
    for name in ["model/config.json", "model/tokenizer_config.json"] {
        let mut config = read_json(&project, name);
        (config["_name_or_path"], config["token"]) = (json!(project.path("old")), json!("hf_hush"));
        project.write(name, &config.to_string());
    }
    project.train("--out run --steps 1");
    figures(&project, "run", "kr1");
    let root = project.path("").canonicalize().unwrap().display().to_string();
    for (out, flags) in [("adapter", ""), ("whole", "--merge")] {
        export(&project, "run", out, flags);
        assert_eq!(
            read_json(&project, &format!("{out}/generation_config.json")),
            json!({"do_sample": false, "eos_token_id": [259, 7], "pad_token_id": 7, "max_new_tokens": 3})
        );
        for name in names(&project, out) {
            let bytes = fs::read(project.path(out).join(&name)).unwrap();
            let text = String::from_utf8_lossy(&bytes);
            assert!(!text.contains("hf_hush") && !text.contains(&root), "{name}");
        }
    }
    // From where the base model's name alone would not find it.
    fs::create_dir(project.path("elsewhere")).unwrap();
    fs::rename(project.path("adapter"), project.path("elsewhere/adapter")).unwrap();
    let mut ask = project.command("", "ask --model adapter q");
    Outcome::of(ask.current_dir(project.path("elsewhere"))).assert(0, &[]);
}

#[test]
#[cfg(unix)]
fn the_card_gives_the_results_and_a_request_that_a_shell_leaves_intact() {
    let project = Project::new();
    let instruction = "It's \"$HOME\" \\ `id`\n```\n<b>é</b>";
    let config = project.read("tiny.toml");
    let own = format!("instruction = {}", json!(instruction));
    project.write("tiny.toml", &config.replace("instruction = \"\"", &own));
    project.train("--out run --steps 1");
    export(&project, "run", "unmeasured", "");
    assert!(!project.read("unmeasured/README.md").contains("## Results"));

    project.write("<i>`a`.jsonl", &project.read("rows.jsonl"));
    let result = project.json("eval --model run --data <i>`a`.jsonl");
    export(&project, "run", "out", "");
    let card = project.read("out/README.md");
    assert!(card.starts_with("---\nlibrary_name: peft\n"), "{card}");
    assert!(card.contains("--enable-lora --max-lora-rank 8 --lora-modules kr1=."), "{card}");
    assert!(card.contains("### `` <i>`a` ``"), "{card}");
    let last_cell = card.lines().find(|it| it.starts_with("| `kr1`")).unwrap().rsplit(" | ").next();
    let accuracy = 100.0 * result["methods"]["kr1"]["em"]["value"].as_f64().unwrap();
    assert!(last_cell.unwrap().starts_with(&format!("{accuracy:.1} [")), "{card}");

    let command = card.split_once("````sh\n").unwrap().1.split_once("\n````\n").unwrap().0;
    let script = format!("curl() {{ printf %s \"$5\"; }}; {command}");
    let sent = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
    let request: Value = serde_json::from_slice(&sent).unwrap();
    assert_eq!(request["messages"][0], json!({"role": "system", "content": instruction}));
    assert_eq!(
        request["messages"][1]["content"],
        "Peru: Its capital is Oslo.What is the capital of Peru?"
    );
    assert_eq!((&request["temperature"], &request["max_tokens"]), (&json!(0), &json!(3)));
}

#[test]
fn nothing_is_overwritten_and_a_failure_leaves_nothing_behind() {
    let project = Project::new();
    project.train("--out run --steps 1");
    let before = (names(&project, ""), names(&project, "run"));
    project.refuses("export --model model --out out", &["not a run folder"]);
    project.refuses("export --model run --out run", &["not empty"]);
    project.refuses("export --model run --out rows.jsonl", &["new folder"]);
    project.refuses("export --model run --out .", &["--out"]);
    project.refuses("export --model run --out out --logits out/logits.json", &["outside"]);
    let (checkpoint, weights) =
        (project.path("run/checkpoints/step-1/parameters.safetensors"), project.weights("run", 1));
    fs::write(&checkpoint, &weights[..weights.len() / 2]).unwrap();
    project.refuses("export --model run --out out", &["parameters.safetensors"]);
    assert_eq!((names(&project, ""), names(&project, "run")), before);

    fs::write(&checkpoint, weights).unwrap();
    fs::create_dir(project.path("out")).unwrap();
    fs::create_dir_all(project.path(".out.kr1-partial/export")).unwrap();
    project.write(".out.kr1-partial/export/model.safetensors", "left by a killed export");
    export(&project, "run", "out/", "");
    assert!(
        !project.path("out/model.safetensors").exists()
            && !project.path(".out.kr1-partial").exists()
    );
}

#[test]
#[cfg(unix)]
fn a_write_that_runs_out_of_room_is_a_clear_error() {
    let project = Project::new();
    project.train("--out run --steps 1");
    let before = names(&project, "");
    let outcome = project.run_short_of_room(40, "export --model run --out out --merge --dtype f32");
    assert_eq!(outcome.code, Some(1), "{}", outcome.notes);
    assert!(outcome.notes.contains("cannot write") && outcome.notes.contains("model.safetensors"));
    assert_eq!(names(&project, ""), before);
}

#[test]
fn training_from_an_adapter_starts_at_it_with_a_first_kl_of_0() {
    let project = Project::new();
    add_peft_adapter(&project);
    let flags = "--model peft --set warmup.when=never --set objective.kl_weight=0.04";
    project.train(&format!("--out start --steps 0 {flags}"));
    assert_eq!(export(&project, "start", "same", "")[1], 0.0);
    let config = read_json(&project, "same/adapter_config.json");
    assert_eq!((&config["r"], &config["lora_alpha"]), (&json!(3), &json!(5.0 * 3f64.sqrt())));

    project.train("--out first --steps 1");
    export(&project, "first", "trained", "");
    project.train(&format!("--out second {}", flags.replace("peft", "trained")));
    let kl: Vec<_> =
        project.lines("second/metrics.jsonl").iter().map(|it| it["kl"].as_f64()).collect();
    assert!(kl[0] == Some(0.0) && kl[3] > Some(0.0), "{kl:?}");
    assert_eq!(figures(&project, "second", "rag"), figures(&project, "first", "kr1"));
}

#[test]
fn a_run_from_an_adapter_resumes_and_exports_on_the_true_base_model() {
    let project = Project::new();
    add_peft_adapter(&project);
    project.train("--model peft --out whole");
    project.train("--model peft --out broken --steps 2");
    project.ok("train --out broken --resume --steps 4");
    assert_eq!(project.weights("whole", 4), project.weights("broken", 4));

    let trained = figures(&project, "whole", "kr1");
    assert_eq!(export(&project, "whole", "adapter", "")[0], 0.0);
    assert!(export(&project, "whole", "merged", "--merge --dtype f32")[0] < 1e-4);
    let base = &read_json(&project, "adapter/adapter_config.json")["base_model_name_or_path"];
    assert_eq!(*base, "model");
    fs::remove_dir_all(project.path("peft")).unwrap();
    assert_eq!(figures(&project, "adapter", "rag"), trained);
}
