"""Times kr1 and its peers one after the other, and prints the ratios. Keep the machine idle.

python scripts/bench/against_peers.py --facts DIR [WORKLOAD...]

The workloads are long, facts, eval, sample, sample-one, sample-int8, sample-one-int8 and
prefill-int8.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def measure(*command: object) -> dict[str, Any]:
    """The last line of the command's output; a command that does not time itself is timed whole."""
    started = time.perf_counter()
    output = subprocess.check_output([str(word) for word in command], text=True)
    return {"step_seconds": time.perf_counter() - started, **json.loads(output.splitlines()[-1])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="all by default")
    parser.add_argument("--kr1", default="target/release/kr1")
    parser.add_argument("--facts", type=Path, default=Path(), help="holds train.jsonl, test.jsonl")
    parser.add_argument("--trl-steps", type=int, default=2)
    arguments = parser.parse_args()
    train, test = arguments.facts / "train.jsonl", arguments.facts / "test.jsonl"
    contests: dict[str, tuple[list[object], list[object]]] = {
        "long": (["bench", "long", "--steps", 5], ["peer_trl.py", arguments.trl_steps]),
        "facts": (
            ["bench", "facts", "--data", train, "--steps", 9, "--precision", "exact"],
            ["peer_prefix_tree.py", train, 9],
        ),
        "prefill-int8": (
            ["bench", "prefill", "--steps", 3, "--precision", "int8", "--model", LARGE_MODEL],
            ["peer_llama_cpp.py", 3, "prefill", "Q8_0", LARGE_MODEL],
        ),
        "eval": (["eval", "--model", MODEL, "--data", test], ["peer_generate.py", test]),
    }
    for name in ["sample", "sample-one"]:
        for suffix, precision, kind in [("", "exact", "BF16"), ("-int8", "int8", "Q8_0")]:
            contests[name + suffix] = (
                ["bench", name, "--steps", 7, "--precision", precision],
                ["peer_llama_cpp.py", 7, name, kind],
            )
    for workload in arguments.workloads or contests:
        command, (script, *options) = contests[workload]
        ours = measure(arguments.kr1, *command, "--json")
        theirs = measure(sys.executable, HERE / str(script), *options)
        seconds = ours["step_seconds"], theirs["step_seconds"]
        line = f"{workload}: kr1 {seconds[0]:.2f} s, {script} {seconds[1]:.2f} s"
        line += f", {seconds[1] / seconds[0]:.2f} times as fast"
        if workload == "long":
            line += f"; {ours['peak_rss_mib']:.0f} MiB against {theirs['peak_rss_mib']:.0f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
