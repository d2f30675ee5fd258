"""Tokens a second from `kr1 serve`, with one client and with eight.

Each client sends requests one after another. No two requests have the same prompt, and
the time includes reading the prompts. Prints one JSON value. Needs no package.

    python scripts/bench/serve_throughput.py target/release/kr1
"""

import argparse
import itertools
import json
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

CLIENTS = (1, 8)
TOPICS = ["rivers", "bread", "Mars", "violins", "chess", "volcanoes", "bees", "trains"]
NUMBERS = itertools.count(1)


def request_tokens(address: str, max_tokens: int) -> int:
    number = next(NUMBERS)
    question = f"{number}. Write a long story about {TOPICS[number % len(TOPICS)]}."
    body = {"messages": [{"role": "user", "content": question}], "max_tokens": max_tokens}
    connection = HTTPConnection(address)
    connection.request("POST", "/v1/chat/completions", json.dumps(body))
    reply = json.load(connection.getresponse())
    connection.close()
    if "error" in reply:
        raise SystemExit(reply["error"]["message"])
    return int(reply["usage"]["completion_tokens"])


def measure(address: str, clients: int, requests: int, max_tokens: int) -> dict[str, float]:
    def client(_: int) -> int:
        return sum(request_tokens(address, max_tokens) for _ in range(requests))

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        tokens = sum(pool.map(client, range(clients)))
    rate = tokens / (time.perf_counter() - start)
    return {"clients": clients, "tokens": tokens, "tokens_per_second": rate}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kr1", help="the kr1 program")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-tokens", type=int, default=64)
    parser.add_argument("--requests", type=int, default=2, help="for each client in a round")
    parser.add_argument("--rounds", type=int, default=3, help="the median is reported")
    arguments = parser.parse_args()
    command = [arguments.kr1, "serve", "--model", arguments.model, "--port", "0"]
    # Without "Answer briefly.", replies are long enough to measure.
    command += ["--set", 'prompt.instruction="Answer at length."']
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip() if server.stdout else ""
            if not url:
                raise SystemExit("the server did not start")
            address = url.removeprefix("http://")
            request_tokens(address, 4)
            work = (arguments.requests, arguments.max_tokens)
            rounds = [measure(address, clients, *work) for clients in CLIENTS * arguments.rounds]
        finally:
            server.terminate()
    one, eight = (
        statistics.median(it["tokens_per_second"] for it in rounds if it["clients"] == clients)
        for clients in CLIENTS
    )
    result = {"one_client": one, "eight_clients": eight, "ratio": eight / one, "rounds": rounds}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
