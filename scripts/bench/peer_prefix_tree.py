"""The `facts` workload in PyTorch, sharing prefixes as kr1 does: python peer_prefix_tree.py FILE STEPS

Sampling and training each run one tree of tokens under an attention mask. Logits exist only where
an answer token is predicted, and answers without an advantage are left out of training.
"""

import re
import string
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from common import LORA, load, prompts_of, read_rows, report
from peft import get_peft_model
from transformers import DynamicCache

QUESTIONS = 8
GROUP = 8
ANSWER_TOKENS = 6
ROOT = -1

# A prompt, an answer, and the loss as a function of the answer's log-probabilities.
Lesson = tuple[list[int], list[int], Callable[[torch.Tensor], torch.Tensor]]


class Tree:
    def __init__(self) -> None:
        self.rows: dict[tuple[int, int], int] = {}
        self.tokens: list[int] = []
        self.lineages: list[list[int]] = []

    def child(self, parent: int, token: int) -> int:
        if (parent, token) not in self.rows:
            row = self.rows[parent, token] = len(self.tokens)
            self.tokens.append(token)
            self.lineages.append([*(self.lineages[parent] if parent != ROOT else []), row])
        return self.rows[parent, token]

    def path(self, tokens: list[int]) -> list[int]:
        row = ROOT
        for token in tokens:
            row = self.child(row, token)
        return self.lineages[row]

    def logits(self, model: Any, first: int, wanted: list[int], cache: Any) -> torch.Tensor:
        """Runs the rows from `first` on, and returns the logits of the wanted ones."""
        lineages = self.lineages[first:]
        mask = torch.zeros(len(lineages), len(self.tokens), dtype=torch.bool)
        for row, lineage in enumerate(lineages):
            mask[row, lineage] = True
        rows, order = (torch.tensor(wanted) - first).unique(return_inverse=True)
        output = model(
            input_ids=torch.tensor([self.tokens[first:]]),
            position_ids=torch.tensor([[len(lineage) - 1 for lineage in lineages]]),
            attention_mask=mask[None, None],
            past_key_values=cache,
            use_cache=cache is not None,
            logits_to_keep=rows,
        )
        logits: torch.Tensor = output.logits[0][order]
        return logits


def sample(model: Any, prompts: list[list[int]], end: int) -> list[list[int]]:
    tree, cache, first = Tree(), DynamicCache(), 0
    live = {index: tree.path(prompt)[-1] for index, prompt in enumerate(prompts)}
    answers: list[list[int]] = [[] for _ in prompts]
    while live:
        with torch.inference_mode():
            totals = tree.logits(model, first, list(live.values()), cache).softmax(-1).cumsum(-1)
            tokens = torch.searchsorted(totals, torch.rand(len(totals), 1) * totals[:, -1:])
        first = len(tree.tokens)
        for (index, row), token in zip(list(live.items()), tokens[:, 0].tolist(), strict=True):
            answers[index].append(token)
            if token == end or len(answers[index]) == ANSWER_TOKENS:
                del live[index]
            else:
                live[index] = tree.child(row, token)
    return answers


def learn(model: Any, optimizer: Any, lessons: list[Lesson], answers: int) -> None:
    tree = Tree()
    rows = [tree.path(prompt + answer[:-1])[len(prompt) - 1 :] for prompt, answer, _ in lessons]
    wanted, order = torch.tensor([row for own in rows for row in own]).unique(return_inverse=True)
    log_probs = tree.logits(model, 0, wanted.tolist(), None).log_softmax(-1)
    log_probs = log_probs[order, [token for _, answer, _ in lessons for token in answer]]
    parts = zip(lessons, log_probs.split([len(own) for own in rows]), strict=True)
    total: Any = torch.stack([loss(own).mean() for (_, _, loss), own in parts]).sum() / answers
    total.backward()
    torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
    optimizer.step()
    optimizer.zero_grad()


def normalize(text: str) -> list[str]:
    plain = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", plain).split()


def standardize(rewards: torch.Tensor) -> torch.Tensor:
    return (rewards - rewards.mean()) / (rewards.std() + 1e-4)


def on_policy(advantage: float) -> Callable[[torch.Tensor], torch.Tensor]:
    return lambda log_probs: -(log_probs - log_probs.detach()).exp() * advantage


def transfer(advantage: float) -> Callable[[torch.Tensor], torch.Tensor]:
    return lambda log_probs: -log_probs.exp() * advantage * (2.0 if advantage > 0 else 0.05)


def step(model: Any, tokenizer: Any, optimizer: Any, rows: list[dict[str, Any]]) -> None:
    prompts = [p for row in rows for p in prompts_of(tokenizer, row) for _ in range(GROUP)]
    answers = sample(model, prompts, tokenizer.eos_token_id)
    lessons: list[Lesson] = []
    for index, row in enumerate(rows):
        first = 2 * GROUP * index
        texts = tokenizer.batch_decode(answers[first : first + 2 * GROUP], skip_special_tokens=True)
        rewards = torch.tensor([float(normalize(t) == normalize(row["answers"][0])) for t in texts])
        own = torch.cat([standardize(group) for group in rewards.split(GROUP)])
        for at, advantage in enumerate(own.tolist(), first):
            if advantage:
                lessons.append((prompts[at], answers[at], on_policy(advantage)))
        for at, advantage in enumerate(standardize(rewards)[:GROUP].tolist(), first):
            if advantage:
                lessons.append((prompts[at + GROUP], answers[at], transfer(advantage)))
    if lessons:
        learn(model, optimizer, lessons, len(answers))


def main(path: Path, steps: int) -> None:
    torch.manual_seed(0)
    base, tokenizer = load()
    model = get_peft_model(base, LORA)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    rows = read_rows(path)

    optimizer = torch.optim.AdamW(weights, lr=5e-4, weight_decay=0.0, fused=True)
    correct = [row for row in rows if row["context"] == "correct"]
    for first in range(0, 48, 4):
        lessons: list[Lesson] = [
            (prompt, [*tokenizer.encode(row["answers"][0]), tokenizer.eos_token_id], torch.neg)
            for row in correct[first : first + 4]
            for prompt in prompts_of(tokenizer, row)
        ]
        learn(model, optimizer, lessons, len(lessons))

    optimizer = torch.optim.AdamW(weights, lr=3e-4, weight_decay=0.0, fused=True)
    seconds = []
    for first in range(0, (steps + 1) * QUESTIONS, QUESTIONS):
        started = time.perf_counter()
        step(model, tokenizer, optimizer, rows[::-1][first : first + QUESTIONS])
        seconds.append(time.perf_counter() - started)
    report(seconds[1:])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
