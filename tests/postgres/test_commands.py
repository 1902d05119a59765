"""The command line and the server, on PostgreSQL."""

import contextlib
import os
import subprocess
import sys

import pytest
import trio

import wakeline
from tests.postgres.rig import eventually, require
from tests.server import agents
from tests.server.hosting import AGENTS, TOKEN, client, read_until
from wakeline_journal.protocol import read_all

AGENT = f"{AGENTS}:SUPPORT"


@pytest.fixture
def cli(url, server, tmp_path):
    async def cli(*arguments, code=0, stdin=b""):
        command = [sys.executable, "-m", "wakeline", *arguments]
        env = os.environ | {"WAKELINE_JOURNAL": url}
        captured = {"capture_stdout": True, "capture_stderr": True, "check": False}
        done = await trio.run_process(command, env=env, cwd=tmp_path, stdin=stdin, **captured)
        assert done.returncode == code, done.stderr.decode()
        assert server.password.encode() not in done.stdout + done.stderr
        return done.stdout, done.stderr.decode()

    return cli


async def contents(location):
    async with wakeline.open_journal(location, readonly=True) as journal:
        return {
            info.id: (
                info.status,
                info.context,
                [entry.body async for page in read_all(journal, info.id) for entry in page],
                [mail.record for mail in await journal.inbox(info.id)],
            )
            for info in await journal.sessions()
        }


async def fill(location):
    async with wakeline.open_runtime(agents.support(), journal=location) as runtime:
        await runtime.session("done", context={"tenant": "é"}).run("look \0 \U0001f30a" * 5000)
        await runtime.session("waits").run("refund A1")
    async with wakeline.open_runtime(journal=location) as runtime:
        await runtime.session("unread", "support").send("Hello.")


async def test_a_journal_moves_to_postgresql_and_back(cli, url, db, tmp_path):
    await fill(db)
    exported, _ = await cli("export", "--all", "--journal", db)
    await cli("import", stdin=exported)
    exported, _ = await cli("export", "--all")
    await cli("import", "--journal", tmp_path / "back.db", stdin=exported)
    original = await contents(db)
    assert len(original) == 3
    assert await contents(url) == await contents(tmp_path / "back.db") == original


async def test_commands_read_keep_and_offer_lines_that_can_be_pasted(cli, url):
    await fill(url)
    assert b"waits" in (await cli("ls"))[0]
    offered = "".join(map(str, await cli("show", "waits")))
    assert "--journal 'postgresql://wakeline@127.0.0.1" in offered.replace("\\'", "'")
    await cli("verify")
    assert "pg_dump" in (await cli("backup", "copy", code=1))[1]
    await cli("rm", "done")
    assert set(await contents(url)) == {"waits", "unread"}


@contextlib.asynccontextmanager
async def open_serve(url, **env):
    command = [sys.executable, "-m", "wakeline", "serve", "--agent", AGENT, "--port", "0"]
    env |= os.environ | {"WAKELINE_TOKEN": TOKEN, "WAKELINE_JOURNAL": f"{url}&lease=2"}
    process = await trio.lowlevel.open_process(command, env=env, stdout=subprocess.PIPE)
    try:
        printed = b""
        while not printed.endswith(b"\n"):
            printed += await process.stdout.receive_some() or pytest.fail("serve has ended")
        async with client(printed.split()[-1].decode()) as http:
            yield process, http
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdout.aclose()


async def test_any_server_serves_any_session_and_takes_over_from_a_dead_one(url):
    async def pending():
        return (await two.get("/v1/sessions/s")).json()["pending"]

    require("litestar")
    async with open_serve(url) as (first, one), open_serve(url, RECOVERED="1") as (_, two):
        await one.post("/v1/sessions/s/messages", json={"text": "refund A1"})
        [asked] = await eventually(pending)
        approval = await two.post(f"/v1/sessions/s/pending/{asked['id']}/approve")
        assert approval.is_success, approval.text
        await one.post("/v1/sessions/t/messages", json={"text": "hang"})
        async with one.stream("GET", "/v1/sessions/s/events") as response:
            events = await read_until(response, lambda event: event.kind == "run_ended")
        assert "refunded A1" in str(events)

        def kill_at_first_text(event):
            if event.kind == "text_delta":
                first.kill()
            return event.kind == "run_ended"

        async with two.stream("GET", "/v1/sessions/t/events") as response:
            events = await read_until(response, kill_at_first_text)
    live = [e.data.get("text") for e in events if e.kind in ("text_delta", "draft_voided")]
    assert live.index(None) > 0
    assert "".join(live[live.index(None) + 1 :]) == "Back again."
