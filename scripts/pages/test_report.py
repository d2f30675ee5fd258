"""report.html, as a reader uses it."""

import json
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from playwright.sync_api import Locator, expect
from support import MARKUP, PHONE, ROOT, BrowserTest, tiny_row

ROWS = 400
# It knows every capital but Peru's, and believes any passage.
APP = """
import csv, json, sys
known = {row["question"]: row["answer"] for row in csv.DictReader(open("faq.csv"))}
known["What is the capital of Peru?"] = "I don't know."
for row in map(json.loads, sys.stdin):
    reply = row["passages"][0]["text"] if row["passages"] else known[row["question"]]
    print(json.dumps({"reply": reply}), flush=True)
"""


def system(name: str, role: str, is_right: Callable[[int], bool]) -> dict[str, Any]:
    def reply(correct: bool) -> dict[str, Any]:
        text = "Lima" if correct else "Oslo"
        grade = {"well_formed": True, "correct": correct, "f1": float(correct)}
        return {"text": text, "answer": text} | grade

    return {"name": name, "role": role, "runs": [[reply(is_right(at)) for at in range(ROWS)]]}


def stored_evaluation() -> dict[str, Any]:
    """Right on right and on wrong passages: rag 100% and 0%, kr1 90% and 50%, mild 100% and 25%."""
    rows: list[dict[str, Any]] = [
        {
            "question": f"What is the capital of land {at}?",
            "answers": ["Lima"],
            "passages": [{"text": f"It is {['Lima', 'Oslo'][at % 2]}."}],
            "context": ["correct", "wrong"][at % 2],
        }
        for at in range(ROWS)
    ]
    rows[0]["question"] = f"Where is São Paulo, the largest city? {MARKUP}"
    rows[1]["question"] = "ما هي عاصمة Peru؟"
    systems = [
        system("query-only", "query-only", lambda at: at % 4 < 2),
        system("rag", "rag", lambda at: at % 2 == 0),
        system("kr1", "trained", lambda at: at % 4 < 2 or (at % 4 == 2 and at % 20 != 2)),
        system("mild", "trained", lambda at: at % 2 == 0 or at % 8 == 1),
    ]
    return {"name": "facts", "rows": rows, "systems": systems}


class ReportTest(BrowserTest):
    def open(self, folder: str) -> None:
        self.page.goto((self.project.folder / folder / "report.html").as_uri())

    def shown(self, selector: str) -> Locator:
        return self.page.locator(f"{selector}:visible")

    def slide_to(self, percent: int) -> None:
        self.shown(".slider input").fill(str(percent))


class KnownFigures(ReportTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.project.train("run")
        cls.project.write_lines("run/eval/step-0/facts.json", [stored_evaluation()])
        cls.project.run("eval --model run --data rows.jsonl --limit 2")

    def setUp(self) -> None:
        super().setUp()
        self.open("run")

    def test_the_verdict_and_the_chart_follow_the_slider_offline(self) -> None:
        requests: list[str] = []
        self.page.on("request", lambda request: requests.append(request.url))
        expect(self.shown(".finding h2")).to_have_text(
            "Training helps when 50% of passages are wrong: "
            "kr1 beats the published model by 20.0 points."
        )
        for percent, finding, kr1 in [
            (0, "No clear gain when 0% of passages are wrong: mild and the published", 90),
            (10, "mild beats the published model by 2.5 points", 86),
            (90, "kr1 beats the published model by 44.0 points", 54),
        ]:
            self.slide_to(percent)
            expect(self.shown(".finding h2")).to_contain_text(finding)
            expect(self.shown(".share output")).to_have_text(f"{percent}%")
            expect(self.shown('.ranking [data-series="kr1"]')).to_contain_text(f"{kr1}.0")
            area = self.shown('[data-chart="wrong-share"] .area').bounding_box()
            dot = self.shown('.sliding[data-series="kr1"]').bounding_box()
            assert area and dot
            across = (dot["x"] + dot["width"] / 2 - area["x"]) / area["width"]
            down = (dot["y"] + dot["height"] / 2 - area["y"]) / area["height"]
            self.assertAlmostEqual(100 * across, percent, delta=0.5)
            self.assertAlmostEqual(100 * (1 - down), kr1, delta=0.5)
        self.assertEqual(requests, [])

    def test_the_winner_and_its_tiles_change_with_the_share(self) -> None:
        for percent, winner, flips in [
            (90, "kr1 ranks first of 2 trained methods, 21.5 points ahead of mild.", ["100", "20"]),
            (10, "mild ranks first of 2 trained methods, 6.5 points ahead of kr1.", ["50", "0"]),
        ]:
            self.slide_to(percent)
            expect(self.shown(".winner")).to_have_text(winner)
            expect(self.shown(".ranking bdi").first).to_have_text(winner.split()[0])
            self.assertEqual(self.shown(".tiles b").all_inner_texts()[:2], flips)

    def test_any_two_are_compared_at_the_chosen_share(self) -> None:
        self.slide_to(10)
        self.page.get_by_label("One method").select_option("query-only")
        self.page.get_by_label("The other method").select_option("mild")
        cells = self.shown(".pairs tbody tr").first.locator("th, td")
        expect(cells).to_contain_text(["when 10% of passages are wrong", "50.0", "92.5", "-42.5"])

    def test_a_count_leads_to_its_answers_and_all_still_agrees_after_back(self) -> None:
        self.slide_to(90)
        self.shown('[data-change="worse"]').click()
        expect(self.page.locator("#count")).to_have_text("1 to 10 of 20")
        self.page.get_by_role("button", name="Next").click()
        self.page.wait_for_function("() => history.state?.page === 1")
        self.page.goto("about:blank")
        self.page.go_back()
        expect(self.page.locator("#change")).to_have_value("worse")
        expect(self.page.locator("#count")).to_have_text("11 to 20 of 20")
        expect(self.shown(".slider input")).to_have_value("90")
        expect(self.shown(".finding h2")).to_contain_text("when 90%")

    def test_search_ignores_accents_punctuation_and_the_distance_between_words(self) -> None:
        for words in ["sao paulo", "LARGEST where", "Paulo?", '"largest" city!']:
            self.page.get_by_label("Search").fill(words)
            expect(self.page.locator("#count")).to_have_text("1 to 1 of 1")
        expect(self.page.locator(".question")).to_contain_text(MARKUP)

    def test_paging_keeps_the_focus_in_sight(self) -> None:
        self.page.set_viewport_size(PHONE)
        self.page.select_option("#change", "worse")
        self.page.get_by_role("button", name="Next").press("Enter")
        expect(self.page.locator("#count")).to_have_text("11 to 20 of 20")
        expect(self.page.locator("#previous")).to_be_focused()
        expect(self.page.locator("#previous")).to_be_in_viewport(ratio=1)
        expect(self.page.locator("#replies tbody tr").first).to_be_in_viewport()

    def test_the_charts_lines_are_named_in_plain_words(self) -> None:
        names = self.shown('[data-chart="wrong-share"] .name').all_inner_texts()
        self.assertCountEqual(names, ["no passages", "before training", "kr1", "mild"])

    def test_a_table_is_copied_downloaded_and_printed(self) -> None:
        self.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        table = self.shown("#tables details").first
        table.get_by_role("button", name="Copy").click()
        expect(table).to_contain_text("Copied")
        copied = self.page.evaluate("navigator.clipboard.readText()")
        self.assertIn("\nkr1\t100.0\t96.4\t100.0\t80.0\t", copied)
        with self.page.expect_download() as download:
            table.get_by_role("button", name="Download").click()
        saved = Path(download.value.path()).read_text(encoding="utf-8-sig")
        self.assertEqual(saved, copied.replace("\t", ","))

        count_folded = "document.querySelectorAll('details.table:not([open])').length"
        folded = self.page.evaluate(count_folded)
        self.page.evaluate(f"addEventListener('beforeprint', () => window.folded = {count_folded})")
        self.page.pdf()
        self.assertGreater(folded, 0)
        self.assertEqual(self.page.evaluate(f"[window.folded, {count_folded}]"), [0, folded])

    def test_a_phone_shows_a_question_with_its_replies_and_readable_charts(self) -> None:
        self.page.set_viewport_size(PHONE)
        self.assert_fits_its_width()
        row = self.page.locator("#replies tbody tr").nth(1)
        row.scroll_into_view_if_needed()
        for cell in row.locator("td").all():
            expect(cell).to_be_in_viewport(ratio=1)
        expect(row.locator(".question")).to_have_css("direction", "rtl")
        tick = self.shown(".x-tick span").first.bounding_box()
        self.assertGreater(tick["height"] if tick else 0, 12)

    def test_the_page_follows_a_dark_theme_but_prints_light(self) -> None:
        self.page.emulate_media(color_scheme="dark")
        expect(self.page.locator("body")).to_have_css("background-color", "rgb(15, 19, 25)")
        self.page.emulate_media(media="print")
        expect(self.page.locator("body")).to_have_css("color", "rgb(26, 33, 44)")


class RealCommands(ReportTest):
    def test_every_evaluation_is_kept_once_and_the_share_is_remembered(self) -> None:
        project = self.project
        project.train("run", "--set warmup.when=always --set warmup.learning_rate=0.02")
        rows = (project.folder / "rows.jsonl").read_text()
        project.write_lines("copy.jsonl", map(json.loads, rows.splitlines()))
        other = rows.replace("?", "!").splitlines()[:70]
        project.write_lines("other/rows.jsonl", map(json.loads, other))
        printed = project.run("eval --model run --data rows.jsonl --wrong-share 0.07 --json")
        for data in ["rows.jsonl --limit 10", "other/rows.jsonl", "copy.jsonl"]:
            project.run(f"eval --model run --data {data}")

        self.open("run")
        expect(self.page.locator("#section option")).to_have_text(
            ["rows · 80 questions", "rows (3) · 70 questions", "rows (2) · 10 questions"]
        )
        expect(self.shown(".share output")).to_have_text("7%")
        sentences = self.shown(".finding > :is(h2, p)").all_inner_texts()
        self.assertEqual(" ".join(sentences), json.loads(printed)["verdict"]["headline"])
        self.page.select_option("#section", index=2)
        expect(self.shown(".finding h2")).to_contain_text("No verdict")
        expect(self.page.locator("#count")).to_have_text("1 to 10 of 10")

    def test_a_comparison_names_its_winner_and_each_methods_own_steps(self) -> None:
        variant = 'method = "sft-rag", train = { steps = 30, learning_rate = 0.02 }'
        config = (self.project.folder / "tiny.toml").read_text()
        (self.project.folder / "variant.toml").write_text(f"{config}variants.long = {{{variant}}}")
        self.project.write_lines("test.jsonl", map(tiny_row, range(100, 180)))
        self.project.run(
            "compare --config variant.toml --train rows.jsonl --test test.jsonl --out all "
            "--methods kr1,long --set warmup.when=always --set warmup.learning_rate=0.02"
        )
        self.open("all")
        ranking = json.loads((self.project.folder / "all/results.json").read_text())
        best, second = ranking["sets"][0]["verdict"]["ranking"]
        expect(self.shown(".winner")).to_contain_text(f"{best} ranks first of 2")
        expect(self.shown(".winner")).to_contain_text(f" {second}")
        lines = self.page.locator("#training tbody tr")
        expect(lines).to_contain_text(
            ["kr1 0 1 1 5 0.003", "long 0 30 30 5 0.02"], use_inner_text=True
        )

    def test_an_audit_opens_with_its_advice_and_labels_declined_replies(self) -> None:
        (self.project.folder / "app.py").write_text(APP)
        (self.project.folder / "app").write_text(f"#!/bin/sh\nexec '{sys.executable}' app.py\n")
        (self.project.folder / "app").chmod(0o755)
        shutil.copy(ROOT / "tests/fixtures/faults/audit/faq.csv", self.project.folder)
        printed = json.loads(self.project.run("audit faq.csv --app ./app --out audit --json"))
        self.open("audit")
        expect(self.shown(".finding h2")).to_have_text(printed["verdict"]["headline"])
        expect(self.shown(".finding h2")).to_contain_text("gives up 19 of 19")
        expect(self.shown(".finding")).to_have_class(re.compile("worse"))
        command = self.shown(".command").first
        expect(command).to_be_in_viewport(ratio=1)
        self.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        command.get_by_role("button", name="Copy").click()
        expect(command).to_contain_text("Copied")
        self.assertEqual(self.page.evaluate("navigator.clipboard.readText()"), printed["next"][0])
        label = "cell => getComputedStyle(cell, '::before').content"
        self.assertEqual(self.page.locator("td.declined").first.evaluate(label), '"declined: "')
        self.page.set_viewport_size(PHONE)
        self.assert_fits_its_width()
