"""The `gpu` workload in PyTorch, with Transformers and PEFT in bf16: python peer_gpu.py STEPS

Answers come from one batched `generate` a prompt length. Training runs micro-batches,
with logits only where an answer token is predicted. `--tiny` shrinks it to try it on a CPU.
"""

import sys
import time
from typing import Any

import torch
from common import LORA, report
from peft import get_peft_model
from transformers import AutoModelForCausalLM, Qwen2Config

IS_TINY = "--tiny" in sys.argv
DEVICE = "cpu" if IS_TINY else "cuda"
QUESTIONS, PROMPT_TOKENS, ANSWER_TOKENS = (2, 40, 4) if IS_TINY else (8, 1024, 256)
BARE_TOKENS = 32
GROUP = 8
# Chosen to fit 80 GB without recomputing layers.
MICRO_BATCH = 4
TEMPERATURE = 0.9
KL_WEIGHT = 0.04


def random_model() -> Any:
    vocabulary, hidden, inner, layers = (256, 64, 96, 2) if IS_TINY else (151936, 2048, 11008, 36)
    shape: dict[str, Any] = {
        "vocab_size": vocabulary,
        "hidden_size": hidden,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": 16,
        "num_key_value_heads": 2,
        "tie_word_embeddings": True,
    }
    factory: Any = AutoModelForCausalLM
    with torch.device(DEVICE):
        base = factory.from_config(Qwen2Config(**shape), dtype=torch.bfloat16)
    model = get_peft_model(base, LORA)
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.uniform_(weight, -1e-3, 1e-3)
    return model.eval()


def sample(model: Any, prompts: torch.Tensor) -> torch.Tensor:
    """The model has no end token, so every answer has its full length."""
    sequences: torch.Tensor = model.generate(
        input_ids=prompts,
        attention_mask=torch.ones_like(prompts),
        max_new_tokens=ANSWER_TOKENS,
        do_sample=True,
        temperature=TEMPERATURE,
        top_k=0,
    )
    assert sequences.shape[1] == prompts.shape[1] + ANSWER_TOKENS
    return sequences


def log_probs(model: Any, sequences: torch.Tensor) -> torch.Tensor:
    with torch.autocast(DEVICE, torch.bfloat16):
        output = model(input_ids=sequences[:, :-1], logits_to_keep=ANSWER_TOKENS, use_cache=False)
    logits: torch.Tensor = output.logits.float() / TEMPERATURE
    chosen = logits.gather(-1, sequences[:, -ANSWER_TOKENS:, None])[..., 0]
    return chosen - logits.logsumexp(-1)


def standardize(rewards: torch.Tensor) -> torch.Tensor:
    return (rewards - rewards.mean(-1, keepdim=True)) / (rewards.std(-1, keepdim=True) + 1e-4)


def step(model: Any, optimizer: Any) -> None:
    bare, with_passages = (
        torch.randint(256, (QUESTIONS, length), device=DEVICE).repeat_interleave(GROUP, 0)
        for length in (BARE_TOKENS, PROMPT_TOKENS)
    )
    with torch.autocast(DEVICE, torch.bfloat16):
        parametric, contextual = sample(model, bare), sample(model, with_passages)
    rewards = torch.rand(QUESTIONS, 2 * GROUP, device=DEVICE)
    in_both = standardize(rewards)[:, :GROUP]
    transferred = torch.cat([with_passages, parametric[:, -ANSWER_TOKENS:]], 1)
    terms = [
        (parametric, standardize(rewards[:, :GROUP])),
        (contextual, standardize(rewards[:, GROUP:])),
        (transferred, torch.where(in_both > 0, 2.0, 0.05) * in_both),
    ]
    for sequences, advantages in terms:
        for first in range(0, len(sequences), MICRO_BATCH):
            batch = sequences[first : first + MICRO_BATCH]
            advantage = advantages.reshape(-1, 1)[first : first + MICRO_BATCH]
            own = log_probs(model, batch)
            if sequences is transferred:
                loss = -own.exp() * advantage
            else:
                with torch.no_grad(), model.disable_adapter():
                    reference = log_probs(model, batch)
                kl = (reference - own).expm1() - (reference - own)
                loss = KL_WEIGHT * kl - (own - own.detach()).exp() * advantage
            total: Any = loss.mean(-1).sum() / rewards.numel()
            total.backward()
    norm = torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
    optimizer.step()
    optimizer.zero_grad()
    assert norm.item() > 0


def main(steps: int) -> None:
    torch.manual_seed(0)
    model = random_model()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=3e-4, weight_decay=0.0, fused=True)
    seconds = []
    for _ in range(steps + 1):
        started = time.perf_counter()
        step(model, optimizer)
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - started)
    report(seconds[1:])


if __name__ == "__main__":
    main(int(sys.argv[1]))
