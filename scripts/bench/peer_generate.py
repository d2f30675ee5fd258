"""What `kr1 eval` does to FILE, with Transformers' batched `generate`. Loading is not timed."""

import sys
import time
from pathlib import Path

from common import load, prompts_of, read_rows, report

BATCH = 64
ANSWER_TOKENS = 16


def main(path: Path) -> None:
    model, tokenizer = load()
    started = time.perf_counter()
    # Sorted, so that a batch has next to no padding.
    prompts = sorted((p for row in read_rows(path) for p in prompts_of(tokenizer, row)), key=len)
    for first in range(0, len(prompts), BATCH):
        batch = tokenizer.pad({"input_ids": prompts[first : first + BATCH]}, return_tensors="pt")
        output = model.generate(**batch, max_new_tokens=ANSWER_TOKENS, do_sample=False)
        tokenizer.batch_decode(output[:, batch["input_ids"].shape[1] :])
    report([time.perf_counter() - started])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
