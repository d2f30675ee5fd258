"""Writes tiny random models, with the logits and gradients that Transformers and PEFT give them.

Run from the repository root: python scripts/make_model_fixtures.py
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

FIXTURES = Path("crates/engine/fixtures")
TEMPERATURE = 0.7
VOCABULARY = 275
SHAPE: dict[str, Any] = {
    "vocab_size": VOCABULARY,
    "hidden_size": 24,
    "intermediate_size": 70,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-5,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    # Short enough that each of the scaling's three bands holds a frequency.
    "original_max_position_embeddings": 32,
}
SMALL: dict[str, Any] = {
    "hidden_size": 16,
    "intermediate_size": 20,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "tie_word_embeddings": True,
    # Transformers gives the padding token's embedding no gradient, and kr1 pads nothing.
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
VISION: dict[str, Any] = {
    "hidden_size": 4,
    "intermediate_size": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 4,
    "patch_size": 2,
}
WINDOW = 7
# Between the two prompts' lengths, so that texts are short, long, or cross from one to the other.
LONGROPE_LIMIT = 12


@dataclass
class Fixture:
    model_type: str
    settings: dict[str, Any]
    precision: torch.dtype = torch.bfloat16
    shard_size: str = "1GB"
    # For a model that also reads images, its own settings, around those of its text part.
    outer: dict[str, Any] | None = None


# The first three have every file precision, shards, tied and untied embeddings, and every bias.
# Stored runs in the tests were trained from them, so add new ones at the end, which keeps the
# random numbers of the others.
MODELS = {
    "llama": Fixture(
        "llama",
        {"head_dim": 8, "rope_parameters": LLAMA3_ROPE, "attention_bias": True, "mlp_bias": True},
        precision=torch.float32,
        shard_size="60KB",
    ),
    "qwen2": Fixture("qwen2", {"tie_word_embeddings": True}),
    "qwen3": Fixture("qwen3", {"head_dim": 10}, precision=torch.float16),
    "qwen2-yarn": Fixture(
        "qwen2",
        SMALL
        | {
            "head_dim": 16,
            "use_sliding_window": True,
            "sliding_window": WINDOW,
            "max_window_layers": 1,
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 1000.0,
                "factor": 2.0,
                "original_max_position_embeddings": 512,
            },
        },
    ),
    "smollm3": Fixture("smollm3", SMALL | {"num_hidden_layers": 4}),
    "mistral": Fixture("mistral", SMALL | {"sliding_window": WINDOW}),
    "ministral": Fixture(
        "ministral",
        SMALL
        | {
            "head_dim": 6,
            "sliding_window": WINDOW,
            "layer_types": ["sliding_attention", "full_attention"],
        },
    ),
    "granite": Fixture(
        "granite",
        SMALL
        | {
            "embedding_multiplier": 3.0,
            "attention_multiplier": 0.2,
            "residual_multiplier": 0.6,
            "logits_scaling": 1.5,
            "attention_bias": True,
            "mlp_bias": True,
        },
    ),
    "phi3": Fixture(
        "phi3",
        SMALL
        | {
            "sliding_window": 30,
            "original_max_position_embeddings": LONGROPE_LIMIT,
            "rope_parameters": {
                "rope_type": "longrope",
                "rope_theta": 100.0,
                "partial_rotary_factor": 0.75,
                "short_factor": [1.0, 1.2, 1.5],
                "long_factor": [1.3, 4.0, 9.0],
            },
        },
    ),
    "gemma3_text": Fixture(
        "gemma3_text",
        SMALL
        | {
            "hidden_size": 8,
            "head_dim": 256,
            "query_pre_attn_scalar": 200,
            "sliding_window": WINDOW,
            "layer_types": ["sliding_attention", "full_attention"],
            "rope_parameters": {
                "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
                "full_attention": {"rope_type": "linear", "rope_theta": 1000.0, "factor": 8.0},
            },
        },
    ),
    "olmo2": Fixture("olmo2", SMALL | {"num_attention_heads": 4, "num_key_value_heads": 2}),
    "gemma3": Fixture(
        "gemma3",
        SMALL
        | {
            "model_type": "gemma3_text",
            "head_dim": 8,
            "sliding_window": WINDOW,
            "sliding_window_pattern": 2,
        },
        outer={"vision_config": VISION, "mm_tokens_per_image": 4},
    ),
    "mistral3": Fixture(
        "mistral3",
        SMALL
        | {
            "model_type": "ministral3",
            "head_dim": 16,
            "tie_word_embeddings": False,
            "max_position_embeddings": 4096,
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 1000.0,
                "factor": 4.0,
                "original_max_position_embeddings": 1024,
                "mscale": 1.0,
                "mscale_all_dim": 1.0,
                "llama_4_scaling_beta": 0.1,
            },
        },
        outer={"vision_config": VISION | {"model_type": "pixtral"}, "tie_word_embeddings": False},
    ),
}


def make_sequences() -> list[dict[str, Any]]:
    """Two prompts with a common start, and answers that repeat and branch."""

    def tokens(count: int) -> list[int]:
        return list(torch.randint(VOCABULARY, (count,)).tolist())

    system, stem = tokens(5), tokens(2)
    prompts = [system + tokens(33), system + tokens(4)]
    answers = [stem + tokens(3), stem, stem, tokens(1), tokens(9)]
    return [
        {"prompt": prompt, "answer": answer, "gradient": torch.randn(len(answer)).tolist()}
        for prompt in prompts
        for answer in answers
    ]


def generation_logits(model: Any, ids: torch.Tensor, prompt_length: int) -> torch.Tensor:
    """The logits as `generate` would find them. Under LongRoPE those of a text that is still short
    differ from those that it has as the start of a long one."""
    logits: torch.Tensor = model(ids).logits[0]
    is_longrope = model.config.get_text_config().rope_parameters.get("rope_type") == "longrope"
    if is_longrope and prompt_length <= LONGROPE_LIMIT:
        short = model(ids[:, :LONGROPE_LIMIT]).logits[0]
        return torch.cat([short, logits[LONGROPE_LIMIT:]])
    return logits


def backward(model: Any, sequences: list[dict[str, Any]]) -> list[list[float]]:
    """Runs each sequence alone, and returns its answer's log-probabilities."""
    all_log_probs = []
    for sequence in sequences:
        ids = torch.tensor([sequence["prompt"] + sequence["answer"]])
        length = len(sequence["prompt"])
        logits = generation_logits(model, ids, length)[length - 1 : -1] / TEMPERATURE
        log_probs = logits.log_softmax(-1)[range(len(logits)), sequence["answer"]]
        (log_probs * torch.tensor(sequence["gradient"])).sum().backward()
        all_log_probs.append(log_probs.tolist())
    return all_log_probs


def save_trainable(model: Any, path: Path, *, gradients: bool) -> None:
    tensors = {
        name.replace(".default", ""): (weight.grad if gradients else weight).detach().clone()
        for name, weight in model.named_parameters()
        if weight.requires_grad and weight.grad is not None
    }
    save_file(tensors, path)


def record(model: Any, sequences: list[dict[str, Any]], folder: Path) -> None:
    folder.mkdir()
    log_probs = backward(model, sequences)
    (folder / "log_probs.json").write_text(json.dumps(log_probs))
    logits = model(torch.tensor([sequences[0]["prompt"]])).logits[0]
    save_file({"logits": logits.detach()}, folder / "logits.safetensors")
    save_trainable(model, folder / "gradient.safetensors", gradients=True)


def train(model: Any, sequences: list[dict[str, Any]], path: Path) -> None:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=1e-2, betas=(0.8, 0.95), eps=1e-4, weight_decay=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        backward(model, sequences)
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
    save_trainable(model, path, gradients=False)


def make_model(kind: str, sequences: list[dict[str, Any]]) -> None:
    fixture = MODELS[kind]
    folder = FIXTURES / kind
    auto_model: Any = AutoModelForImageTextToText if fixture.outer else AutoModelForCausalLM
    settings = SHAPE | fixture.settings
    if fixture.outer:
        settings = fixture.outer | {"text_config": settings}
    config = AutoConfig.for_model(fixture.model_type, **settings)
    model = auto_model.from_config(config)
    for name, weight in model.named_parameters():
        # Gemma's norms add 1 to their weight.
        is_scale = "norm" in name and not fixture.model_type.startswith("gemma3")
        torch.nn.init.normal_(weight, mean=1.0 if is_scale else 0.0, std=0.25)
    model.to(fixture.precision).save_pretrained(folder, max_shard_size=fixture.shard_size)
    (folder / "generation_config.json").unlink()

    model = auto_model.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    record(model, sequences, folder / "full")

    model = get_peft_model(model, LoraConfig(r=3, lora_alpha=5, target_modules="all-linear"))
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.2)
    record(model, sequences, folder / "lora")
    save_trainable(model, folder / "lora/adapter.safetensors", gradients=False)
    train(model, sequences, folder / "lora/after_adamw.safetensors")


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    sequences = make_sequences()
    (FIXTURES / "sequences.json").write_text(json.dumps(sequences))
    for kind in MODELS:
        make_model(kind, sequences)


if __name__ == "__main__":
    main()
