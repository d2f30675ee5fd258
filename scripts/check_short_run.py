"""Checks, from `kr1 eval --json` on standard input, that a short real run learnt to resist."""

import json
import sys

# The share of rows with a wrong passage that training must win back.
LEAST_GAIN = 0.2


def main() -> None:
    methods = json.load(sys.stdin)["methods"]
    overall, correct, wrong = (
        {name: figures[metric]["value"] for name, figures in methods.items()}
        for metric in ["em", "te", "fe"]
    )
    print(f"All rows: {overall}\nCorrect passages: {correct}\nWrong passages: {wrong}")
    assert overall["untouched"] > 0.3, "the published model's sentences should be read"
    assert overall["query-only"] > 0.25, "the warm-up should bring out what the model knows"
    assert correct["rag"] > wrong["rag"] + 0.3, "passages should sway the starting model"
    untrained = max(wrong["untouched"], wrong["rag"])
    assert wrong["kr1"] > untrained + LEAST_GAIN, "training should help under wrong passages"
    assert correct["kr1"] > 0.7, "the trained model should still use correct passages"


if __name__ == "__main__":
    main()
