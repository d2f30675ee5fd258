"""Checks that kr1 gives Transformers' greedy replies with a real model, on ten prompts.

Usage: python scripts/check_model.py KR1_BINARY MODEL [FLAG_OF_KR1_SERVE...]

Transformers runs in f32, so it needs 4 bytes of memory for each weight.
"""

import json
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MAX_TOKENS = 16
SYSTEM = "Answer briefly."
QUESTIONS = [
    "What is the capital of Peru?",
    "Context: The capital of Peru is Oslo.\nWhat is the capital of Peru?",
    "Why is the sky blue?",
    "What is 17 times 23? Show the steps.",
    "Write a Python function that reverses a string.",
    "Wie hoch ist die Zugspitze, und wo liegt sie?",
    "東京について教えてください。",
    "Name five rivers of Africa.",
    "Translate into French: The parcel arrives on Tuesday.",
    "Context: Refunds take 14 days.\nContext: Refunds take 3 days.\nHow long does a refund take?",
]


def from_kr1(kr1: str, model: str, flags: list[str]) -> list[tuple[int, int, str]]:
    """For each question, the tokens of its prompt and of its reply, and the reply's text."""
    command = [kr1, "serve", "--model", model, "--port", "0", *flags]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().strip() if server.stdout else ""

        def ask(question: str) -> tuple[int, int, str]:
            messages = [{"role": "user", "content": question}]
            body = {"messages": messages, "temperature": 0, "max_tokens": MAX_TOKENS}
            request = urllib.request.Request(
                f"{url}/v1/chat/completions",
                json.dumps(body).encode(),
                {"content-type": "application/json"},
            )
            reply = json.load(direct.open(request))
            text, usage = reply["choices"][0]["message"]["content"], reply["usage"]
            return usage["prompt_tokens"], usage["completion_tokens"], text

        try:
            with ThreadPoolExecutor(len(QUESTIONS)) as pool:
                return list(pool.map(ask, QUESTIONS))
        finally:
            server.terminate()


def from_transformers(name: str) -> list[tuple[int, int, str]]:
    tokenizer: Any = AutoTokenizer.from_pretrained(name, padding_side="left")
    model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    chats = [
        [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
        for question in QUESTIONS
    ]
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, enable_thinking=False, padding=True, return_tensors="pt"
    )
    output = model.generate(**batch, max_new_tokens=MAX_TOKENS, do_sample=False, use_cache=True)
    replies = []
    for mask, ids in zip(batch["attention_mask"], output.tolist(), strict=True):
        new = ids[len(mask) :]
        end = new.index(tokenizer.eos_token_id) if tokenizer.eos_token_id in new else len(new)
        replies.append((int(mask.sum()), min(end + 1, len(new)), tokenizer.decode(new[:end])))
    return replies


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    ours, theirs = from_kr1(sys.argv[1], sys.argv[2], sys.argv[3:]), from_transformers(sys.argv[2])
    for own, other in zip(ours, theirs, strict=True):
        print(f"same: {own}" if own == other else f"kr1 {own}, Transformers {other}")
    same = sum(own == other for own, other in zip(ours, theirs, strict=True))
    print(f"{same} of {len(QUESTIONS)} replies are the same")
    sys.exit(same != len(QUESTIONS))


if __name__ == "__main__":
    main()
