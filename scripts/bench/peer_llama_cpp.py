"""The `sample` and `prefill` workloads in llama.cpp's llama-batched-bench (from PATH).

python scripts/bench/peer_llama_cpp.py STEPS sample|sample-one|prefill BF16|Q8_0 [MODEL]

The program decodes given tokens and samples none, so the model file needs no tokenizer.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
from common import MODEL, report
from transformers import AutoModelForCausalLM

# Prompt tokens, tokens to decode, and replies. A reply's first token comes from the prompt's pass.
WORKLOADS = {"sample": (252, 31, 16), "sample-one": (252, 31, 1), "prefill": (1000, 0, 1)}


def write_gguf(path: Path, model_name: str, kind: gguf.GGMLQuantizationType) -> None:
    model = AutoModelForCausalLM.from_pretrained(model_name)
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        renamed = str(names.get_name(name, try_suffixes=[".weight"]))
        if weight.ndim == 1:
            writer.add_tensor(renamed, weight.detach().float().numpy())
        else:
            raw = gguf.quantize(weight.detach().float().numpy(), kind)
            writer.add_tensor(renamed, raw, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(steps: int, name: str, kind: str, model: str = MODEL) -> None:
    prompt, decoded, replies = map(str, WORKLOADS[name])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gguf")
        write_gguf(path, model, gguf.GGMLQuantizationType[kind])
        batches = ",".join([replies] * steps)
        workload = ["-npp", prompt, "-ntg", decoded, "-npl", batches, "-pps", "-kvu"]
        machine = ["-t", str(len(os.sched_getaffinity(0))), "-c", "1024"]
        command = ["llama-batched-bench", "-m", str(path), "--output-format", "jsonl"]
        output = subprocess.check_output(command + workload + machine, text=True)
    report([json.loads(line)["t"] for line in output.splitlines() if line.startswith("{")])


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
