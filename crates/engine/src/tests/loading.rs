use std::fs;

use super::{LORA, fixture, load};
use crate::{Config, Error, Model, Options, Tuning, WEIGHTS_FILE, WEIGHTS_INDEX_FILE};

fn refusal(edit_config: impl Fn(String) -> String, file: &str, bytes: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let config = fs::read_to_string(fixture("qwen2/config.json")).unwrap();
    fs::write(folder.path().join("config.json"), edit_config(config)).unwrap();
    fs::write(folder.path().join(file), bytes).unwrap();
    Model::load(folder.path(), &Options::new(LORA)).err().unwrap().to_string()
}

#[test]
fn a_broken_folder_is_refused_with_its_cause() {
    let weights = fs::read(fixture("qwen2").join(WEIGHTS_FILE)).unwrap();
    let escaping = br#"{"weight_map": {"lm_head.weight": "../other.safetensors"}}"#;
    let wider =
        |config: String| config.replace("\"intermediate_size\": 70", "\"intermediate_size\": 80");
    let untied = |config: String| config.replace("embeddings\": true", "embeddings\": false");
    for (message, cause) in [
        (refusal(|it| it, "pytorch_model.bin", b""), "save_pretrained"),
        (refusal(|it| it, WEIGHTS_FILE, &weights[..weights.len() - 9]), "incomplete"),
        (refusal(|it| it, WEIGHTS_INDEX_FILE, escaping), "outside"),
        (refusal(wider, WEIGHTS_FILE, &weights), "[70, 24], not [80, 24]"),
        (refusal(untied, WEIGHTS_FILE, &weights), "lm_head.weight is missing"),
    ] {
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_model_too_large_for_memory_is_refused_before_it_loads() {
    let config = r#"{"model_type": "llama", "vocab_size": 128000, "hidden_size": 65536,
        "intermediate_size": 262144, "num_hidden_layers": 500, "num_attention_heads": 512}"#;
    let refusal = Model::random(Config::parse(config).unwrap(), &Options::new(Tuning::Full)).err();
    assert!(matches!(refusal, Some(Error::Memory(message)) if message.contains("LoRA")));
}

#[test]
fn a_sequence_too_long_for_memory_is_refused() {
    let model = load("qwen2", &Options { activation_bytes: Some(1 << 20), ..Options::new(LORA) });
    assert!(model.check_length(1000, false).is_ok());
    assert!(matches!(model.check_length(1000, true), Err(Error::Memory(_))));
}

#[test]
fn the_memory_plan_counts_the_real_parameters() {
    let config = Config::read(&fixture("qwen3/config.json")).unwrap();
    let count = |tuning| load("qwen3", &Options::new(tuning)).parameters().unwrap().len();
    assert_eq!(count(LORA), config.adapter_count(3));
    let norms = 5 * 24 + 4 * 10;
    assert_eq!(count(Tuning::Full), config.weight_count() + norms);
}
