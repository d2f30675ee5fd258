//! What sets each supported family of models apart, as Transformers implements it.
//!
//! A family that needs no new operation is one entry here, and one fixture in
//! `scripts/make_model_fixtures.py`.

/// One `model_type`.
#[derive(Debug, PartialEq)]
pub(crate) struct Family {
    pub model_type: &'static str,
    /// As users know it.
    pub name: &'static str,
    /// A JSON object of the keys of `config.json` that this family reads, each with the value that
    /// holds where the file has none. [`COMMON_KEYS`] are added to them. Transformers ignores
    /// other keys, and so do we.
    pub keys: &'static str,
    pub modules: Modules,
    /// The model that also reads images, and holds one of this family under `text_config`.
    pub with_vision: Option<WithVision>,
    /// Whether queries, keys and values have a bias whatever `config.json` says.
    pub has_qkv_bias: bool,
    /// A norm multiplies by its weight plus this.
    pub norm_offset: f32,
    /// Whether embeddings are multiplied by the square root of their length.
    pub scales_embeddings: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct WithVision {
    pub model_type: &'static str,
    /// Transformers' class for the text part alone.
    pub text_architecture: &'static str,
}

/// The names of a layer's modules, after `model.layers.N.`.
#[derive(Debug, PartialEq)]
pub(crate) struct Modules {
    pub attention_norm: Option<&'static str>,
    /// A module each for queries, keys and values, or one for all three.
    pub qkv: &'static [&'static str],
    /// The norms of each query head and of each key head.
    pub head_norms: Option<[&'static str; 2]>,
    /// Whether those two norm all heads together.
    pub head_norms_are_joint: bool,
    pub attention_output: &'static str,
    /// A norm between attention's output and the residual stream.
    pub attention_output_norm: Option<&'static str>,
    pub mlp_norm: Option<&'static str>,
    /// A module each for the gate and for what it gates, or one for both.
    pub gate_up: &'static [&'static str],
    pub mlp_output: &'static str,
    pub mlp_output_norm: Option<&'static str>,
}

/// The keys that every family reads. A `null` has to be given, or is worked out from the others.
pub(super) const COMMON_KEYS: &str = r#"{
    "vocab_size": null, "hidden_size": null, "intermediate_size": null, "num_hidden_layers": null,
    "num_attention_heads": null, "num_key_value_heads": null, "head_dim": null,
    "hidden_act": "silu", "rms_norm_eps": 1e-6, "max_position_embeddings": 32768,
    "tie_word_embeddings": false, "rope_theta": 1e4, "rope_scaling": null, "rope_parameters": null}"#;

const HEAD_NORMS: Option<[&str; 2]> = Some(["self_attn.q_norm", "self_attn.k_norm"]);

const LLAMA: Family = Family {
    model_type: "llama",
    name: "Llama",
    keys: r#"{"max_position_embeddings": 2048, "attention_bias": false, "mlp_bias": false}"#,
    modules: Modules {
        attention_norm: Some("input_layernorm"),
        qkv: &["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
        head_norms: None,
        head_norms_are_joint: false,
        attention_output: "self_attn.o_proj",
        attention_output_norm: None,
        mlp_norm: Some("post_attention_layernorm"),
        gate_up: &["mlp.gate_proj", "mlp.up_proj"],
        mlp_output: "mlp.down_proj",
        mlp_output_norm: None,
    },
    with_vision: None,
    has_qkv_bias: false,
    norm_offset: 0.0,
    scales_embeddings: false,
};

const MISTRAL: Family = Family {
    model_type: "mistral",
    name: "Mistral",
    keys: r#"{"num_key_value_heads": 8, "max_position_embeddings": 131072,
        "sliding_window": 4096, "layer_types": null}"#,
    ..LLAMA
};

pub(super) static FAMILIES: &[Family] = &[
    LLAMA,
    Family {
        model_type: "smollm3",
        name: "SmolLM3",
        keys: r#"{"num_key_value_heads": 4, "tie_word_embeddings": true, "rope_theta": 2e6,
            "attention_bias": false, "mlp_bias": false,
            "no_rope_layers": null, "no_rope_layer_interval": 4,
            "use_sliding_window": false, "sliding_window": null, "layer_types": null}"#,
        ..LLAMA
    },
    Family {
        model_type: "qwen2",
        name: "Qwen2",
        keys: r#"{"use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28,
            "layer_types": null}"#,
        has_qkv_bias: true,
        ..LLAMA
    },
    Family {
        model_type: "qwen3",
        name: "Qwen3",
        keys: r#"{"head_dim": 128, "attention_bias": false, "use_sliding_window": false,
            "sliding_window": 4096, "max_window_layers": 28, "layer_types": null}"#,
        modules: Modules { head_norms: HEAD_NORMS, ..LLAMA.modules },
        ..LLAMA
    },
    MISTRAL,
    Family { model_type: "ministral", name: "Ministral", ..MISTRAL },
    Family {
        model_type: "ministral3",
        name: "Ministral 3",
        keys: r#"{"num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
            "max_position_embeddings": 262144, "sliding_window": null,
            "rope_parameters": {"type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
                "mscale_all_dim": 1, "original_max_position_embeddings": 16384,
                "llama_4_scaling_beta": 0.1}}"#,
        with_vision: Some(WithVision {
            model_type: "mistral3",
            text_architecture: "Ministral3ForCausalLM",
        }),
        ..LLAMA
    },
    Family {
        model_type: "olmo2",
        name: "OLMo 2",
        keys: r#"{"rms_norm_eps": 1e-5, "max_position_embeddings": 2048, "attention_bias": false}"#,
        modules: Modules {
            attention_norm: None,
            head_norms: HEAD_NORMS,
            head_norms_are_joint: true,
            attention_output_norm: Some("post_attention_layernorm"),
            mlp_norm: None,
            mlp_output_norm: Some("post_feedforward_layernorm"),
            ..LLAMA.modules
        },
        ..LLAMA
    },
    Family {
        model_type: "granite",
        name: "Granite 3",
        keys: r#"{"max_position_embeddings": 2048, "attention_bias": false, "mlp_bias": false,
            "embedding_multiplier": 1, "attention_multiplier": 1, "residual_multiplier": 1,
            "logits_scaling": 1}"#,
        ..LLAMA
    },
    Family {
        model_type: "phi3",
        name: "Phi-3 and Phi-4",
        keys: r#"{"rms_norm_eps": 1e-5, "max_position_embeddings": 4096, "sliding_window": null,
            "original_max_position_embeddings": 4096, "partial_rotary_factor": 1}"#,
        modules: Modules {
            qkv: &["self_attn.qkv_proj"],
            gate_up: &["mlp.gate_up_proj"],
            ..LLAMA.modules
        },
        ..LLAMA
    },
    Family {
        model_type: "gemma3_text",
        name: "Gemma 3",
        keys: r#"{"vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4,
            "head_dim": 256, "query_pre_attn_scalar": 256, "max_position_embeddings": 131072,
            "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true,
            "attention_bias": false, "rope_theta": 1e6, "rope_local_base_freq": 1e4,
            "sliding_window": 4096, "sliding_window_pattern": 6, "layer_types": null,
            "attn_logit_softcapping": null, "final_logit_softcapping": null,
            "use_bidirectional_attention": false}"#,
        modules: Modules {
            head_norms: HEAD_NORMS,
            attention_output_norm: Some("post_attention_layernorm"),
            mlp_norm: Some("pre_feedforward_layernorm"),
            mlp_output_norm: Some("post_feedforward_layernorm"),
            ..LLAMA.modules
        },
        with_vision: Some(WithVision {
            model_type: "gemma3",
            text_architecture: "Gemma3ForCausalLM",
        }),
        norm_offset: 1.0,
        scales_embeddings: true,
        ..LLAMA
    },
];
