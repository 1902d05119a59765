"""Several runtimes on one journal, in this process."""

import contextlib

import pytest
import trio

import wakeline
from tests.journal.postgres.rig import eventually
from tests.journal.postgres.wire import open_wire
from tests.rig import Gate, until
from wakeline.testing import Reply, ScriptedModel, call
from wakeline_actors.live import remote
from wakeline_actors.supervisor import journal_watcher

pytestmark = pytest.mark.usefixtures("no_crashes")


class Dictated(ScriptedModel):
    """Streams what the test dictates, and then finishes with the script's reply."""

    def __init__(self, script):
        super().__init__(script)
        self.dictate, self._dictated = trio.open_memory_channel(10)

    async def complete(self, request, on_text):
        async for text in self._dictated:
            on_text(text)
        return await super().complete(request, lambda text: None)


@pytest.fixture
def no_polling(monkeypatch, server):
    monkeypatch.setattr(journal_watcher, "ROUND_SECONDS", 3600)
    monkeypatch.setattr("wakeline_journal.postgres.journal.UNHINTED_SECONDS", 3600)


@pytest.fixture
def no_hints(monkeypatch, server):
    monkeypatch.setattr("wakeline_journal.postgres.hints.Hints.post", lambda *_: None)


@contextlib.asynccontextmanager
async def open_worker(url, agent, **options):
    async with (
        wakeline.open_runtime(agent, journal=url, grace=0, **options) as runtime,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(runtime.work)
        yield runtime
        nursery.cancel_scope.cancel()


async def live_text(events, chars):
    text = ""
    while len(text) < chars:
        event = await anext(events)
        assert event.kind != "model_returned"
        text += event.text if isinstance(event, wakeline.TextDelta) else ""
    return text


@pytest.mark.parametrize("lacking", ["no_polling", "no_hints"])
async def test_any_runtime_takes_messages_and_decisions_for_any_session(
    url, request, monkeypatch, lacking
):
    monkeypatch.setattr(journal_watcher, "ROUND_SECONDS", 0.1)
    request.getfixturevalue(lacking)
    gate = Gate()

    @wakeline.tool(approval=True)
    async def refund() -> None:
        """Pay back."""
        await gate()

    agent = wakeline.Agent("a", model=ScriptedModel([call("refund"), "Done."]), tools=[refund])
    async with open_worker(url, agent), wakeline.open_runtime(journal=url) as front:
        session = front.session("s", "a")
        [asked] = (await session.run("Refund me.")).pending
        await session.approve(asked.id)
        await gate.reached.wait()
        await session.cancel()
        assert (await session.wait()).outcome == "cancelled"


async def test_text_reaches_a_listener_elsewhere_while_it_is_written(url, no_polling):
    early, late = "Once upon a time, ", '\0\U0001f30a"' * 4000
    model = Dictated(early + late + " The end.")
    async with (
        open_worker(url, wakeline.Agent("a", model=model)),
        wakeline.open_runtime(journal=url) as front,
        wakeline.open_runtime(journal=url, readonly=True) as latecomer,
        front.session("s", "a").stream("A story.") as events,
    ):
        await model.dictate.send(early)
        assert await live_text(events, len(early)) == early
        joined = latecomer.session("s").follow()
        assert await live_text(joined, len(early)) == early
        await model.dictate.send(late)
        assert await live_text(events, len(late)) == await live_text(joined, len(late)) == late
        model.dictate.close()
        rest = [event async for event in events]
        assert [e.text for e in rest if isinstance(e, wakeline.TextDelta)] == [" The end."]
        assert "draft_voided" not in [event.kind for event in rest]


@pytest.mark.parametrize("missed", ["", " two"])
async def test_a_listener_who_comes_back_gets_the_draft_from_its_start(url, missed):
    """The model writes nothing after the listener is back, so no new text shows it the gap."""
    model = Dictated("one two")
    async with (
        open_worker(url, wakeline.Agent("a", model=model)),
        wakeline.open_runtime(journal=url) as front,
        wakeline.open_runtime(journal=url) as witness,
    ):
        await front.session("s", "a").send("Count.")
        await model.dictate.send("one")
        assert await live_text(front.session("s").follow(), 3) == "one"
        await eventually(lambda: not front.supervisor.channels)
        await model.dictate.send(missed)
        draft = "one" + missed
        assert await live_text(witness.session("s").follow(), len(draft)) == draft
        await trio.sleep(2 * remote.TICK_SECONDS)  # lets the text for the witness go by
        assert await live_text(front.session("s").follow(), len(draft)) == draft


async def test_text_that_is_lost_on_the_way_arrives_while_the_model_pauses(url, monkeypatch):
    from wakeline_journal.postgres.relay import PostgresRelay

    hear_news, lost = PostgresRelay.hear_news, []

    def lose_once(relay, told):
        if not lost and getattr(told.news, "text", "").endswith("two"):
            return lost.append(told)
        hear_news(relay, told)

    monkeypatch.setattr(PostgresRelay, "hear_news", lose_once)
    model = Dictated("one two")
    async with (
        open_worker(url, wakeline.Agent("a", model=model)),
        wakeline.open_runtime(journal=url) as front,
        front.session("s", "a").stream("Count.") as events,
    ):
        await model.dictate.send("one")
        assert await live_text(events, 3) == "one"
        await model.dictate.send(" two")
        assert await live_text(events, 4) == " two"
    assert lost


async def test_a_draft_is_shown_after_records_that_were_written_during_it(url):
    model = Dictated("one two")
    async with (
        open_worker(url, wakeline.Agent("a", model=model)),
        wakeline.open_runtime(journal=url) as front,
    ):
        session = front.session("s", "a")
        await session.send("Count.")
        first = session.follow()
        await model.dictate.send("one")
        assert await live_text(first, 3) == "one"
        await session.send("And then stop.")
        while (await anext(first)).kind != "input_received":
            pass
        assert await live_text(session.follow(), 3) == "one"


async def test_a_finished_reply_is_not_shown_again_as_a_draft(url):
    model = Dictated("whole")
    async with (
        open_worker(url, wakeline.Agent("a", model=model)),
        wakeline.open_runtime(journal=url) as front,
    ):
        session = front.session("s", "a")
        await session.send("Say it.")
        first = session.follow()
        await model.dictate.send("who")
        await live_text(first, 3)
        model.dictate.close()
        await session.wait()
        second = session.follow(after=(await session.info()).seq - 1)
        assert [event.kind for event in await second.batch()] == ["run_ended"]


async def test_a_tools_progress_reaches_a_listener_elsewhere(url):
    @wakeline.tool
    async def dig(context: wakeline.ToolContext) -> None:
        """Dig."""
        while True:
            context.progress("deeper")
            await trio.sleep(0.02)

    agent = wakeline.Agent("a", model=ScriptedModel(call("dig")), tools=[dig])
    async with open_worker(url, agent), wakeline.open_runtime(journal=url) as front:
        await front.session("s", "a").send("Dig.")
        assert (await until(front.session("s"), "progress")).text == "deeper"


async def test_a_run_that_nobody_else_follows_sends_no_hints(server, url, admin):
    agent = wakeline.Agent("a", model=ScriptedModel(Reply("Some words to stream.", pace=0.02)))
    async with open_wire(server, url) as wire, open_worker(wire.url, agent) as runtime:
        await eventually(lambda: b"Hello" in wire.answered)
        wire.sent.clear()
        async with runtime.session("s").stream("Speak.") as events:
            assert "text_delta" in [event.kind async for event in events]
        [(channel,)] = admin("SELECT channel FROM wakeline")
        assert channel.encode() not in wire.sent


@pytest.mark.parametrize("max_active", [None, 10])
async def test_a_backlog_is_shared_among_workers(url, max_active):
    agent = wakeline.Agent("a", model=ScriptedModel(Reply("Done.", delay=0.05)))
    async with (
        wakeline.open_runtime(journal=url) as front,
        wakeline.open_runtime(agent, journal=url, max_active=max_active) as one,
        wakeline.open_runtime(agent, journal=url, max_active=max_active) as two,
        trio.open_nursery() as working,
    ):
        sessions = [front.session(f"s{number}", "a") for number in range(200)]
        async with trio.open_nursery() as nursery:
            for session in sessions:
                nursery.start_soon(session.send, "Go.")
        working.start_soon(one.work)
        working.start_soon(two.work)

        def shares():
            return [runtime.health().records["run_ended"] for runtime in (one, two)]

        await eventually(lambda: sum(shares()) == len(sessions))
        assert min(shares()) >= len(sessions) / 5
        working.cancel_scope.cancel()


async def test_an_overtaken_owners_tool_is_stopped_and_its_caller_still_answered(url, admin):
    started, stopped, results = [], trio.Event(), []

    @wakeline.tool(readonly=True)
    async def search(context: wakeline.ToolContext) -> None:
        """Search."""
        started.append(context.deps)
        try:
            await trio.sleep(3600 * (context.deps == "stale"))
        except trio.Cancelled:
            stopped.set()
            raise

    async def ask():
        results.append(await stale.session("s").run("Find it."))

    agent = wakeline.Agent("a", model=ScriptedModel([call("search"), "Found."]), tools=[search])
    async with (
        wakeline.open_runtime(agent, journal=f"{url}&lease=600", deps="stale") as stale,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(ask)
        await eventually(lambda: started)
        admin("DELETE FROM workers")
        async with open_worker(url, agent, deps="fresh"):
            await stopped.wait()
            await eventually(lambda: results)
    assert (started, results[0].text) == (["stale", "fresh"], "Found.")
