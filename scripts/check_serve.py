"""Check `kr1 serve` with the programs that people use it from.

A server is started on a run, with a key and a small index. The official openai client
then calls it, and its page is used in the Chromium on PATH.

    python scripts/check_serve.py target/release/kr1 runs/demo
"""

import argparse
import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import openai
from playwright.sync_api import Page, expect, sync_playwright

QUESTION = "What is the capital of Peru?"
MARKUP = '<img src="x" onerror="document.title = 1"><b>bold</b>'
DOCUMENTS = [
    {"title": "Peru", "text": f"The capital of Peru is Lima. {MARKUP}"},
    {"title": "Tides", "text": "Tides follow the Moon."},
]
CLIENTS = 32
STANCES = {"followed": "Followed", "overruled": "Overruled", None: "Cannot tell"}


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise SystemExit(f"check_serve: {fault}")


def ask(client: openai.OpenAI, question: str, **options: Any) -> Any:
    model = options.pop("model", "kr1")
    messages: Any = [{"role": "user", "content": question}]
    return client.chat.completions.create(model=model, messages=messages, **options)


def check_replies(client: openai.OpenAI, expected: str) -> None:
    plain = ask(client, QUESTION)
    text = plain.choices[0].message.content
    require(bool(text) and text == expected, f"the reply is {text!r}; kr1 ask says {expected!r}")
    require(plain.kr1["passages"][0]["title"] == "Peru", f"the index gave {plain.kr1}")
    chunks = list(ask(client, QUESTION, stream=True, stream_options={"include_usage": True}))
    streamed = "".join(it.delta.content or "" for chunk in chunks for it in chunk.choices)
    require(streamed == text, f"the stream says {streamed!r}, not {text!r}")
    tokens = ask(client, QUESTION, logprobs=True).choices[0].logprobs.content
    spelt = "".join(token.token for token in tokens).strip()
    require(bool(spelt) and text.startswith(spelt), f"the tokens spell {spelt!r}, not {text!r}")
    last = chunks[-1]
    require((last.usage, last.kr1) == (plain.usage, plain.kr1), f"the last chunk is {last}")


def check_errors(client: openai.OpenAI) -> None:
    cases: list[tuple[openai.OpenAI, dict[str, Any], int, str | None]] = [
        (client.with_options(api_key="wrong"), {}, 401, None),
        (client, {"temperature": 9}, 400, "temperature"),
        (client, {"top_logprobs": 5, "stream": True}, 400, "top_logprobs"),
        (client, {"extra_body": {"passages": ["x" * 2**23]}}, 413, None),
    ]
    for caller, options, status, param in cases:
        try:
            ask(caller, QUESTION, **options)
        except openai.APIStatusError as error:
            require((error.status_code, error.param) == (status, param), f"{status} was {error}")
        else:
            require(False, f"a request that deserves {status} was answered")


def check_crowd(client: openai.OpenAI, models: list[str]) -> None:
    def reply(number: int) -> str:
        # Sampled, so that any model's replies differ enough to show a mix-up.
        options = {"model": models[number % 2], "temperature": 2, "seed": number, "max_tokens": 3}
        return str(ask(client, f"Who won race {number}?", **options).choices[0].message.content)

    with ThreadPoolExecutor(CLIENTS) as pool:
        together = list(pool.map(reply, range(CLIENTS)))
    alone = [reply(number) for number in range(CLIENTS)]
    require(together == alone, f"together they got {together}, and alone {alone}")
    require(len(set(alone)) > CLIENTS // 2, f"the replies are too alike to tell apart: {alone}")


def check_cards(page: Page, client: openai.OpenAI, models: list[str]) -> list[str | None]:
    """Each card must show what the API says to the page's passage. Returns the stances."""
    extra = {"passages": [page.get_by_role("textbox", name="Passage").input_value()]}
    expect(page.locator('#answers [aria-busy="false"]')).to_have_count(len(models))
    stances = []
    for card, model in zip(page.locator("#answers section").all(), models[::-1], strict=True):
        reply = ask(client, QUESTION, model=model, extra_body=extra)
        stances.append(reply.kr1["stance"])
        expect(card.locator(".name")).to_have_text(model)
        text = reply.choices[0].message.content.removesuffix(reply.kr1["note"] or "")
        expect(card.locator(".reply")).to_have_text(text)
        expect(card.locator(".stance")).to_contain_text(STANCES[stances[-1]])
    return stances


def check_page(url: str, client: openai.OpenAI, models: list[str], picture: Path | None) -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium is not None, "chromium is not on PATH")
    errors: list[str] = []
    requests: list[str] = []
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 960, "height": 660})
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("wrong")
        page.get_by_label("API key").fill(client.api_key)
        page.keyboard.press("Enter")

        page.get_by_label("Question").fill(QUESTION)
        passage = page.get_by_role("textbox", name="Passage")
        page.get_by_role("button", name="Search the index").click()
        expect(passage).to_have_value(f"Peru: {DOCUMENTS[0]['text']}")
        stances = check_cards(page, client, models)
        require(page.locator("main img, main b").count() == 0, "a passage became HTML")

        passage.fill("The capital of Peru is Oslo.")
        page.get_by_role("button", name="Ask", exact=True).click()
        stances += check_cards(page, client, models)
        require(any(stances), "no reply followed or overruled its passage")
        if picture:
            page.screenshot(path=picture, full_page=True)
    require(not errors, f"errors in the page: {errors}")
    require(all(it.startswith(url) for it in requests), f"the page asked for {requests}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kr1", type=Path, help="the kr1 program")
    parser.add_argument("run", type=Path, help="a run of a real model")
    parser.add_argument("--screenshot", type=Path, help="save a picture of the page here")
    arguments = parser.parse_args()
    key = secrets.token_urlsafe()
    with tempfile.TemporaryDirectory() as folder:
        corpus, index = Path(folder, "corpus.jsonl"), Path(folder, "index")
        corpus.write_text("".join(json.dumps(document) + "\n" for document in DOCUMENTS))
        subprocess.run([arguments.kr1, "index", corpus, "--out", index], check=True)
        flags = ["--model", arguments.run, "--index", index, "--top", "1"]
        asked = subprocess.check_output([arguments.kr1, "ask", *flags, "--json", QUESTION])
        with subprocess.Popen(
            [arguments.kr1, "serve", *flags, "--port", "0"],
            env={**os.environ, "KR1_API_KEY": key},
            stdout=subprocess.PIPE,
            text=True,
        ) as server:
            try:
                url = server.stdout.readline().strip() if server.stdout else ""
                require(bool(url), "the server did not start")
                direct = openai.DefaultHttpxClient(trust_env=False)
                client = openai.OpenAI(
                    base_url=f"{url}/v1", api_key=key, max_retries=0, http_client=direct
                )
                models = [model.id for model in client.models.list()]
                require(len(models) == 2, f"a run should have two models, not {models}")
                check_replies(client, json.loads(asked)["reply"])
                check_errors(client)
                check_crowd(client, models)
                check_page(url, client, models, arguments.screenshot)
            finally:
                server.send_signal(signal.SIGINT)
        require(server.returncode == 0, f"Ctrl-C gave exit code {server.returncode}")
    print(f"kr1 serve works with openai {openai.__version__}, {CLIENTS} clients and Chromium")


if __name__ == "__main__":
    main()
