"""Recall of the gold titles for each of kr1's retrievers, beside the bm25s package.

    python scripts/bench/recall.py QUESTIONS.json CORPUS.json --retrievers bm25,dense,hybrid

QUESTIONS is an array of {question, ground_truth: [titles]}, and CORPUS one of {title, text}.
Recall is the share of a question's gold titles among its top passages, averaged over questions.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import bm25s  # type: ignore[import-not-found, import-untyped, unused-ignore]


def run(*command: object) -> tuple[str, float]:
    """The command's output, and the seconds that it took."""
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout, time.perf_counter() - start


def bm25s_titles(questions: list[str], corpus: list[dict[str, str]], top: int) -> list[list[str]]:
    """With the package's defaults: English stop words and no stemming."""
    texts = [f"{passage['title']}\n{passage['text']}" for passage in corpus]
    index = bm25s.BM25()
    index.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)
    queries = bm25s.tokenize(questions, show_progress=False)
    found, _ = index.retrieve(queries, k=top, show_progress=False)
    return [[corpus[number]["title"] for number in numbers] for numbers in found]


def report(name: str, cases: list[dict[str, Any]], found: list[list[str]], remark: str) -> None:
    golds = [set(case["ground_truth"]) for case in cases]
    shares = [len(gold & set(got)) / len(gold) for gold, got in zip(golds, found, strict=True)]
    print(f"{name:<12}{statistics.mean(shares):>7.1%}  {remark}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--kr1", default="target/release/kr1")
    parser.add_argument("--retrievers", default="bm25,dense,hybrid")
    parser.add_argument("--top", type=int, default=5)
    parser.add_argument("--index", type=Path, help="keep the index here, and reuse it if it exists")
    args = parser.parse_args()
    cases = json.loads(args.questions.read_text(encoding="utf-8"))
    corpus = json.loads(args.corpus.read_text(encoding="utf-8"))
    questions = [case["question"] for case in cases]
    retrievers = args.retrievers.split(",")

    print(f"Recall at {args.top}: {len(cases)} questions over {len(corpus)} passages")
    report("bm25s", cases, bm25s_titles(questions, corpus, args.top), bm25s.__version__)
    with tempfile.TemporaryDirectory() as scratch:
        index, rows = args.index or Path(scratch, "index"), Path(scratch, "rows.json")
        if not (index / "index.json").exists():
            kind = "bm25" if retrievers == ["bm25"] else "hybrid"
            _, seconds = run(args.kr1, "index", args.corpus, "--out", index, "--retriever", kind)
            print(f"kr1 built a {kind} index in {seconds:.1f} s")
        # Rows need an answer, which retrieval does not look at.
        rows.write_text(json.dumps([{"question": it, "answer": "unknown"} for it in questions]))
        for retriever in retrievers:
            flags = ["--index", index, "--top", args.top, "--retriever", retriever]
            output, seconds = run(args.kr1, "data", "convert", rows, *flags)
            filled = [json.loads(line) for line in output.rstrip("\n").split("\n")]
            found = [[it["title"] for it in row.get("passages", [])] for row in filled]
            report(f"kr1 {retriever}", cases, found, f"{seconds:.2f} s, loading included")


if __name__ == "__main__":
    main()
