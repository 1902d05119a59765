import contextlib
import json
import os
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from wakeline.testing import Failure, call, serve_provider

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def serve(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:

        def start(script):
            provider = stack.enter_context(serve_provider(script))
            monkeypatch.setenv("WAKELINE_MODEL", "openai-chat:gpt-4o")
            monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
            return provider

        yield start


def run(example, *arguments):
    command = [sys.executable, EXAMPLES / example, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_batch_pays_only_for_what_an_outage_left_undone(serve, tmp_path):
    down = {"bad 1", "bad 2"}
    good = '{"sentiment": "positive", "topic": "lamps"}'
    provider = serve(lambda p: Failure(429, cause="quota") if p.user_text in down else good)
    (tmp_path / "reviews.txt").write_text("good 1\nbad 1\n\ngood 2\nbad 2\n")
    assert "2 failed" in run("batch.py", "reviews.txt").stderr
    down.clear()
    for _ in range(2):
        done = run("batch.py", "reviews.txt")
        assert done.stdout.count("Review(sentiment='positive', topic='lamps')") == 4
    assert (done.returncode, provider.request_count) == (0, 4 + 2)


def test_the_orchestrator_joins_its_readers_answers(serve, tmp_path):
    def script(prompt):
        if prompt.results:
            return " ".join(result.text.split()[-1] for result in prompt.results)
        if "reader" in prompt.tools:
            return [call("reader", task=name) for name in "abc"]
        return call("read", path=prompt.user_text[-1])

    provider = serve(script)
    for name in "abc":
        (tmp_path / name).write_text(name * 3)
    for _ in range(2):
        assert run("orchestrator.py", "What?").stdout == "aaa bbb ccc\n3 readers, 8 model calls\n"
    assert provider.request_count == 8


@contextlib.contextmanager
def support_app():
    roles = {f"{t}-{role}": [t, role] for t in ("acme", "other") for role in ("customer", "staff")}
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "support_app:app",
        "--port=0",
        f"--app-dir={EXAMPLES}",
    ]
    env = os.environ | {"SUPPORT_TOKENS": json.dumps(roles)}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as app:
        try:
            yield next(found[0] for line in app.stderr if (found := re.search(r"http://\S+", line)))
        finally:
            app.kill()


def test_the_support_app_streams_to_a_browser_and_refunds_after_a_restart(serve, browser):
    page = browser.new_page()
    serve([["<b>One moment.</b>", call("refund", order="A1", cents=4900)], "Refunded."])
    with support_app() as url:
        page.goto(f"{url}/#acme-customer")
        page.get_by_label("Message").fill("It is broken.")
        page.keyboard.press("Enter")
        page.get_by_text("<b>One moment.</b> (A colleague has to approve this.)").wait_for()
    with support_app() as url, httpx2.Client(base_url=url, trust_env=False) as client:
        acme, other = {"x-token": "acme-staff"}, {"x-token": "other-staff"}
        assert client.get("/refunds", headers={"x-token": "acme-customer"}).status_code == 403
        assert client.get("/refunds", headers=other).json() == []
        [item] = client.get("/refunds", headers=acme).json()
        assert client.post("/refunds/approve", json=item, headers=other).status_code == 409
        approved = client.post("/refunds/approve", json=item, headers=acme)
    assert approved.json() == {"answer": "Refunded."}
    with contextlib.closing(sqlite3.connect("refunds.db")) as ledger:
        assert [row[1:] for row in ledger.execute("SELECT * FROM refunds")] == [
            ("acme", "A1", 4900)
        ]
