"""Requests, rebuilt and compared, and the replay of whole sessions."""

import pytest

import wakeline
from tests.rig import kinds_in
from tests.runtime.debugging.scenes import (
    DIALECTS,
    clerk,
    eventful,
    exported,
    flaky,
    imported,
    read,
    reader,
)
from wakeline import debugging
from wakeline.debugging import Fidelity
from wakeline.providers.chat.encoder import ChatEncoder
from wakeline.testing import call, open_provider

SHORT = [call("read", page=3), "Done.", "Again."]


async def bodies(journal, session):
    called = await journal.select(session, ["model_called"])
    return [await debugging.request_body(journal, session, each.record.seq) for each in called]


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_each_rebuilt_request_is_what_the_server_received(open_with, db, tmp_path, dialect):
    async with open_provider(flaky(reader)) as provider:
        await eventful(open_with, provider, dialect)
    received = sorted(request.body for request in provider.requests)  # summaries run alongside
    assert not provider.refusals

    async with open_with(readonly=True) as runtime, wakeline.open_journal(tmp_path / "b") as other:
        records = await runtime.session("book").records()
        happened = {"steered", "model_failed", "model_switched", "summarized", "hidden"}
        assert happened <= {record.kind for record in records}
        summaries = [r for r in records if r.kind == "model_called" and r.purpose == "summary"]
        assert {called.alone for called in summaries} == {True, False}

        await imported(other, await exported(runtime.journal, "book"))
        for journal in runtime.journal, other:
            assert sorted(await bodies(journal, "book")) == received
            replayed = await debugging.replay(journal, "book")
            assert replayed.exact and replayed.requests == {Fidelity.EXACT: len(received)}


async def test_a_fork_rebuilds_inherited_requests_under_its_parents_cache_key(open_with):
    agent = clerk(SHORT, dialect="responses", tools=[read])
    agent.model.target = wakeline.model("openai:scripted", window=99_000).target  # it takes a key
    async with open_with(agent) as runtime:
        await runtime.session("s").run("Hi")
        await (await runtime.session("s").fork(id="branch")).run("More")
        await runtime.delete("s")
        sent = [request.body for request in agent.model.requests]
        assert await bodies(runtime.journal, "branch") == sent
        assert (await debugging.replay(runtime.journal, "branch")).exact
    keys = {body.split(b'"prompt_cache_key":')[1][:26] for body in sent}
    assert len(keys) == 2


@pytest.mark.parametrize(
    ("version", "fidelity"), [("chat/1", Fidelity.MISMATCH), ("chat/2", Fidelity.OTHER_ENCODER)]
)
async def test_new_bytes_are_never_passed_off_as_old(open_with, monkeypatch, version, fidelity):
    monkeypatch.setattr(ChatEncoder, "version", "chat/1")
    async with open_with(clerk(SHORT, tools=[read])) as runtime:
        await runtime.session("s").run("Hi")
        first, second = await kinds_in(runtime.session("s"), "model_called")
        message = ChatEncoder.message
        monkeypatch.setattr(ChatEncoder, "version", version)
        monkeypatch.setattr(ChatEncoder, "message", lambda *a: message(*a).replace(b"word", b"w"))

        replayed = await debugging.replay(runtime.journal, "s")
        assert replayed.requests == {Fidelity.EXACT: 1, fidelity: 1}
        assert [each.called for each in replayed.first_inexact] == [second]
        assert (await debugging.replay(runtime.journal, "s", first.seq)).exact
        with pytest.raises(debugging.NotExact, match=f"request {second.seq} .* chat/1 wrote it"):
            await debugging.request_body(runtime.journal, "s", second.seq)


async def test_a_replay_encodes_each_message_once(open_with, monkeypatch):
    script = [*(call("read", page=page) for page in range(3, 33)), "Done."]
    async with open_with(clerk(script, tools=[read])) as runtime:
        await runtime.session("s").run("Hi")
        encoded, message = [], ChatEncoder.message
        monkeypatch.setattr(ChatEncoder, "message", lambda *a: encoded.append(1) or message(*a))
        assert (await debugging.replay(runtime.journal, "s")).exact
    assert len(encoded) == 1 + 2 * 30


async def test_a_reply_stands_for_its_request_and_other_records_point_to_the_next(open_with):
    agent = clerk("Hello.")
    async with open_with(agent) as runtime:
        await runtime.session("s").run("Hi")
        called, reply = await kinds_in(runtime.session("s"), "model_called", "model_returned")
        body = await debugging.request_body(runtime.journal, "s", reply.seq)
        assert body == agent.model.requests[0].body
        with pytest.raises(wakeline.InvalidInput, match=f"the next is at {called.seq}"):
            await debugging.request_body(runtime.journal, "s", 2)
        with pytest.raises(wakeline.InvalidInput, match="and no 99"):
            await debugging.request_body(runtime.journal, "s", 99)


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_diff_names_the_parts_that_changed(open_with, dialect):
    for instructions, tools in ("One.\nTwo.", [read]), ("One.\nThree.", []):
        agent = clerk(SHORT, dialect=dialect, instructions=instructions, tools=tools)
        async with open_with(agent) as runtime:
            await runtime.session("s").run("Hi")
    async with open_with() as runtime:
        one, two, three = (r.seq for r in await kinds_in(runtime.session("s"), "model_called"))
        grown = await debugging.request_diff(runtime.journal, "s", one, two)
        moved = await debugging.request_diff(runtime.journal, "s", two, three)
        assert not (await debugging.request_diff(runtime.journal, "s", two, two)).changes
    assert grown.extends and not moved.extends
    assert [c.change for c in grown.changes if c.part != "cache marks"] == ["added", "added"]
    assert ("tool read", "removed") in [(c.part, c.change) for c in moved.changes]
    assert "\n   One.\n-  Two.\n+  Three." in str(moved)
