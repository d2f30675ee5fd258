"""Holds the timings of scripts/gpu_check.sh against their goals, and says where the time went.

python gpu_goals.py KR1_3B KR1_3B_AGAIN PYTORCH_3B KR1_7B, each a file that ends in a line of JSON.
"""

import json
import sys
from pathlib import Path
from typing import Any

MAX_SECONDS = 4
MIN_SPEEDUP = 5
MAX_MIB = 80e9 / 2**20


def last_line(path: str) -> Any:
    lines = Path(path).read_text().splitlines()
    if not lines:
        sys.exit(f"{path} is empty, since its run failed")
    return json.loads(lines[-1])


def main() -> int:
    ours, again, theirs, large = map(last_line, sys.argv[1:])
    for kernel in ours["profile"]:
        print(f"{kernel['kernel']:<32}{kernel['seconds']:8.3f} s")
    print(f"{ours['tokens_per_second']:.0f} tokens a second")
    print(f"{ours['graphs']:.0f} graphs a step, made in {ours['graph_seconds']:.3f} s")
    print(f"matrix products at {ours['matmul_share_of_peak']:.0%} of the peak")
    seconds, mib = ours["step_seconds"], large["peak_device_mib"]
    speedup = theirs["step_seconds"] / seconds
    goals = {
        f"a 3B step in {seconds:.1f} s, at most {MAX_SECONDS}": seconds <= MAX_SECONDS,
        f"{speedup:.1f} times as fast as PyTorch, at least {MIN_SPEEDUP}": speedup >= MIN_SPEEDUP,
        f"a 7B step in {mib:.0f} MiB, at most {MAX_MIB:.0f}": mib <= MAX_MIB,
        "the same weights from two runs": ours["weights_checksum"] == again["weights_checksum"],
    }
    for goal, is_met in goals.items():
        print(f"{'met' if is_met else 'MISSED':<8}{goal}")
    return 0 if all(goals.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
