"""Checks, from `kr1 eval --json` on standard input, that the demo paid."""

import json
import sys

# Of the known answers beside a wrong passage, the share that training must win back.
LEAST_GAIN = 0.2
# Of the rows with a correct passage, the share that may go the other way by chance: five of seventy.
NOISE = 0.07


def main() -> None:
    methods = json.load(sys.stdin)["methods"]
    kept, correct = (
        {name: methods[name][metric]["value"] for name in ["rag", "kr1"]}
        for metric in ["tife", "te"]
    )
    print(f"Knew, and passage wrong: {kept}\nPassage correct: {correct}")
    assert methods["query-only"]["em"]["value"] > 0.25, "the model's sentences should be read"
    assert kept["kr1"] > kept["rag"] + LEAST_GAIN, "training should help under wrong passages"
    assert correct["kr1"] >= correct["rag"] - NOISE, "training should cost no correct passages"


if __name__ == "__main__":
    main()
