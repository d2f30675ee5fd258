//! What a `config.json` means. The fixtures have Transformers 5's layout, and published models
//! mostly have that of Transformers 4.

use serde_json::{Value, json};

use super::assert_refused;
use crate::{Config, Result};

fn parse(model_type: &str, changes: Value) -> Result<Config> {
    let mut file = json!({"model_type": model_type, "vocab_size": 10, "hidden_size": 16,
        "intermediate_size": 8, "num_hidden_layers": 4, "num_attention_heads": 2,
        "num_key_value_heads": 1});
    file.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Config::parse(&file.to_string())
}

#[test]
fn both_generations_of_rope_settings_mean_the_same() {
    let llama3 = json!({"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0,
        "high_freq_factor": 4.0, "original_max_position_embeddings": 8192});
    let mut with_theta = llama3.clone();
    with_theta["rope_theta"] = json!(500_000);
    let (short, long) = ([1.0, 1.5], [2.0, 9.0]);
    for (model_type, old, new) in [
        (
            "llama",
            json!({"rope_theta": 500_000.0, "rope_scaling": llama3}),
            json!({"rope_parameters": with_theta}),
        ),
        (
            "phi3",
            json!({"partial_rotary_factor": 0.5,
                "rope_scaling": {"type": "su", "short_factor": short, "long_factor": long}}),
            json!({"rope_parameters": {"rope_type": "longrope", "partial_rotary_factor": 0.5,
                "short_factor": short, "long_factor": long}}),
        ),
        (
            "gemma3_text",
            json!({"sliding_window_pattern": 4, "rope_theta": 70.0, "rope_local_base_freq": 30.0,
                "rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
            json!({"sliding_window_pattern": 4, "rope_parameters": {
                "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 70.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 30.0}}}),
        ),
    ] {
        let old = parse(model_type, old).unwrap();
        assert_eq!(old, parse(model_type, new).unwrap());
        assert_ne!(old, parse(model_type, json!({"sliding_window_pattern": 4})).unwrap());
    }
}

#[test]
fn each_family_has_its_own_rule_for_which_layers_have_a_window() {
    let (all, none) = ([Some(5); 4], [None; 4]);
    let last = [None, None, None, Some(5)];
    let types = ["full_attention", "full_attention", "full_attention", "sliding_attention"];
    for (model_type, mut changes, expected) in [
        ("llama", json!({"use_sliding_window": true}), none),
        ("mistral", json!({}), all),
        ("mistral", json!({"layer_types": types}), last),
        ("phi3", json!({}), all),
        ("qwen2", json!({"max_window_layers": 3}), none),
        ("qwen2", json!({"max_window_layers": 3, "use_sliding_window": true}), last),
        ("smollm3", json!({"max_window_layers": 1, "use_sliding_window": true}), last),
        ("gemma3_text", json!({"sliding_window_pattern": 2}), [Some(5), None, Some(5), None]),
    ] {
        changes["sliding_window"] = json!(5);
        let config = parse(model_type, changes).unwrap();
        let windows = config.kind_of_layer.iter().map(|&kind| config.attention_kinds[kind].window);
        assert_eq!(windows.collect::<Vec<_>>(), expected, "{model_type}");
    }
    let window = |changes| parse("mistral", changes).unwrap().attention_kinds[0].window;
    assert_eq!([json!({}), json!({"sliding_window": null})].map(window), [Some(4096), None]);
}

#[test]
fn yarn_lengthens_the_context() {
    let yarn = json!({"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768});
    assert_eq!(parse("qwen2", json!({"rope_scaling": yarn})).unwrap().max_positions(), 131_072);
}

#[test]
fn ministral_3_is_limited_to_the_length_that_needs_no_factor_on_its_queries() {
    assert_eq!(parse("ministral3", json!({})).unwrap().max_positions(), 16384);
}

/// Gemma 3 4B's file leaves most of its text part to the defaults.
#[test]
fn a_model_that_also_reads_images_is_its_text_part() {
    let whole = json!({"model_type": "gemma3", "eos_token_id": [1, 106], "vision_config": {},
        "text_config": {"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240,
            "num_hidden_layers": 34, "sliding_window": 1024,
            "rope_scaling": {"factor": 8.0, "rope_type": "linear"}}});
    let config = Config::parse(&whole.to_string()).unwrap();
    assert_eq!((config.weight_count() / 10_000_000, config.heads.query), (387, 8));
    let alone = json!(config.text_part().unwrap());
    assert_eq!(alone["eos_token_id"], whole["eos_token_id"]);
    assert_eq!(Config::parse(&alone.to_string()).unwrap().attention_kinds, config.attention_kinds);

    let wrapped = |mut outer: Value, mut text: Value| {
        for key in ["vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"] {
            text[key] = json!(8);
        }
        text["num_attention_heads"] = json!(8);
        outer["text_config"] = text;
        parse("mistral3", outer)
    };
    let (yes, no, unsaid) = (Some(true), Some(false), None);
    for (outer, inner, is_tied) in [
        (yes, unsaid, true),
        (unsaid, yes, true),
        (yes, no, false),
        (no, yes, false),
        (unsaid, unsaid, false),
    ] {
        let [outer, inner] = [outer, inner].map(|it| json!({"tie_word_embeddings": it}));
        assert_eq!(wrapped(outer, inner).unwrap().ties_embeddings(), is_tied);
    }
    assert_refused(wrapped(json!({"quantization_config": {}}), json!({})), "quantized");
    assert_refused(wrapped(json!({}), json!({"model_type": "mistral"})), "is not supported");
}

#[test]
fn what_cannot_run_exactly_is_refused_by_name() {
    let few_factors = json!({"type": "longrope", "short_factor": [1], "long_factor": [1]});
    for (model_type, changes, cause) in [
        ("gpt2", json!({"hidden_size": null}), "\"gpt2\" is not supported; these are: Llama"),
        ("llama", json!({"quantization_config": {"bits": 4}}), "quantized"),
        ("llama", json!({"rope_scaling": {"type": "dynamic", "factor": 4.0}}), "dynamic"),
        ("llama", json!({"rope_scaling": {"type": "llama3", "factor": 4.0}}), "low_freq_factor"),
        ("llama", json!({"rope_theta": 0}), "rope_theta"),
        ("llama", json!({"hidden_act": "gelu"}), "gelu"),
        ("llama", json!({"hidden_size": null}), "hidden_size"),
        ("llama", json!({"num_attention_heads": 0}), "num_attention_heads"),
        ("llama", json!({"head_dim": 3}), "even"),
        ("llama", json!({"vocab_size": u64::MAX}), "vocab_size"),
        ("mistral", json!({"sliding_window": 0}), "sliding_window"),
        ("mistral", json!({"layer_types": ["full_attention"]}), "layer_types"),
        ("qwen3", json!({"layer_types": ["linear_attention"]}), "linear_attention"),
        ("granite", json!({"logits_scaling": 0}), "logits_scaling"),
        ("phi3", json!({"partial_rotary_factor": 0.4}), "partial_rotary_factor"),
        ("phi3", json!({"rope_scaling": few_factors}), "4 numbers"),
        ("gemma3_text", json!({"final_logit_softcapping": 30.0}), "final_logit_softcapping"),
        ("gemma3_text", json!({"use_bidirectional_attention": true}), "bidirectional"),
    ] {
        assert_refused(parse(model_type, changes), cause);
    }
}
