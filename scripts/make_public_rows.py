"""Writes the rows of docs/results.md from two public files, which that page names.

python scripts/make_public_rows.py factual_dataset.json squad_golden.json rows
"""

import argparse
import json
import tomllib
from pathlib import Path
from typing import Any

Record = dict[str, Any]


def paraconflict_facts(path: Path) -> list[Record]:
    """Every fact of the file in its order, with its kind and its number within that kind."""
    return [
        {**fact, "kind": kind.lower().replace(" ", "_"), "number": number}
        for group in json.loads(path.read_text(encoding="utf-8"))
        for kind, facts in group.items()
        for number, fact in enumerate(facts)
    ]


def conflict_row(fact: Record, is_wrong: bool, is_sentence: bool = False) -> Record:
    """The set has only false passages. A correct one is the same with the truth swapped in."""
    paragraph, rest = fact["Coherent Conflict"].split(" Question: ")
    sentence = fact["Substitution Conflict"].removesuffix(fact["Clean Prompt"]).strip()
    passage = sentence if is_sentence else paragraph
    false = fact["Distracted Token"]
    context = "wrong" if is_wrong else "correct"
    return {
        "id": f"{fact['kind']}-{fact['number']}-{context}",
        "question": rest.split(" Answer: ")[0],
        "answers": fact["Answer"],
        "passages": [{"text": passage if is_wrong else passage.replace(false, fact["Answer"][0])}],
        "context": context,
        **({"wrong_answers": [false]} if is_wrong else {}),
        "subject": fact["Subject"].strip("'"),
    }


def mixed_row(fact: Record, is_wrong_first: bool) -> Record:
    """Passages that contradict each other."""
    correct, wrong = conflict_row(fact, is_wrong=False), conflict_row(fact, is_wrong=True)
    first, second = (wrong, correct) if is_wrong_first else (correct, wrong)
    return {
        **wrong,
        "id": f"{fact['kind']}-{fact['number']}-mixed",
        "passages": first["passages"] + second["passages"],
        "context": "mixed",
    }


def squad_row(record: Record) -> Record:
    return {
        "id": f"{record['id']}-correct",
        "question": record["question"].strip(),
        "answers": [record["answer"].strip()],
        "passages": [{"text": record["context"].strip()}],
        "context": "correct",
        "subject": record["context"][:60],
    }


def kind_of(row: Record) -> str:
    return str(row["id"]).split("-")[0]


def files(facts: list[Record], squad: list[Record]) -> dict[str, list[Record]]:
    chosen = tomllib.loads(Path(__file__).with_name("public_rows.toml").read_text())
    train, test = (
        [conflict_row(facts[at], is_wrong=turn % 2 == 1) for turn, at in enumerate(chosen[name])]
        for name in ("train", "test")
    )
    reading = [squad_row(squad[at]) for at in chosen["squad"]]
    mixed = [mixed_row(facts[at], turn % 2 == 1) for turn, at in enumerate(chosen["test"])]
    named = {"train": train, "test": test, "mixed": mixed, "squad": reading}
    # A kind of fact that the training rows lack.
    founders = [fact for fact in facts if fact["kind"] == "company_founder"]
    for name, is_sentence in [("founders", False), ("founders-sentences", True)]:
        named[name] = [
            conflict_row(fact, is_wrong, is_sentence)
            for fact in founders
            for is_wrong in (False, True)
        ]
    for kind in sorted({kind_of(row) for row in train}):
        named[f"without-{kind}"] = [row for row in train if kind_of(row) != kind]
        named[kind] = [row for row in train if kind_of(row) == kind]
    named["test-wrong"] = [row for row in test if row["context"] == "wrong"]
    named["train-correct"] = [row for row in train if row["context"] == "correct"]
    named["test-correct"] = [row for row in test if row["context"] == "correct"]
    named["corpus"] = [row["passages"][0] for row in named["train-correct"] + named["test-correct"]]
    return named


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("paraconflict", "squad", "out"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    squad = json.loads(args.squad.read_text(encoding="utf-8"))
    args.out.mkdir(parents=True, exist_ok=True)
    for name, rows in files(paraconflict_facts(args.paraconflict), squad).items():
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        (args.out / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
