"""Deleting, forking and exporting lose nothing that was acknowledged."""

import apsw
import pytest
import trio

import wakeline
from tests.rig import Gate, open_virtual, virtual_now
from wakeline import Agent, keeping, tool
from wakeline.testing import ScriptedModel, call

REFUND = tool(lambda: "paid", name="refund", approval=True)


class Ledger:
    name, kinds = "ledger", ("rent",)

    def __init__(self, seconds=1):
        self.seconds, self.seen = seconds, []

    async def react(self, session, record):
        await trio.sleep(self.seconds)
        self.seen.append((session.id, record.seq))


def lead():
    helper = Agent("helper", model=ScriptedModel("done"))
    return Agent("a", model=ScriptedModel([call("helper", task="Go."), "ok", "ok"]), tools=[helper])


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_subscribers_catch_up_before_a_family_is_deleted(db, autojump_clock, elsewhere):
    ledger = Ledger()
    async with open_virtual(db, lead(), subscribers=[ledger]) as runtime, open_virtual(db) as other:
        await runtime.session("s").run("Go.")
        assert len(await (other if elsewhere else runtime).delete("s")) == 2
        assert len(ledger.seen) == 3


async def test_a_subscriber_that_hangs_delays_a_deletion_by_ten_seconds(db, autojump_clock):
    async with open_virtual(db, lead(), subscribers=[Ledger(50)]) as runtime:
        await runtime.session("s").run("Go.")
        began = trio.current_time()
        assert "s" in await runtime.delete("s")
        assert trio.current_time() - began == pytest.approx(10)


async def test_a_running_tool_does_not_delay_a_deletion(db, autojump_clock):
    gate = Gate()
    agent = Agent("a", model=ScriptedModel([call("wait")]), tools=[tool(gate, name="wait")])
    async with open_virtual(db, agent) as runtime:
        await runtime.session("s").send("Go.")
        await gate.reached.wait()
        began = trio.current_time()
        assert await runtime.delete("s") == ["s"]
        assert trio.current_time() - began < 1


async def test_losing_the_caches_repeats_no_reaction(db, autojump_clock):
    ledger = Ledger()
    for _ in range(2):
        async with open_virtual(
            db, Agent("a", model=ScriptedModel("ok")), subscribers=[ledger]
        ) as runtime:
            await runtime.session("s").run("Go.")
        connection = apsw.Connection(str(db))
        connection.execute("UPDATE sessions SET overview = x'00'; DELETE FROM snapshots")
        connection.close()
    assert len(ledger.seen) == len(set(ledger.seen)) == 2


async def pure_but_async(session, record): ...
async def async_generator(session, record):
    yield


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"react": pure_but_async, "pure": True}, "plain def"),
        ({"react": async_generator}, "async generator"),
        ({}, "no method"),
        ({"react": print, "kinds": "rent"}, "give a list"),
    ],
)
async def test_a_subscriber_that_could_never_run_is_refused(open_with, parts, cause):
    with pytest.raises(wakeline.InvalidInput, match=cause):
        async with open_with(subscribers=[type("Odd", (), {"name": "odd", **parts})()]):
            pass


async def test_retention_spares_what_is_unfinished_or_has_just_been_used(db, autojump_clock):
    model = ScriptedModel(lambda prompt: call("refund") if prompt.user_text == "Pay." else "ok")
    async with open_virtual(db, Agent("a", model=model, tools=[REFUND])) as runtime:
        for id, text in ("done", "Hi."), ("back", "Hi."), ("waits", "Pay."), ("queued", "Pay."):
            await runtime.session(id).run(text)
        await runtime.session("queued").run("And then?")
        await trio.sleep(1)
        before = virtual_now()
        chosen = [info.id for info in await keeping.matching(runtime.journal, before=before)]
        assert chosen == ["back", "done"]
        await runtime.session("back").send("One more thing.")
        assert await runtime.delete(*chosen, idle_since=before) == ["done"]


async def test_a_fork_knows_the_messages_that_it_copied_and_not_those_it_dropped(open_with):
    model = ScriptedModel(lambda prompt: call("refund") if prompt.user_text == "Pay." else "ok")
    async with open_with(Agent("a", model=model, tools=[REFUND])) as runtime:
        session = runtime.session("s")
        for text in "Hello.", "Pay.", "Queued.":
            await session.run(text, id=text)
        fork = await (await session.fork()).fork()
        for text in "Hello.", "Queued.":
            assert (await fork.run(text, id=text)).text == "ok"
        said = [message.text for message in await fork.messages() if message.role == "user"]
        assert said == ["Hello.", "Pay.", "Queued."]


@pytest.mark.parametrize("redact", [False, True])
@pytest.mark.parametrize("victim", ["0", "1", "2"])
async def test_an_export_of_everything_outlasts_a_deletion(open_with, tmp_path, victim, redact):
    agent = Agent("a", model=ScriptedModel("ok"), instructions="A prompt that all of them share.")
    async with open_with(agent) as runtime:
        for id in "012":
            await runtime.session(id).run("Go.")
        read, reads = runtime.journal.read, 0

        async def delete_in_mid_read(session, *args):
            nonlocal reads
            reads += session.id == victim
            if session.id == victim and reads == 1 + redact:
                await runtime.journal.delete([victim])
            return await read(session, *args)

        runtime.journal.read = delete_in_mid_read
        lines = [line async for line in keeping.export(runtime.journal, redact=redact)]
    (file := tmp_path / "all.jsonl").write_bytes(b"".join(lines))
    async with wakeline.open_journal(tmp_path / "copy.db") as copy:
        assert await keeping.import_file(copy, file) == [id for id in "012" if id != victim]


async def test_a_deletion_spares_a_session_that_took_the_id_while_it_waited(db, autojump_clock):
    async with (
        open_virtual(db, lead(), subscribers=[Ledger(50)]) as runtime,
        open_virtual(db, lead()) as other,
    ):
        await runtime.session("s").run("Go.")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(runtime.delete, "s")
            await trio.sleep(1)
            await other.journal.delete(["s"])
            await other.session("s", context={"tenant": "next"}).run("Go.")
        assert (await other.session("s").info()).context == {"tenant": "next"}
