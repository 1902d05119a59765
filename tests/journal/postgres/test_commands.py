"""The command line and the server, on PostgreSQL."""

import contextlib
import json
import os
import subprocess
import sys

import pytest
import trio

import wakeline
from tests.journal.postgres.rig import eventually, require
from tests.runtime.server import agents
from tests.runtime.server.host import AGENTS, TOKEN, client, read_until
from wakeline_journal.reader import pages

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
                [entry.body async for page in pages(journal, info.id) for entry in page],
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


async def records_of(url, session, kind):
    async with wakeline.open_runtime(journal=url, readonly=True) as runtime:
        return [each for each in await runtime.session(session).records() if each.kind == kind]


async def test_commands_run_and_deliver(cli, url):
    await cli("run", "refund A1", "-s", "s", "--agent", AGENT, code=3)
    await cli("approve", "s")
    await cli("send", "s", "refund B2")
    await cli("resume", "s", "--agent", AGENT, code=3)
    await cli("deny", "s", "--reason", "too late")
    await cli("send", "s", "ask Who?")
    await cli("resume", "s", "--agent", AGENT, code=3)
    question = (await records_of(url, "s", "decision_requested"))[-1]
    await cli("answer", "s", str(question.seq), "Ada")
    assert b"Who?: Ada" in (await cli("resume", "s", "--agent", AGENT))[0]
    await cli("send", "s", "Never mind.")
    await cli("cancel", "s")
    async with wakeline.open_runtime(agents.support(), journal=url) as runtime:
        assert (await runtime.session("s").wait()).outcome == "cancelled"
        told = [said.text for said in await runtime.session("s").messages() if said.role == "tool"]
    assert told[0] == "refunded A1"
    assert "too late" in told[1]


async def test_commands_account_debug_and_branch(cli, url):
    async with wakeline.open_runtime(agents.support(), journal=url) as runtime:
        for text in "look", "A secret.", "Goodbye.":
            await runtime.session("s").run(text)
    last = (await records_of(url, "s", "model_called"))[-1]
    assert b"A secret." in (await cli("request", "s", str(last.seq)))[0]
    for command in "cost", "why", "replay", "whatif":
        assert json.loads((await cli(command, "s", "--json"))[0].splitlines()[-1])
    await cli("fork", "s", "--as", "branch")
    secret = (await records_of(url, "branch", "input_received"))[1]
    await cli("hide", "branch", str(secret.seq))
    assert [each.item for each in await records_of(url, "branch", "hidden")] == [secret.seq]
    await cli("compact", "branch", "--agent", AGENT)
    assert await records_of(url, "branch", "compaction_requested")
    assert not await records_of(url, "s", "hidden")
    await cli("verify")


@contextlib.asynccontextmanager
async def open_listening(arguments, env):
    """A command that listens, and the address that it prints."""
    command = [sys.executable, "-m", "wakeline", *arguments, "--port", "0"]
    process = await trio.lowlevel.open_process(
        command, env=os.environ | env, stdout=subprocess.PIPE
    )
    try:
        printed = b""
        while not printed.endswith(b"\n"):
            printed += await process.stdout.receive_some() or pytest.fail("it has ended")
        yield process, printed.split()[-1].decode()
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdout.aclose()


@contextlib.asynccontextmanager
async def open_serve(url, **env):
    env |= {"WAKELINE_TOKEN": TOKEN, "WAKELINE_JOURNAL": f"{url}&lease=2"}
    async with (
        open_listening(["serve", "--agent", AGENT], env) as (process, address),
        client(address) as http,
    ):
        yield process, http


async def test_the_inspector_reads_and_its_buttons_deliver(url):
    require("litestar")
    await fill(url)
    [called] = await records_of(url, "waits", "model_called")
    async with open_listening(["ui"], {"WAKELINE_JOURNAL": url}) as (_, link):
        origin, _, token = link.partition("/#token=")
        async with client(origin, {"Authorization": f"Bearer {token}"}) as http:

            async def get(route):
                return (await http.get(f"/v1/sessions{route}")).raise_for_status()

            listed = (await get("")).text
            assert all(f'"{id}"' in listed for id in ("done", "waits", "unread"))
            for route in "records", "outline", "cost", "rent", "misses", "family":
                assert (await get(f"/waits/{route}")).json()
            for route in f"requests/{called.seq}", f"requests/{called.seq}/body":
                assert "refund A1" in (await get(f"/waits/{route}")).text
            assert "Hello." in (await get("/unread/inbox")).text
            [item] = (await get("/waits")).json()["pending"]
            (await http.post(f"/v1/sessions/waits/pending/{item['id']}/approve")).raise_for_status()
            assert "approved" in (await get("/waits/inbox")).text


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
