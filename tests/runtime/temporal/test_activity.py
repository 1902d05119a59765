import asyncio
import contextlib
import functools
import sys
import uuid

import pytest

import wakeline
from tests.journal.postgres.rig import DEADLINE, require
from wakeline.testing import Failure, ScriptedModel, call, serve_provider

require("temporalio")

from temporalio.client import Client, WorkflowFailureError  # noqa: E402
from temporalio.exceptions import ApplicationError, is_cancelled_exception  # noqa: E402
from temporalio.testing import ActivityEnvironment  # noqa: E402
from temporalio.worker import Replayer, Worker  # noqa: E402

from tests.runtime.temporal.workflows import (  # noqa: E402
    Bare,
    Impatient,
    OneTurn,
    Series,
)
from wakeline.temporal import Turn, WakelinePlugin  # noqa: E402
from wakeline.temporal.activities import Activities  # noqa: E402


def under_asyncio(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), DEADLINE))

    return run


async def until(condition):
    while not await condition():  # noqa: ASYNC110
        await asyncio.sleep(0.05)


class Desk:
    """A client, a queue of its own, and a runtime whose tool `hold` waits to be let go."""

    def __init__(self, client):
        self.client, self.queue, self.runtime = client, uuid.uuid4().hex, None
        self.holds, self.holding, self.let_go = 0, asyncio.Event(), asyncio.Event()

    def worker(self):
        return Worker(
            self.client,
            task_queue=self.queue,
            workflows=[OneTurn, Bare, Impatient, Series],
            plugins=[WakelinePlugin(self.runtime)],
            max_cached_workflows=0,
        )

    async def start(self, workflow, *args):
        id = uuid.uuid4().hex
        return await self.client.start_workflow(
            workflow.run, args=args, id=id, task_queue=self.queue
        )

    async def run(self, turn, *, give_up=False):
        return await (await self.start(OneTurn, turn, give_up)).result()

    async def failure(self, turn):
        with pytest.raises(WorkflowFailureError) as failure:
            await self.run(turn)
        return failure.value.cause.cause

    async def said(self, role):
        return [m.text for m in await self.runtime.session("s").messages() if m.role == role]

    async def ends(self):
        session = self.runtime.session("s")
        await session.wait()
        return [record.outcome for record in await session.records() if record.kind == "run_ended"]

    async def act(self, name, turn):
        """Runs an activity with no workflow, so that the test chooses what comes first."""
        return await ActivityEnvironment().run(getattr(Activities(self.runtime), name), turn)


async def attempts(handle):
    pending = (await handle.describe()).raw_description.pending_activities
    return pending[0].attempt if pending else 0


async def cancel(handle):
    await handle.cancel()
    with pytest.raises(WorkflowFailureError) as failure:
        await handle.result()
    assert is_cancelled_exception(failure.value.cause)


@wakeline.tool(approval=True)
async def refund(euros: int, why: str = "") -> str:
    """Pay back."""
    return f"paid {euros}"


@wakeline.tool
async def ask(question: str) -> str:
    """Ask a person."""
    raise wakeline.Defer(question)


@wakeline.tool
async def hold(context: wakeline.ToolContext) -> str:
    """Wait."""
    desk = context.deps
    desk.holds += 1
    desk.holding.set()
    await desk.let_go.wait()
    return "a private result"


@pytest.fixture
def open_desk(temporal, db):
    @contextlib.asynccontextmanager
    async def open_desk(script):
        desk = Desk(await Client.connect(temporal))
        agent = wakeline.Agent("a", model=ScriptedModel(script), tools=[refund, ask, hold])
        async with wakeline.open_runtime(agent, journal=db, deps=desk, grace=0) as desk.runtime:
            yield desk

    return open_desk


def hold_once(prompt):
    return "Done." if prompt.results else call("hold")


@under_asyncio
async def test_the_history_holds_the_turns_ends_and_replays(open_desk):
    async with open_desk([call("hold"), "A long answer."]) as desk, desk.worker():
        desk.let_go.set()
        handle = await desk.start(OneTurn, Turn("s", "Hello.", reply_chars=6), False)
        result = await handle.result()
        assert (result.outcome, result.text, result.truncated) == ("completed", "A long", True)
        assert result.usage["output"] == (await desk.runtime.session("s").wait()).usage.output
    history = await handle.fetch_history()
    kept = b"".join(event.SerializeToString() for event in history.events)
    assert [text in kept for text in (b"Hello.", b"private", b"answer")] == [True, False, False]
    await Replayer(workflows=[OneTurn], plugins=[WakelinePlugin()]).replay_workflow(history)


@under_asyncio
async def test_decisions_go_back_and_the_turn_is_rejoined(open_desk):
    refunds = [call("refund", euros=5), call("refund", euros=500)]
    script = [
        refunds,
        call("refund", euros=1, why="x" * 300_000),
        call("ask", question="Who?"),
        "Ok",
    ]
    async with open_desk(script) as desk, desk.worker():
        assert (await desk.run(Turn("s", "Refund me."))).text == "Ok"
        paid, denied, unread, answered = await desk.said("tool")
        assert (paid, answered.replace(" ", "")) == ("paid 5", '{"to":"Who?"}')
        assert "too much" in denied
        assert "too long to read" in unread
        assert await desk.said("user") == ["Refund me."]


@under_asyncio
async def test_a_turn_that_waits_can_be_given_up(open_desk):
    async with open_desk(call("refund", euros=5)) as desk, desk.worker():
        assert (await desk.run(Turn("s", "Refund me."), give_up=True)).outcome == "cancelled"


@under_asyncio
async def test_a_turn_with_no_text_waits_for_the_run_of_its_own_message(open_desk, db):
    async def is_waiting():
        return getattr(desk.runtime.supervisor.channels.get("s"), "waiters", 0)

    async with (
        open_desk(lambda prompt: f"Noted: {prompt.user_text}") as desk,
        desk.worker(),
        wakeline.open_runtime(journal=db) as front,
    ):
        for id in "first", "second":  # before the session exists, and after it has had a run
            handle = await desk.start(OneTurn, Turn("s", id=id), False)
            await until(is_waiting)
            await front.session("s", "a").send(id, id=id)
            assert (await handle.result()).text == f"Noted: {id}"
        await front.session("s").send("third", id="third")
        for id in "third", "first":  # one that is yet to run, and one that is long finished
            assert (await desk.run(Turn("s", id=id))).text == f"Noted: {id}"
        nameless = await desk.failure(Turn("s"))
        assert nameless.type == "InvalidInput"
        assert "needs the id that is given to `send`" in nameless.message


@under_asyncio
async def test_cancelling_a_turn_with_no_text_cancels_only_its_own_run(open_desk):
    async with open_desk(hold_once) as desk:
        session, mine = desk.runtime.session("s"), Turn("s", id="mine")
        await session.send("Another's.")
        await desk.holding.wait()
        await desk.act("cancel_turn", mine)  # too early, which must not spoil the next
        await session.send("Mine.", id="mine")
        await session.send("A third's.")
        for _ in "the activity", "the workflow":
            await desk.act("cancel_turn", mine)
        desk.let_go.set()
        assert await desk.ends() == ["completed", "cancelled", "completed"]


@under_asyncio
async def test_a_cancelled_workflow_stops_though_its_turn_ends_before_a_heartbeat(open_desk):
    async with open_desk(hold_once) as desk, desk.worker():
        handle = await desk.start(Series, [Turn("s", "One."), Turn("s", "Two.")])
        await desk.holding.wait()
        await handle.cancel()
        desk.let_go.set()
        with pytest.raises(WorkflowFailureError) as failure:
            await handle.result()
        assert is_cancelled_exception(failure.value.cause)
        assert await desk.said("user") == ["One."]


@under_asyncio
async def test_a_cancel_that_overtakes_its_turn_still_cancels_it(open_desk):
    async with open_desk(lambda prompt: call("hold")) as desk:
        for turn in Turn("s", "Hold on.", id="message"), Turn("s", retry=True, id="retry"):
            await desk.act("cancel_turn", turn)
            assert (await desk.act("run_turn", turn)).outcome == "cancelled"
        assert await desk.ends() == ["cancelled", "cancelled"]


@pytest.mark.parametrize(("settle", "outcome"), [("cancel", "cancelled"), ("deny", "completed")])
@under_asyncio
async def test_a_decision_that_comes_too_late_rejoins_the_run(open_desk, settle, outcome):
    async with open_desk([call("refund", euros=5), "Sorry."]) as desk:
        session, turn = desk.runtime.session("s"), Turn("s", "Refund me.")
        result = await desk.act("run_turn", turn)
        [item] = result.pending
        with pytest.raises(ApplicationError, match="use approve or deny"):
            await desk.act("run_turn", turn.rejoin(result, item.resolve("applied")))
        await (session.cancel() if settle == "cancel" else session.deny(item.id))
        await session.wait()
        assert (await desk.act("run_turn", turn.rejoin(result, item.approve()))).outcome == outcome
        assert "paid 5" not in await desk.said("tool")


@under_asyncio
async def test_each_run_of_a_workflow_delivers_its_own_message(open_desk):
    async with open_desk("Noted.") as desk, desk.worker():
        await (await desk.start(Bare, Turn("s", "Again."), 1)).result()
        assert await desk.said("user") == ["Again.", "Again."]


@under_asyncio
async def test_what_a_retry_cannot_fix_is_not_retried(open_desk):
    async with open_desk([Failure(400, "no such model"), "Better."]) as desk, desk.worker():
        failed = await desk.failure(Turn("s", "Hello."))
        assert (failed.type, failed.details[0]["outcome"]) == ("RunFailed", "failed")
        assert "no such model" in failed.message
        assert (await desk.failure(Turn("s", " "))).type == "InvalidInput"
        assert (await desk.failure(Turn("s", "Hi.", context={"a": 1}))).type == "SessionMismatch"
        assert (await desk.run(Turn("s", retry=True))).text == "Better."


@under_asyncio
async def test_a_journal_that_fails_for_a_moment_is_retried(open_desk, monkeypatch):
    async def deliver_and_fail(delivery):
        monkeypatch.undo()
        await desk.runtime.journal.deliver(delivery)
        raise wakeline.StorageFailed("the answer was lost")

    async with open_desk("Noted.") as desk, desk.worker():
        monkeypatch.setattr(desk.runtime.journal, "deliver", deliver_and_fail)
        await (await desk.start(Bare, Turn("s", "Once."), 0)).result()
        assert await desk.said("user") == ["Once."]


@under_asyncio
async def test_a_cancelled_activity_cancels_its_own_run_and_no_other(open_desk):
    async with open_desk(hold_once) as desk, desk.worker():
        session = desk.runtime.session("s")
        await session.send("Another's.")
        await desk.holding.wait()
        handle = await desk.start(Bare, Turn("s", "Mine."), 0)

        async def is_queued():
            return (await session.info()).overview.queued

        await until(is_queued)
        await cancel(handle)
        desk.let_go.set()
        assert await desk.ends() == ["completed", "cancelled"]


@under_asyncio
async def test_a_cancel_between_two_attempts_cancels_the_run(open_desk):
    async def has_timed_out():
        return await attempts(handle) == 2

    async with open_desk(hold_once) as desk, desk.worker():
        handle = await desk.start(Impatient, Turn("s", "Hold on."), 3600)
        await desk.holding.wait()
        await until(has_timed_out)
        await cancel(handle)
        assert (await desk.runtime.session("s").wait()).outcome == "cancelled"


@under_asyncio
async def test_a_time_out_leaves_the_run_to_the_next_attempt(open_desk):
    async def has_timed_out_twice():
        return await attempts(handle) >= 3

    async with open_desk(hold_once) as desk, desk.worker():
        handle = await desk.start(Impatient, Turn("s", "Hold on."), 0.1)
        await until(has_timed_out_twice)
        desk.let_go.set()
        assert ((await handle.result()).text, desk.holds) == ("Done.", 1)


@under_asyncio
async def test_a_workers_shutdown_leaves_the_run_to_the_next_worker(open_desk):
    async with open_desk(hold_once) as desk:
        async with desk.worker():
            handle = await desk.start(OneTurn, Turn("s", "Hold on."), False)
            await desk.holding.wait()
        async with desk.worker():
            desk.let_go.set()
            assert ((await handle.result()).text, desk.holds) == ("Done.", 1)


@under_asyncio
async def test_a_worker_killed_in_mid_turn_costs_no_message_and_no_model_call(
    temporal, url, spawn, tmp_path
):
    async def is_charging():
        return effects.exists() and effects.read_text()

    desk, effects = Desk(await Client.connect(temporal)), tmp_path / "effects"
    with serve_provider([call("look"), call("charge"), "Paid."]) as provider:
        worker = (
            sys.executable,
            "-m",
            "tests.runtime.temporal.worker",
            temporal,
            desk.queue,
            provider.url,
        )
        first = spawn(*worker, effects, WAKELINE_JOURNAL=f"{url}&lease=2")
        handle = await desk.start(OneTurn, Turn("s", "Pay."), False)
        await until(is_charging)
        first.kill()
        spawn(*worker, effects, WAKELINE_JOURNAL=url)
        assert (await handle.result()).text == "Paid."
    assert [request.prompt.replies for request in provider.requests] == [0, 1, 2]
    assert effects.read_text() == "charged\n"
    async with wakeline.open_runtime(journal=url) as desk.runtime:
        assert await desk.said("user") == ["Pay."]
        assert "it went through" in (await desk.said("tool"))[1]
