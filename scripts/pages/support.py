"""What the browser tests share: a tiny random model, the kr1 program, and Chromium.

KR1=target/debug/kr1 python -m unittest discover scripts/pages
"""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, ViewportSize, expect, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
KR1 = Path(os.environ.get("KR1", ROOT / "target/debug/kr1")).resolve()
DESKTOP: ViewportSize = {"width": 1280, "height": 900}
PHONE: ViewportSize = {"width": 360, "height": 640}
MARKUP = '<img src="x" onerror="document.title = 1"><b>bold</b>'
# Settings under which a model of 24 dimensions learns one-letter answers in a moment.
CONFIG = """
model = "model"
prompt = { style = "direct", instruction = "", context = "{passages}" }
sampling = { parametric = 4, contextual = 4, max_tokens = 3 }
train = { steps = 1, questions = 5, learning_rate = 0.003, schedule = "constant" }
warmup = { when = "never" }
tuning = { rank = 4, alpha = 8 }
machine = { device = "cpu", threads = 1 }
"""

expect.set_options(timeout=30_000)


class Project:
    """A folder with `model/`, `tiny.toml` and 80 rows in `rows.jsonl`, half with wrong passages."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "model").mkdir()
        for source in ["crates/engine/fixtures/qwen2", "tests/fixtures/chatml"]:
            for file in filter(Path.is_file, (ROOT / source).iterdir()):
                shutil.copy(file, folder / "model")
        # Room for a reply that outlasts any test.
        config = folder / "model/config.json"
        config.write_text(
            json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 200_000})
        )
        (folder / "tiny.toml").write_text(CONFIG)
        self.write_lines("rows.jsonl", map(tiny_row, range(80)))

    def write_lines(self, name: str, rows: Iterable[Any]) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))

    def run(self, arguments: str) -> str:
        done = subprocess.run(
            [KR1, *arguments.split()], cwd=self.folder, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise AssertionError(f"kr1 {arguments}: {done.stderr}")
        return done.stdout

    def train(self, run: str, flags: str = "") -> None:
        self.run(f"train --config tiny.toml --data rows.jsonl --steps 0 --out {run} {flags}")

    @contextmanager
    def serve(self, arguments: str, port: int = 0) -> Iterator[str]:
        """Gives the server's address."""
        command = [str(KR1), "serve", "--port", str(port), "--threads", "1", *arguments.split()]
        with subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            try:
                address = server.stdout.readline().strip() if server.stdout else ""
                if not address:
                    raise AssertionError(f"kr1 serve {arguments} did not start")
                yield address
            finally:
                server.kill()


def tiny_row(at: int) -> dict[str, Any]:
    is_wrong = at % 4 >= 2
    return {
        "question": f"{at}?",
        "answers": ["xy"[at % 2]],
        "passages": [{"text": "xy"[(at + is_wrong) % 2]}],
        "context": "wrong" if is_wrong else "correct",
    }


class BrowserTest(unittest.TestCase):
    """Each class has a project and a browser, and each test a page that must throw no error."""

    project: Project
    browser: Browser
    page: Page

    @classmethod
    def setUpClass(cls) -> None:
        cls.project = Project(Path(cls.enterClassContext(tempfile.TemporaryDirectory())))
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        if chromium is None:
            raise AssertionError("chromium is not on PATH")
        playwright = cls.enterClassContext(sync_playwright())
        cls.browser = playwright.chromium.launch(executable_path=chromium)

    def setUp(self) -> None:
        self.page = self.browser.new_page(viewport=DESKTOP)
        errors: list[str] = []
        self.page.on("pageerror", lambda error: errors.append(error.message))
        self.addCleanup(self.page.close)
        self.addCleanup(self.assertEqual, errors, [])

    def assert_fits_its_width(self) -> None:
        spare = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
        self.assertEqual(self.page.evaluate(spare), 0)
