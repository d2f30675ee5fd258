use std::fs;

use kr1_engine::{Dtype, Entry, TensorFiles, write_tensors};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::peft::{ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE};
use super::*;
use crate::grade::Style;
use crate::util::files::read_json;

/// An adapter that PEFT wrote (see `tests/fixtures/adapters/make.py`), with a tokenizer of its own.
fn adapter(kind: &str, changes: Value) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for source in [&format!("adapters/{kind}"), "chatml"] {
        for file in fs::read_dir(fixture(source)).unwrap().flatten() {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
    }
    let path = folder.path().join(ADAPTER_CONFIG_FILE);
    let mut config: serde_json::Map<_, _> = read_json(&path).unwrap();
    config.extend(changes.as_object().unwrap().clone());
    fs::write(path, json!(config).to_string()).unwrap();
    folder
}

fn load(folder: &TempDir, tuning: Tuning) -> Result<ChatModel> {
    let model = folder.path().display().to_string();
    let mut settings = Settings { model, ..Settings::default() };
    settings.machine.device = crate::config::Device::Cpu;
    ChatModel::load(&settings, tuning, false)
}

#[track_caller]
fn assert_refused(folder: &TempDir, cause: &str) {
    match load(folder, Tuning::Frozen) {
        Err(Error::Input(message)) => assert!(message.contains(cause), "{message}"),
        _ => panic!("{cause} was not refused"),
    }
}

#[test]
fn pefts_adapters_give_pefts_logits_under_every_tuning() {
    #[derive(serde::Deserialize)]
    struct Expected {
        tokens: Vec<u32>,
        logits: Vec<f32>,
    }
    let lora = |rank| Tuning::Lora { rank, alpha: 7.0 };
    for kind in ["llama", "qwen2", "qwen3"] {
        let folder = adapter(kind, json!({}));
        let expected: Expected = read_json(&folder.path().join("expected.json")).unwrap();
        for tuning in [Tuning::Frozen, Tuning::Full, lora(2), lora(3), lora(8)] {
            let logits = load(&folder, tuning).unwrap().engine.logits(&expected.tokens).unwrap();
            let pairs = logits.last().unwrap().iter().zip(&expected.logits);
            assert!(pairs.clone().count() > 256);
            assert!(pairs.into_iter().all(|(a, b)| (a - b).abs() < 1e-4), "{kind} {tuning:?}");
        }
    }
}

#[test]
fn a_config_that_would_give_other_logits_is_refused_by_name() {
    for (changes, cause) in [
        (json!({"use_dora": true}), "use_dora"),
        (json!({"modules_to_save": ["lm_head"]}), "modules_to_save"),
        (json!({"rank_pattern": {"q_proj": 3}}), "rank_pattern"),
        (json!({"alpha_pattern": {"q_proj": 1}}), "alpha_pattern"),
        (json!({"bias": "all"}), "bias"),
        (json!({"lora_bias": true}), "lora_bias"),
        (json!({"init_lora_weights": "pissa"}), "pissa"),
        (json!({"layer_replication": [[0, 2]]}), "layer_replication"),
        (json!({"peft_type": "IA3"}), "IA3"),
        (json!({"task_type": "SEQ_CLS"}), "SEQ_CLS"),
        (json!({"a_later_variant": {"on": true}}), "a_later_variant"),
        (json!({"target_modules": ["q_proj"]}), "leaves out model.layers.0.self_attn.v_proj"),
        (json!({"exclude_modules": ["q_proj"]}), "leaves out model.layers.0.self_attn.q_proj"),
        (json!({"layers_to_transform": 0}), "leaves out model.layers.1"),
        (json!({"r": 4}), "has the shape [3, 24], not [4, 24]"),
        (json!({"r": 0}), "r must be"),
        (json!({"base_model_name_or_path": null}), "no base_model_name_or_path"),
        (json!({"base_model_name_or_path": "./gone"}), "base_model_name_or_path: the model"),
        (json!({"base_model_name_or_path": "tests/fixtures/adapters/qwen2"}), "names an adapter"),
        (json!({"base_model_name_or_path": "crates/engine/fixtures/qwen3"}), "has the shape"),
    ] {
        assert_refused(&adapter("qwen2", changes), cause);
    }
}

#[test]
fn weights_that_would_go_unused_or_are_incomplete_are_refused() {
    let folder = adapter("qwen2", json!({}));
    let file = folder.path().join(ADAPTER_WEIGHTS_FILE);
    let whole = TensorFiles::of_file(&file).unwrap().entries();
    let head =
        [Entry { name: "base_model.model.lm_head.lora_A.weight".to_owned(), shape: vec![3, 24] }];
    for (entries, cause) in [
        (&[&whole[..], &head].concat()[..], "lm_head"),
        (&whole[1..], "lora_A.weight is missing"),
        (&[], "no tensors"),
    ] {
        let zeros = |entry: &Entry| Ok(vec![0.0; entry.shape.iter().product()]);
        write_tensors(&file, entries, Dtype::F32, zeros).unwrap();
        assert_refused(&folder, cause);
    }
    fs::write(&file, "cut").unwrap();
    assert_refused(&folder, "damaged");
    fs::rename(&file, folder.path().join("adapter_model.bin")).unwrap();
    assert_refused(&folder, "safe_serialization");
    fs::write(folder.path().join("model.safetensors"), "").unwrap();
    assert_refused(&folder, "both an adapter and a whole model");
}

#[test]
fn an_adapters_own_template_wins_and_the_base_models_end_tokens_stay() {
    let base = adapter("llama", json!({}));
    fs::remove_file(base.path().join(ADAPTER_CONFIG_FILE)).unwrap();
    fs::write(base.path().join("config.json"), r#"{"eos_token_id": 9}"#).unwrap();
    let folder = adapter("llama", json!({"base_model_name_or_path": base.path()}));
    for inherited in ["tokenizer.json", "chat_template.jinja"] {
        fs::remove_file(folder.path().join(inherited)).unwrap();
    }
    let config = json!({"eos_token": "<|im_end|>", "chat_template": "own"});
    fs::write(folder.path().join("tokenizer_config.json"), config.to_string()).unwrap();
    let chat = ModelFiles::locate(folder.path().to_str().unwrap()).unwrap().chat().unwrap();
    assert_eq!(chat.decode(&chat.encode_chat(&[], Style::Direct).unwrap()).unwrap(), "own");
    assert_eq!(chat.stop_tokens, [259, 9]);
}

#[test]
fn an_exports_config_decides_only_the_prompt_the_scoring_and_the_length() {
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().to_str().unwrap();
    assert_eq!(exported_settings(model).unwrap(), None);
    let text = "model = 'other'\ntrain_file = 'private'\nprompt.instruction = 'Be brief.'\n\
                scoring.f1_threshold = 0.5\nsampling = { max_tokens = 5, temperature = 3.0 }";
    fs::write(folder.path().join(PROMPT_FILE), text).unwrap();
    let mut expected = Settings { model: model.to_owned(), ..Settings::default() };
    expected.prompt.instruction = Some("Be brief.".to_owned());
    (expected.scoring.f1_threshold, expected.sampling.max_tokens) = (Some(0.5), Some(5));
    assert_eq!(exported_settings(model).unwrap(), Some(expected));
}
