"""Checks that Transformers and PEFT load a run's exports and give kr1's logits.

Usage: python scripts/check_export.py KR1_BINARY [RUN_FOLDER...]

Without a run, it first trains a tiny model of each family, with LoRA and in full.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import torch
import transformers
from peft import AutoPeftModelForCausalLM, PeftConfig, PeftModel, get_peft_model_state_dict
from safetensors.torch import load_file

# f32 sums taken in another order.
TOLERANCE = 1e-3
EXPORTS = [[], ["--merge", "--dtype", "f32"], ["--merge", "--dtype", "bf16"]]
FAMILIES = Path("crates/engine/fixtures")
TOKENIZER = Path("tests/fixtures/chatml")
TINY_RUN = ["--steps=1", "--set=warmup.when=always", "--set=warmup.learning_rate=0.02"]


def load_adapter(folder: Path) -> Any:
    base = str(PeftConfig.from_pretrained(str(folder)).base_model_name_or_path)
    if not hasattr(transformers.AutoConfig.from_pretrained(base), "vision_config"):
        return AutoPeftModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    auto_model: Any = transformers.AutoModelForImageTextToText
    return PeftModel.from_pretrained(auto_model.from_pretrained(base, dtype=torch.float32), folder)


def load(folder: Path, kind: str) -> Any:
    """Fails if any tensor is missing or goes unused."""
    if kind == "adapter":
        model = load_adapter(folder)
        saved = load_file(folder / "adapter_model.safetensors")
        assert set(get_peft_model_state_dict(model, save_embedding_layers=False)) == set(saved)
        return model
    auto_model: Any = transformers.AutoModelForCausalLM
    model, faults = auto_model.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(faults.values()), faults
    is_tied = model.lm_head.weight is model.model.embed_tokens.weight
    assert is_tied == model.config.tie_word_embeddings
    assert not model.generation_config.do_sample
    return model


def check(kr1: str, run: str, flags: list[str], scratch: Path) -> None:
    folder, logits_file = scratch / "export", scratch / "logits.json"
    command = [kr1, "export", "--model", run, "--out", str(folder), "--logits", str(logits_file)]
    exported = json.loads(subprocess.check_output([*command, "--json", *flags]))
    ours = json.loads(logits_file.read_text())

    auto_tokenizer: Any = transformers.AutoTokenizer
    tokenizer, request = auto_tokenizer.from_pretrained(folder), ours["request"]
    prompt = tokenizer.apply_chat_template(
        request["messages"], add_generation_prompt=True, **request["chat_template_kwargs"]
    )
    assert prompt["input_ids"] == ours["tokens"], "the prompt's ids differ"

    expected = torch.tensor(ours["logits"])
    # An adapter names a local base model by its folder's name alone.
    base = Path(tomllib.loads(Path(run, "config.toml").read_text())["model"])
    with torch.no_grad(), contextlib.chdir(base.parent if base.is_dir() else "."):
        logits = load(folder, exported["kind"])(torch.tensor([ours["tokens"]])).logits
    found = (logits[0, -len(expected) :, : expected.shape[1]] - expected).abs().max().item()
    reported = exported["logit_difference"]
    print(
        f"{run}, {exported['kind']} in {exported['dtype']}: logits differ by {found:.1e} "
        f"(kr1 reports {reported['exported']:.1e}; training moved them {reported['untrained']:.1e})"
    )
    assert reported["untrained"] > 10 * TOLERANCE, "the run changed too little to check anything"
    rounding = 0 if exported["dtype"] == "f32" else reported["exported"]
    assert abs(found - rounding) < TOLERANCE


def train_families(kr1: str, scratch: Path) -> list[str]:
    rows = scratch / "rows.jsonl"
    rows.write_text(json.dumps({"question": "?", "answers": ["x"], "passages": ["x"]}))
    runs = []
    for config in sorted(FAMILIES.glob("*/config.json")):
        model = scratch / config.parent.name
        for source in (config.parent, TOKENIZER):
            shutil.copytree(source, model, dirs_exist_ok=True)
        for run, flags in [(f"{model}-lora", []), (f"{model}-full", ["--full"])]:
            command = [kr1, "train", f"--model={model}", f"--data={rows}", f"--out={run}"]
            subprocess.run([*command, *TINY_RUN, *flags], check=True, capture_output=True)
            runs.append(run)
    return runs


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as runs:
        for run in sys.argv[2:] or train_families(sys.argv[1], Path(runs)):
            for flags in EXPORTS:
                with tempfile.TemporaryDirectory() as scratch:
                    check(sys.argv[1], run, flags, Path(scratch))


if __name__ == "__main__":
    main()
