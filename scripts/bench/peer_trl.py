"""The `long` workload in TRL's GRPOTrainer. Times each of STEPS steps."""

import random
import sys
import tempfile
import time
from typing import Any

import torch
from common import LORA, load, report
from datasets import Dataset
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

PROMPT_TOKENS = 252
ANSWER_TOKENS = 32
ANSWERS = 16
MICRO_BATCH = 4
ONE_TOKEN_WORDS = [" the", " city", " river", " of", " is", " in", " old", " north", " and"]


class Stopwatch(TrainerCallback):
    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.started = 0.0

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.started = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds.append(time.perf_counter() - self.started)


def random_reward(completion_ids: list[list[int]], **_: Any) -> list[float]:
    assert [len(ids) for ids in completion_ids] == [ANSWER_TOKENS] * ANSWERS
    return [random.random() for _ in completion_ids]


def main(steps: int) -> None:
    model, tokenizer = load()
    prompts = ["".join(random.choices(ONE_TOKEN_WORDS, k=PROMPT_TOKENS)) for _ in range(steps)]
    assert all(len(ids) == PROMPT_TOKENS for ids in tokenizer(prompts)["input_ids"])
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        settings = GRPOConfig(
            output_dir=folder,
            max_steps=steps,
            num_generations=ANSWERS,
            per_device_train_batch_size=MICRO_BATCH,
            gradient_accumulation_steps=ANSWERS // MICRO_BATCH,
            max_completion_length=ANSWER_TOKENS,
            generation_kwargs={"min_new_tokens": ANSWER_TOKENS},
            temperature=0.9,
            beta=0.04,
            learning_rate=3e-4,
            gradient_checkpointing=False,
            bf16=False,
            use_cpu=True,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer: Any = GRPOTrainer(
            model=model,
            reward_funcs=random_reward,
            args=settings,
            train_dataset=Dataset.from_dict({"prompt": prompts}),
            processing_class=tokenizer,
            peft_config=LORA,
            callbacks=[stopwatch],
        )
        for name, weight in trainer.model.named_parameters():
            if "lora_B" in name:
                torch.nn.init.uniform_(weight, -1e-3, 1e-3)
        trainer.train()
    report(stopwatch.seconds)


if __name__ == "__main__":
    main(int(sys.argv[1]))
