"""Check a run or comparison folder with the programs that people open it in.

report.html is opened in the Chromium on PATH, and each `tensorboard/` folder is read
with TensorBoard's own reader. Needs the playwright and tensorboard packages.

    python scripts/check_report.py runs/facts
"""

import argparse
import json
import math
import re
import shutil
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from tensorboard.backend.event_processing import (  # type: ignore[import-untyped]
    event_accumulator,
)

# The label that the passages of every row in these subsets must carry.
PASSAGE_LABELS = {
    "tife": "Wrong passage",
    "fife": "Wrong passage",
    "fite": "Right passage",
    "both": "Right passage",
}


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise SystemExit(f"check_report: {fault}")


def check_events(log: Path) -> int:
    """Compare one metrics.jsonl with its events. Return how many values were read."""
    expected: dict[str, list[tuple[int, float]]] = {}
    for line in map(json.loads, log.read_text(encoding="utf-8").splitlines()):
        for key, value in line.items():
            if key != "step" and type(value) in (int, float):
                expected.setdefault(key, []).append((line["step"], value))
    folder = log.with_name("tensorboard")
    require(folder.is_dir(), f"{folder} is missing")
    events = event_accumulator.EventAccumulator(str(folder), {"scalars": 0}).Reload()
    tags = sorted(events.Tags()["scalars"])
    require(tags == sorted(expected), f"{folder} has {tags}, not {sorted(expected)}")
    for key, values in expected.items():
        found = events.Scalars(key)
        same = len(found) == len(values) and all(
            # Events hold single precision.
            event.step == step and math.isclose(event.value, value, rel_tol=1e-6, abs_tol=1e-30)
            for event, (step, value) in zip(found, values, strict=True)
        )
        require(same, f"{key} in {folder} differs from {log}")
    return sum(map(len, expected.values()))


def subset_sizes(page: Page) -> dict[str, int]:
    """The subsets on offer, with the sizes that the metrics gave them."""
    options = "\n".join(page.locator("#subset option").all_inner_texts())
    return {key: int(size) for key, size in re.findall(r"\((\w+), (\d+)\)", options)}


def check_charts(page: Page, is_trained: bool) -> None:
    sizes = subset_sizes(page)
    kinds = ["curve-loss"] if is_trained else []
    if sizes:
        kinds += ["accuracy", "union"]
    if page.locator(".slider:visible").count():
        kinds.append("wrong-share")
    if {"te", "fe"} <= sizes.keys():
        require(page.locator(".square .track").count() > 0, "the grid has no bars")
    if {"tife", "fite"} <= sizes.keys():
        kinds.append("trade-off")
    require(bool(kinds), "the report has neither curves nor results")
    for kind in kinds:
        # Axes alone have none of these.
        marks = page.locator(f'[data-chart="{kind}"]:visible').locator(".dot, .bar, .strong")
        require(marks.count() > 0, f"the {kind} chart is missing or empty")


def check_filter(page: Page) -> None:
    rows = page.locator("#replies tbody tr")
    for key, size in subset_sizes(page).items():
        page.select_option("#subset", key)
        count = page.inner_text("#count")
        require(count.endswith(f" of {size}"), f"{key} has {size} rows, not {count}")
        require(rows.count() > 0, f"{key} shows no row")
        if key in PASSAGE_LABELS:
            labels = rows.locator("p > b").all_inner_texts()
            alone = (
                "right"
                if key in ("tife", "both")
                else "wrong, .fooled, .guessed, .unread, .declined"
            )
            cells = rows.locator(f"td:nth-child(3):is(.{alone})")
            require(
                all(label.startswith(PASSAGE_LABELS[key]) for label in labels)
                and cells.count() == rows.count(),
                f"{key} shows rows of another subset",
            )


def check_page(report: Path, is_trained: bool) -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium is not None, "chromium is not on PATH")
    require(report.is_file(), f"{report} is missing")
    address = report.resolve().as_uri()
    errors: list[str] = []
    requests: list[str] = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("console", lambda m: errors.append(m.text) if m.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        require(not errors, f"errors while loading: {errors}")
        require(page.locator(".finding h2:visible").count() == 1, "not one verdict")
        sets = page.locator("#answer-set option").count()
        for index in range(max(sets, 1)):
            if sets > 1:
                page.select_option("#section", index=index)
            check_charts(page, is_trained)
            check_filter(page)
    require(not errors, f"errors in the console: {errors}")
    require(requests == [address], f"the page asked for {requests[1:]}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dir", type=Path, help="a folder that holds report.html")
    folder: Path = parser.parse_args().dir
    logs = sorted(folder.rglob("metrics.jsonl"))
    values = sum(map(check_events, logs))
    check_page(folder / "report.html", is_trained=values > 0)
    print(f"report.html works; TensorBoard read {values} values of {len(logs)} runs")


if __name__ == "__main__":
    main()
