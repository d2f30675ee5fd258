//! Families of models, chat templates and precisions, from training to export.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::Project;

/// A project whose model has a fixture's weights.
fn project_of(family: &str) -> Project {
    let project = Project::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/engine/fixtures").join(family);
    for name in ["config.json", "model.safetensors"] {
        fs::copy(fixture.join(name), project.path("model").join(name)).unwrap();
    }
    project
}

fn read_json(project: &Project, name: &str) -> Value {
    serde_json::from_str(&project.read(name)).unwrap()
}

#[test]
fn fused_projections_and_implied_tying_survive_an_export() {
    let fused = ["qkv_proj", "o_proj", "gate_up_proj", "down_proj"];
    for (family, has_fused) in [("phi3", true), ("gemma3_text", false)] {
        let project = project_of(family);
        if family == "gemma3_text" {
            // As in Gemma's published configs.
            let mut config = read_json(&project, "model/config.json");
            config.as_object_mut().unwrap().remove("tie_word_embeddings");
            project.write("model/config.json", &config.to_string());
        }
        project.train("--out run --steps 1 --set warmup.steps=3");
        for flags in ["--out adapter", "--out merged --merge --dtype f32"] {
            let difference =
                &project.json(&format!("export --model run {flags}"))["logit_difference"];
            let [exported, untrained] =
                ["exported", "untrained"].map(|it| difference[it].as_f64().unwrap());
            assert!(exported < 1e-4 && untrained > 0.01, "{family} {flags}: {difference}");
        }
        let targets = &read_json(&project, "adapter/adapter_config.json")["target_modules"];
        assert_eq!(*targets == json!(fused), has_fused);
        assert_eq!(read_json(&project, "merged/config.json")["tie_word_embeddings"], true);
    }
}

#[test]
fn a_model_that_also_reads_images_exports_an_adapter_for_the_whole_or_its_text_part_alone() {
    let project = project_of("gemma3");
    project.train("--out run --steps 1 --set warmup.steps=3");
    for flags in ["--out adapter", "--out merged --merge --dtype f32"] {
        let difference = &project.json(&format!("export --model run {flags}"))["logit_difference"];
        assert!(difference["exported"].as_f64().unwrap() < 1e-4, "{flags}: {difference}");
    }
    let holds = |file: &str, text: &str| {
        String::from_utf8_lossy(&fs::read(project.path(file)).unwrap()).contains(text)
    };
    let module = "base_model.model.model.language_model.layers.0.mlp.up_proj";
    assert!(holds("adapter/adapter_model.safetensors", module));
    assert!(holds("adapter/adapter_config.json", "language_model"));
    assert_eq!(read_json(&project, "merged/config.json")["model_type"], "gemma3_text");
    for part in ["vision_tower", "language_model"] {
        assert!(holds("model/model.safetensors", part) && !holds("merged/model.safetensors", part));
    }
}

#[test]
fn int8_trains_resumes_exactly_and_is_never_mixed_with_the_exact_precision() {
    let project = Project::new();
    project.train("--out exact");
    project.train("--out whole --precision int8");
    project.train("--out parts --precision int8 --steps 2");
    let resume = "train --config tiny.toml --data rows.jsonl --out parts --resume";
    let refused = project.run_with(resume, &[]);
    assert!(
        refused.code == Some(2) && refused.notes.contains("machine.precision"),
        "{}",
        refused.notes
    );
    project.ok(&format!("{resume} --precision int8"));
    assert!(project.weights("parts", 4) == project.weights("whole", 4));
    assert!(project.weights("exact", 4) != project.weights("whole", 4));

    let cached_after = |precision: &str| {
        project.ok(&format!("eval --model whole --data rows.jsonl --precision {precision}"));
        project.read("whole/eval/replies.jsonl").trim().lines().count()
    };
    let first = cached_after("int8");
    assert_eq!([cached_after("int8"), cached_after("exact")], [first, 2 * first]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_default_trains_an_adapter_in_int8_and_does_all_else_exactly() {
    let project = Project::new();
    project.leave_the_style_natural();
    assert!(project.train("--out auto").notes.contains("in int8"));
    project.train("--out int8 --precision int8");
    assert!(project.weights("auto", 4) == project.weights("int8", 4));
    assert!(!project.train("--out full --full --steps 1").notes.contains("in int8"));
    let asked = project.ok("ask --model auto 0? --passage x").notes;
    assert!(asked.contains("Using the CPU") && !asked.contains("in int8"), "{asked}");

    project.train("--out whole --precision exact");
    project.train("--out parts --precision exact --steps 2");
    project.train("--out parts --resume");
    assert!(project.weights("parts", 4) == project.weights("whole", 4));
}

#[test]
fn int8_answers_from_a_full_run_but_trains_none() {
    let project = Project::new();
    let train = "train --config tiny.toml --data rows.jsonl --out run --full --steps 1";
    let refused = project.run_with(&format!("{train} --precision int8"), &[]);
    assert!(refused.code == Some(2) && refused.notes.contains("LoRA"), "{}", refused.notes);
    project.ok(train);
    let answer = |precision| {
        project.json(&format!("ask --model run 0? --passage x --precision {precision}"))
    };
    assert_eq!(answer("int8")["answer"], answer("exact")["answer"]);
}

#[test]
fn a_run_tells_the_template_the_day_that_it_began() {
    let project = Project::new();
    let template = project.read("model/chat_template.jinja");
    let dated = "{% if strftime_now('%Y') == '1999' %}{{ raise_exception(strftime_now('%d %B')) }}{% endif %}";
    project.write("model/chat_template.jinja", &format!("{dated}{template}"));
    project.train("--out run --steps 1");
    let mut origin = read_json(&project, "run/run.json");
    assert!(origin["date"].as_str().unwrap().starts_with("20"));
    origin["date"] = json!("1999-03-04");
    project.write("run/run.json", &origin.to_string());
    for command in ["train --config tiny.toml --out run --resume", "eval --model run"] {
        let notes = project.run_with(&format!("{command} --data rows.jsonl"), &[]).notes;
        assert!(notes.contains("04 March"), "{notes}");
    }
    // Users are told the real date.
    project.ok("ask --model run 0?");
}
