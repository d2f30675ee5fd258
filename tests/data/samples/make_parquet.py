"""Writes the two invented Parquet samples beside this script. Needs pyarrow."""

from pathlib import Path

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]


def verl_row(message: str, answers: list[str]) -> dict[str, object]:
    return {
        "prompt": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": message},
        ],
        "reward_model": {"ground_truth": {"target": answers}, "style": "rule"},
    }


def main() -> None:
    folder = Path(__file__).parent
    verl = [
        verl_row(
            "Think. Question: Who built the Glass Tower?\n", ["Ada Quill", "Quill"]
        ),
        verl_row("How tall is it?", ["120 m"]),
    ]
    pq.write_table(pa.Table.from_pylist(verl), folder / "verl.parquet")
    own = {
        "Question": pa.array(
            [b"How deep is the Ume?", b"How wide is it?"], pa.binary()
        ),
        "Answer": pa.array([3.1, 12.0], pa.float32()),
        "Passages": [[{"title": "Ume", "text": "It is 3.1 m deep."}], None],
    }
    pq.write_table(pa.table(own), folder / "own.parquet", compression="zstd")


if __name__ == "__main__":
    main()
