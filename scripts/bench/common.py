"""What the peers share: the model, the adapter, and how a result is reported."""

import json
import resource
import statistics
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LORA = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")


def load() -> tuple[Any, Any]:
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(MODEL, padding_side="left")


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def prompts_of(tokenizer: Any, row: dict[str, Any]) -> list[list[int]]:
    """kr1's default prompts: the question alone, and with its passage."""
    users = [row["question"], f"Context: {row['passages'][0]['text']}\n{row['question']}"]
    system = {"role": "system", "content": "Answer briefly."}
    chats = [[system, {"role": "user", "content": user}] for user in users]
    encoded = tokenizer.apply_chat_template(chats, add_generation_prompt=True, return_dict=True)
    return list(encoded["input_ids"])


def report(seconds: list[float]) -> None:
    """Prints the keys of `kr1 bench --json` as the last line."""
    result = {
        "step_seconds": statistics.median(seconds),
        "all_step_seconds": seconds,
        "peak_rss_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    print(json.dumps(result))
