"""Times `kr1 data` on invented HotpotQA-style arrays of growing size, with its peak memory.

Example: python3 scripts/bench/big_file.py target/release/kr1 --megabytes 50 500
"""

import argparse
import json
import os
import random
import string
import subprocess
import sys
import tempfile
from pathlib import Path

FLAGS = {
    "convert": [],
    "conflict": ["--wrong", "0.4", "--mixed", "0.1", "--irrelevant", "0.1"],
    "split": ["--train", os.devnull, "--test", "test.jsonl"],
}


def write_array(path: Path, megabytes: float) -> int:
    """Writes one line of rows of about 6 kB, as HotpotQA has. Returns their number."""
    draw = random.Random(0)
    words = [
        "".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(5000)
    ]
    sentences = [" ".join(draw.choices(words, k=22)).capitalize() + "." for _ in range(5000)]
    rows = 0
    written = 0
    with path.open("w", encoding="ascii") as file:
        while written < megabytes * 1e6:
            town, founder = f"Town{rows}", f"Ada Quill{rows}x"
            context: list[object] = [[town, [f"{town} was founded by {founder}."]]]
            context += [[draw.choice(words), draw.choices(sentences, k=5)] for _ in range(8)]
            row = {
                "_id": str(rows),
                "question": f"Who founded {town}?",
                "answer": founder,
                "supporting_facts": [[town, 0]],
                "context": context,
            }
            written += file.write(("," if rows else "[") + json.dumps(row))
            rows += 1
        file.write("]")
    return rows


def measure(kr1: Path, command: str, file: Path, rows: int) -> tuple[float, float]:
    """The CPU seconds and peak MiB of one command, which must account for every row."""
    with subprocess.Popen(
        [str(kr1), "data", command, file.name, *FLAGS[command]],
        cwd=file.parent,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        assert child.stderr is not None
        notes = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0 or f"\n{rows} rows (" not in notes:
        sys.exit(f"kr1 data {command} did not give {rows} rows:\n{notes}")
    units_per_mib = 1 << 20 if sys.platform == "darwin" else 1 << 10
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / units_per_mib


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kr1", type=Path, help="the binary")
    parser.add_argument("--megabytes", type=float, nargs="+", default=[50, 500])
    parser.add_argument("--commands", nargs="+", choices=list(FLAGS), default=["convert"])
    args = parser.parse_args()
    print("| command | MB | rows | CPU seconds | peak MiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "hotpot.json"
        for megabytes in args.megabytes:
            rows = write_array(file, megabytes)
            for command in args.commands:
                seconds, peak = measure(args.kr1.resolve(), command, file, rows)
                print(f"| {command} | {megabytes:g} | {rows} | {seconds:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
