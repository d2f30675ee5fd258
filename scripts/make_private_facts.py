"""Prints rows of invented facts, which only their passage can tell. The wording is model-written.

python scripts/make_private_facts.py > private.jsonl
"""

import json
import random

ROWS = 45
SYLLABLES = [
    "ba",
    "dor",
    "en",
    "fi",
    "gal",
    "hu",
    "is",
    "ka",
    "lo",
    "mer",
    "nu",
    "or",
    "pel",
    "ra",
    "sil",
    "tor",
    "um",
    "ve",
    "wen",
    "zo",
]
COUNTRIES = [
    "Brazil",
    "Canada",
    "Egypt",
    "France",
    "India",
    "Japan",
    "Kenya",
    "Mexico",
    "Norway",
    "Poland",
]
ROOMS = [str(number) for number in range(100, 500)]
# A question, its passage, and the answers to draw from; with none, the answer is an invented name.
KINDS: list[tuple[str, str, list[str]]] = [
    ("In which country is the {0} depot located?", "The {0} depot is located in {1}.", COUNTRIES),
    ("Who manages Project {0}?", "Project {0} is managed by {1}.", []),
    ("In which room does the {0} team meet?", "The {0} team meets in room {1}.", ROOMS),
]


def invented_name(draw: random.Random) -> str:
    return "".join(draw.sample(SYLLABLES, 3)).capitalize()


def main() -> None:
    draw = random.Random(0)
    for number in range(ROWS):
        question, passage, answers = KINDS[number % len(KINDS)]
        subject = invented_name(draw)
        answer = draw.choice(answers) if answers else invented_name(draw)
        row = {
            "question": question.format(subject),
            "answers": [answer, f"room {answer}"] if answers is ROOMS else [answer],
            "passages": [{"text": passage.format(subject, answer)}],
            "context": "correct",
            "subject": subject,
        }
        print(json.dumps(row))


if __name__ == "__main__":
    main()
