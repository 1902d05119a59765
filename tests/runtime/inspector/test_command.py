"""`wakeline ui`: whom it answers, and what it leaves alone."""

import contextlib
import signal
import subprocess
import sys

import apsw
import httpx2
import pytest
import trio

from tests.runtime.inspector import scenes
from tests.runtime.inspector.browser import open_ui
from tests.runtime.server.host import problem


def client(ui):
    bearer = {"Authorization": f"Bearer {ui.token}"}
    return httpx2.Client(base_url=ui.origin, headers=bearer, trust_env=False, verify=False)


def test_it_answers_only_its_own_page_and_writes_only_for_a_button(db):
    trio.run(lambda: scenes.desk(db, s="refund 1"))
    with contextlib.closing(apsw.Connection(str(db))) as database:
        database.pragma("journal_mode", "delete")  # which merely opening to write would undo
    before = db.read_bytes()

    with open_ui(db, "s") as ui, client(ui) as http:
        [item] = http.get("/v1/sessions/s").json()["pending"]
        approve = f"/v1/sessions/s/pending/{item['id']}/approve"
        assert ui.link == f"http://127.0.0.1:{http.base_url.port}/#session=s&token={ui.token}"

        for route in "records", "outline", "requests/5", "cost", "rent", "misses", "family":
            assert http.get(f"/v1/sessions/s/{route}").status_code == 200
        for method, path in ("GET", "/v1/sessions"), ("POST", approve):
            response = http.request(method, path, headers={"Authorization": "Bearer other"})
            assert problem(response) == (401, "unauthorized")
        for headers in [
            {"Host": "other.example"},
            {"Host": "localhost.other.example"},
            {"Origin": "http://other.example"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
        ]:
            assert problem(http.get("/", headers=headers)) == (403, "forbidden")
            assert problem(http.post(approve, headers=headers, json={})) == (403, "forbidden")
        assert problem(http.delete("/v1/sessions/s")) == (403, "forbidden")
        assert problem(http.post("/v1/sessions/s/cancel")) == (403, "forbidden")
        assert db.read_bytes() == before

        tunnelled = {"Host": "localhost:9", "Origin": "http://localhost:9"}
        assert http.post(approve, headers=tunnelled).status_code == 204
        [mail] = http.get("/v1/sessions/s/inbox").json()["items"]
        assert mail["decision"] == "approved"

        with http.stream("GET", "/v1/sessions/s/events"):
            ui.process.send_signal(signal.SIGINT)
            assert ui.process.wait() == 0


@pytest.mark.parametrize(("exists", "cause"), [(False, "no journal at"), (True, "no session 'x'")])
def test_it_names_what_is_missing(db, exists, cause):
    if exists:
        trio.run(scenes.desk, db)

    command = [sys.executable, "-m", "wakeline", "ui", "x", "--journal", db]
    done = subprocess.run(command, capture_output=True, text=True)

    assert (done.returncode, done.stdout, db.exists()) == (1, "", exists)
    assert cause in done.stderr
