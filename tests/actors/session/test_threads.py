"""Users' plain functions cannot stall the loop, nor use up the threads of others."""

import threading

import pytest
import trio

import wakeline
from tests.rig import results_of
from wakeline import Agent, tool
from wakeline.testing import ScriptedModel, call
from wakeline_actors import threads


@pytest.fixture(autouse=True)
def _few_threads(monkeypatch):
    monkeypatch.setattr(threads, "MAX_THREADS", 2)
    monkeypatch.setattr(threads, "MAX_ABANDONED", 3)


@pytest.fixture
def never():
    yield (event := threading.Event())
    event.set()


async def test_a_tool_that_hangs_holds_up_no_other(open_with, never):
    hang = tool(lambda: never.wait(), name="hang", readonly=True)
    stuck = Agent("stuck", model=ScriptedModel([[call("hang")] * 4, "ok"]), tools=[hang])
    hello = tool(lambda: "hello", name="hello")
    well = Agent("well", model=ScriptedModel([call("hello"), "ok"]), tools=[hello])
    async with open_with(stuck, well, grace=0) as runtime:
        await runtime.session("a", stuck).send("Go.")
        assert (await runtime.session("b", well).run("Go.")).text == "ok"


async def test_abandoned_threads_free_their_places_up_to_a_bound(never):
    started = trio.Semaphore(0)

    def hang():
        trio.from_thread.run_sync(started.release)
        never.wait()

    for _ in range(3):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(threads.run_in_thread, hang, hang)
            await started.acquire()
            nursery.cancel_scope.cancel()
    with pytest.raises(RuntimeError, match="3 of its earlier calls"):
        await threads.run_in_thread(hang, hang)


def test_tools_that_wait_for_sessions_with_the_same_tool_do_not_deadlock(db):
    both = threading.Barrier(2)

    @tool(readonly=True)
    def delegate(context: wakeline.ToolContext) -> str:
        if context.session != "top":
            return "leaf"
        both.wait(60)
        return runtime.session().run("Go.").text

    agent = Agent("a", model=ScriptedModel([[call("delegate")] * 2, "ok"]), tools=[delegate])
    with wakeline.open_blocking_runtime(agent, journal=db) as runtime:
        assert runtime.session("top").run("Go.").text == "ok"
        assert len(runtime.sessions(status="completed")) == 3


async def test_a_large_result_and_a_generator_subscriber_are_read_off_the_loop(open_with):
    seen_in = []

    class Row:
        def __str__(self):
            seen_in.append(threading.get_ident())
            return "row"

    class Auditor:
        name, kinds = "auditor", ("run_ended",)

        def react(self, session, record):
            seen_in.append(threading.get_ident())
            yield wakeline.Note("seen")

    @tool
    async def query():
        """Query."""
        return [*range(3000), Row()]

    agent = Agent("a", model=ScriptedModel([call("query"), "ok"]), tools=[query])
    async with open_with(agent, subscribers=[Auditor()]) as runtime:
        await runtime.session("s").run("Go.")
        assert (await results_of(runtime.session("s")))[0].endswith('2999,"row"]')
    assert len(seen_in) == 2 and threading.get_ident() not in seen_in
