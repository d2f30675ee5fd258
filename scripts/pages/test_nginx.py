"""The served page behind a real nginx, under a path of its own."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect
from support import BrowserTest

# Buffering is on by default. The large buffer makes it hold back a fast stream as it would a slow one.
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  proxy_buffer_size 64m; proxy_buffers 4 64m; proxy_temp_file_write_size 64m;
  server {{ listen 127.0.0.1:{port}; location /kr1/ {{ proxy_pass {upstream}/; }} }}
}}
"""


@contextmanager
def nginx(folder: Path, upstream: str) -> Iterator[str]:
    """Gives the page's address."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        raise AssertionError("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(CONFIG.format(port=port, upstream=upstream))
    command = [program, "-p", str(folder), "-c", "nginx.conf", "-e", "error.log"]
    with subprocess.Popen(command) as proxy:
        try:
            # It writes this file once it listens.
            while proxy.poll() is None and not (folder / "nginx.pid").exists():
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}/kr1/"
        finally:
            proxy.terminate()


class BehindNginx(BrowserTest):
    def test_a_reply_streams_stops_and_a_bad_gateway_gets_plain_words(self) -> None:
        page = self.page
        ask = page.get_by_role("button", name="Ask", exact=True)
        with self.project.serve(
            "--model model --style direct --set sampling.max_tokens=100000"
        ) as upstream:
            address = self.enterContext(nginx(self.project.folder, upstream))
            page.goto(address)
            page.get_by_label("Question").fill("q?")
            page.get_by_role("button", name="Remove").click()
            ask.click()
            expect(page.locator(".reply.long")).to_be_visible()
            self.assertEqual(page.request.get(f"{upstream}/health").json()["running"], 1)

            page.get_by_role("button", name="Stop").click()
            expect(page.locator("#answers .warning")).to_have_text("Stopped before the end.")
            deadline = time.monotonic() + 30
            while page.request.get(f"{upstream}/health").json()["running"]:
                self.assertLess(time.monotonic(), deadline, "Stop did not reach the model")
        ask.click()
        expect(page.get_by_role("alert")).to_contain_text("It may be restarting")
