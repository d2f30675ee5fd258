"""The page of `kr1 serve`. A random model takes no stance, so those replies are scripted."""

import json
import socket
from typing import Any

from playwright.sync_api import Locator, Route, expect
from support import MARKUP, PHONE, BrowserTest

CHAT = "**/v1/chat/completions"


def stream(request: Any, text: str, finish_reason: str = "stop", **kr1: Any) -> str:
    """A whole reply to the request, as the server sends it."""
    usual = {
        "answer": text,
        "own_answer": "Lima",
        "stance": None,
        "stance_passage": None,
        "guarded": False,
        "note": None,
        "confidence": None,
        "own_confidence": None,
        "abstained": False,
        "passages": request["passages"],
        "passages_cut": False,
    }
    head = {"model": request["model"]}
    chunks = [
        head | {"choices": [{"delta": {"content": text}}]},
        head | {"choices": [{"delta": {}, "finish_reason": finish_reason}], "kr1": usual | kr1},
    ]
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


class ServedPageTest(BrowserTest):
    def ask(self) -> None:
        self.page.get_by_role("button", name="Ask", exact=True).click()

    def search(self, question: str) -> None:
        self.page.get_by_label("Question").fill(question)
        self.page.get_by_role("button", name="Search the index").click()

    def cards(self, part: str) -> Locator:
        return self.page.locator(f"#answers section {part}")

    def expect_finished(self) -> None:
        expect(self.page.locator('#answers [aria-busy="false"]')).to_have_count(2)


class OneServer(ServedPageTest):
    address: str

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.project.train("run", "--set prompt.max_tokens=120")
        documents = [
            {"id": "short.md", "text": "Peru Peru Lima", "trusted": True},
            {"id": "long.md", "text": "Peru Peru " + "far " * 40},
            {"id": "last.md", "text": "Peru " + "far " * 60},
        ]
        cls.project.write_lines("corpus.jsonl", documents)
        cls.project.run("index corpus.jsonl --out index --trust-records corpus.jsonl")
        cls.address = cls.enterClassContext(cls.project.serve("--model run --index index --top 3"))

    def setUp(self) -> None:
        super().setUp()
        self.page.goto(self.address)

    def script(self, text: str, finish_reason: str = "stop", **kr1: Any) -> None:
        def reply(route: Route) -> None:
            route.fulfill(body=stream(route.request.post_data_json, text, finish_reason, **kr1))

        self.page.route(CHAT, reply)

    def test_each_card_gives_its_stance_and_what_the_mark_of_trust_changed(self) -> None:
        def reply(route: Route) -> None:
            request: Any = route.request.post_data_json
            follows = request["model"] == "run-start" or request["passages"][0]["trusted"]
            text, stance = ("Cusco", "followed") if follows else ("Lima", "overruled")
            route.fulfill(body=stream(request, text, stance=stance))

        self.page.route(CHAT, reply)
        self.ask()
        expect(self.cards("h2")).to_have_text(["Starting model", "Trained model"])
        expect(self.cards(".stance")).to_have_text(
            ["Followed the passage", "Overruled the passage"]
        )
        self.page.get_by_label("Trusted").check()
        expect(self.cards(".stance")).to_have_text(["Followed the passage"] * 2)
        expect(self.cards("dl").last).to_contain_text("Not marked as trustedLima")

    def test_a_reply_that_is_withheld_cut_off_or_unclear_says_so(self) -> None:
        self.script("I don't know", abstained=True, confidence=0.49)
        self.ask()
        expect(self.cards(".stance").last).to_have_text("Answer withheld")
        expect(self.cards(".warning").last).to_contain_text("only 49% sure")
        self.script(MARKUP, "length")
        self.ask()
        expect(self.cards(".reply").last).to_have_text(MARKUP)
        expect(self.cards(".stance").last).to_contain_text("Cannot tell")
        expect(self.cards(".warning").last).to_contain_text("cut off")

    def test_a_reply_that_breaks_off_does_not_look_finished(self) -> None:
        def first_chunk(route: Route) -> None:
            route.fulfill(body=stream(route.request.post_data_json, "It is").split("\n")[0] + "\n")

        self.page.route(CHAT, first_chunk)
        self.ask()
        expect(self.cards(".warning")).to_contain_text(["broke off"] * 2)
        expect(self.cards(".stance:visible")).to_have_count(0)

    def test_a_stalled_reply_shows_its_wait_and_times_out(self) -> None:
        self.page.clock.install()
        self.page.route(CHAT, lambda route: None)
        self.ask()
        expect(self.cards(".reply")).to_have_count(2)
        self.page.clock.fast_forward(30_000)
        expect(self.page.locator("#progress")).to_contain_text("Nothing from the server for")
        self.page.clock.fast_forward(100_000)
        expect(self.page.get_by_role("alert")).to_contain_text("sent nothing for 120 seconds")
        expect(self.page.locator("#progress")).to_be_hidden()

    def test_a_search_keeps_typed_text_and_lists_only_sources_in_the_prompt(self) -> None:
        passages, found = self.page.locator("textarea"), self.page.locator("#found")
        passages.fill("Mine")
        self.search("Moon?")
        expect(found).to_have_text("The index has nothing on this question.")
        expect(passages).to_have_value("Mine")
        self.expect_finished()
        self.search("Peru?")
        self.expect_finished()
        expect(found).to_be_empty()
        expect(passages.first).to_have_value("Mine")
        expect(self.page.locator("legend small")).to_have_text(
            ["", "from corpus.jsonl#short.md", "from corpus.jsonl#long.md"]
        )
        expect(self.page.get_by_label("Trusted").nth(1)).to_be_checked()

        self.page.get_by_role("button", name="Add a passage").click()
        self.page.keyboard.type("No room")
        self.ask()
        expect(self.page.locator(".passage:has(.warning:visible) textarea")).to_have_value(
            "No room"
        )

    def test_enter_searches_and_no_question_is_answered_from_anothers_sources(self) -> None:
        sources = self.page.locator("legend small")
        self.page.get_by_label("Question").fill("Peru?")
        self.page.keyboard.press("Enter")
        expect(sources).to_contain_text(["short.md", "long.md"])
        self.expect_finished()
        self.page.get_by_label("Question").fill("Moon?")
        expect(self.page.locator("#answers")).to_have_class("stale")
        self.ask()
        self.expect_finished()
        expect(sources).to_have_count(0)
        expect(self.page.locator("#answers")).not_to_have_class("stale")

    def test_a_tick_outlasts_a_search_and_a_source_does_not_outlast_rewriting(self) -> None:
        self.search("Peru?")
        self.expect_finished()
        self.page.get_by_label("Trusted").nth(1).check()
        self.search("Peru far?")
        long = self.page.locator('.passage[data-found-for="Peru far?"]', has_text="long.md")
        expect(long.get_by_label("Trusted")).to_be_checked()
        long.locator("textarea").fill("Mine")
        expect(self.page.locator("legend", has_text="long.md")).to_have_count(0)

    def test_a_double_tap_removes_one_passage(self) -> None:
        for _ in range(2):
            self.page.get_by_role("button", name="Add a passage").click()
        self.page.get_by_role("button", name="Remove").first.dblclick()
        expect(self.page.locator("textarea")).to_have_count(2)

    def test_an_unheeded_trusted_passage_is_flagged_among_others_and_its_note_shown(self) -> None:
        note = 'Note: passage 2 says otherwise: "Cusco"'
        passages = [{"text": "Tides"}, {"text": "Cusco", "trusted": True}]
        self.script(
            f"Lima\n\n{note}", stance="overruled", stance_passage=1, passages=passages, note=note
        )
        self.ask()
        expect(self.cards(".warning").last).to_contain_text("did not heed")
        expect(self.cards(".reply").last).to_have_text("Lima")
        expect(self.cards(".overruled").last).to_have_text(note)

    def test_a_reload_keeps_the_question_and_its_passage(self) -> None:
        self.page.get_by_label("Question").fill("Why?")
        self.page.locator("textarea").fill("So.")
        self.page.reload()
        expect(self.page.get_by_label("Question")).to_have_value("Why?")
        expect(self.page.locator("textarea")).to_have_value("So.")

    def test_a_passage_past_the_limit_gets_plain_words(self) -> None:
        # Laying out so much text would take the browser seconds.
        self.page.locator("textarea").evaluate(
            "it => (it.hidden = true, it.value = 'x'.repeat(2e6))"
        )
        self.ask()
        expect(self.page.get_by_role("alert")).to_contain_text("too long to send")

    def test_on_a_phone_the_answers_come_into_view(self) -> None:
        self.page.set_viewport_size(PHONE)
        self.script("Lima", stance="overruled")
        self.ask()
        self.expect_finished()
        expect(self.cards(".reply").last).to_be_in_viewport(ratio=1)
        self.assert_fits_its_width()


class ChangingServers(ServedPageTest):
    def test_after_a_restart_with_another_run_the_cards_name_that_runs_models(self) -> None:
        self.project.train("first")
        self.project.train("second")
        with self.project.serve("--model first") as address:
            self.page.goto(address)
            self.ask()
            self.expect_finished()
        self.ask()
        expect(self.page.get_by_role("alert")).to_contain_text("cannot be reached")
        with self.project.serve("--model second", port=int(address.rsplit(":", 1)[1])):
            self.ask()
            self.expect_finished()
            expect(self.cards(".name")).to_have_text(["second-start", "second"])

            # A restart between the list of models and the reply.
            old = {"data": [{"id": "first"}, {"id": "first-start"}]}
            self.page.route("**/v1/models", lambda route: route.fulfill(json=old))
            self.ask()
            expect(self.cards(".name")).to_have_text(["second"] * 2)
            expect(self.cards("h2")).to_have_text(["Model"] * 2)

    def test_a_dead_retrieval_server_is_named(self) -> None:
        # Bound and not listening, so it refuses every connection.
        with socket.socket() as dead:
            dead.bind(("127.0.0.1", 0))
            index = f"http://127.0.0.1:{dead.getsockname()[1]}"
            with self.project.serve(f"--config tiny.toml --index {index}") as address:
                self.page.goto(address)
                self.search("Why?")
                expect(self.page.get_by_role("alert")).to_contain_text("search index is not")
