"""Writes tiny tokenizers, and what Transformers makes of some chats with them and with SmolLM2.

Run from the repository root: python scripts/make_chat_fixtures.py
"""

import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

FIXTURES = Path("tests/fixtures")
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS = [
    ("Answer briefly.", "What is the capital of France?"),
    ("Answer briefly.", "Context: The capital of Peru is Oslo.\nWhat is the capital of Peru?"),
    ("", "  Is {{ 1 + 1 }} <b>two</b> in Zürich & 東京?\n"),
]
CHATML = """{% for message in messages %}
<|im_start|>{{ message.role }}
{{ message['content'] }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
"""
# Like Llama 3's, it writes the start token that its tokenizer would also add.
HEADERS = """{{- bos_token }}
{%- if messages[0].role.startswith('sys') %}{{ {'note': '<a & é>', 'b': [1, 2]} | tojson }}{% endif %}
{%- for message in messages %}
    {{- '<|start_header_id|>' + message.role + '<|end_header_id|>\\n\\n' }}
    {{- message.content | trim + eos_token }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}{% endif %}
"""


def byte_tokenizer(template: str, specials: list[str], *, has_start: bool) -> Any:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: index for index, token in enumerate([*alphabet, "es"])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("e", "s")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(specials)
    start = specials[0] if has_start else None
    if start:
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{start} $A", special_tokens=[(start, tokenizer.token_to_id(start))]
        )
    wrap: Any = PreTrainedTokenizerFast
    return wrap(
        tokenizer_object=tokenizer, chat_template=template, bos_token=start, eos_token=specials[-1]
    )


def encode_chats(tokenizer: Any) -> list[dict[str, Any]]:
    cases = []
    for system, user in CHATS:
        turns = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        encoded = tokenizer.apply_chat_template(
            turns if system else turns[1:], add_generation_prompt=True, return_dict=True
        )
        cases.append({"system": system, "user": user, "ids": encoded["input_ids"]})
    return cases


def write_cases(path: Path, cases: list[dict[str, Any]]) -> None:
    path.write_text("".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases))


def main() -> None:
    headers = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
    chatml = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    for name, tokenizer in [
        ("chatml", byte_tokenizer(CHATML, chatml, has_start=False)),
        ("headers", byte_tokenizer(HEADERS, headers, has_start=True)),
    ]:
        tokenizer.save_pretrained(FIXTURES / name)
        write_cases(FIXTURES / name / "chats.jsonl", encode_chats(tokenizer))

    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    model: Any = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    cases = encode_chats(tokenizer)
    for case in cases:
        output = model.generate(torch.tensor([case["ids"]]), max_new_tokens=32, do_sample=False)
        case["greedy"] = tokenizer.decode(output[0, len(case["ids"]) :], skip_special_tokens=True)
    write_cases(FIXTURES / "smollm2.jsonl", cases)


if __name__ == "__main__":
    main()
