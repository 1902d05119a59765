"""Workers of several releases share a journal."""

import contextlib
import sqlite3

import pytest
import trio

import wakeline
from tests.rig import open_virtual
from wakeline.testing import ScriptedModel
from wakeline_actors.session import replay
from wakeline_journal.records import codec


@pytest.mark.parametrize("change", [b'"kind":"teleported"', b'"kind":"run_ended","undone":true'])
async def test_a_worker_leaves_alone_what_a_later_release_wrote(db, autojump_clock, change):
    agent = wakeline.Agent("a", model=ScriptedModel(lambda prompt: "ok"))
    async with open_virtual(db, agent) as runtime:
        await runtime.session("later").run("One")
        *_, before, last = await runtime.journal.read("later")
    async with open_virtual(db) as runtime:
        await runtime.session("later").send("Two")
        await runtime.session("ours", "a").send("One")
    body = last.body.replace(b'"kind":"run_ended"', change)
    with contextlib.closing(sqlite3.connect(db)) as raw, raw:
        link = codec.chain(before.hash, body)
        query = "UPDATE records SET body = ?, hash = ? WHERE session = 1 AND seq = ?"
        raw.execute(query, (body, link, last.record.seq))
        raw.execute("UPDATE sessions SET hash = ? WHERE number = 1", (link,))

    async with open_virtual(db, agent) as runtime:
        with trio.move_on_after(3600):
            await runtime.work()
        assert (await runtime.session("ours").info()).status == "completed"
        left = await runtime.session("later").info()
        assert (left.seq, left.unread, left.owned) == (last.record.seq, 1, False)
    with contextlib.closing(sqlite3.connect(db)) as raw:
        [(claims,)] = raw.execute("SELECT epoch FROM sessions WHERE number = 1")
    assert claims == 2  # the first run's, and one that found the record


async def test_a_snapshot_is_used_only_by_the_release_that_took_it(open_with, monkeypatch):
    async with open_with(wakeline.Agent("a", model=ScriptedModel("ok"))) as runtime:
        await runtime.session("s").run("Right")
        session = (await runtime.session("s").info()).incarnation
        state = await replay.load(runtime.journal, session)
        state.title = "Wrong"
        taken = replay.take_snapshot(state)

        async def snapshot(_):
            return taken

        monkeypatch.setattr(runtime.journal, "snapshot", snapshot)
        assert (await replay.load(runtime.journal, session)).title == "Wrong"
        monkeypatch.setattr(replay, "RELEASE", "99.0")
        monkeypatch.setattr(replay, "_release", replay._release.__wrapped__)
        assert (await replay.load(runtime.journal, session)).title == "Right"
