"""The activities. Every step in them has a fixed key, so that a retry repeats nothing."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, assert_never

import msgspec
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.plugin import SimplePlugin
from temporalio.worker import WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

import wakeline
from wakeline.api.runtime import Runtime
from wakeline.temporal.turns import CANCEL_TURN, RUN_TURN, Decision, Pending, Turn, TurnResult
from wakeline_journal.names import checked_name
from wakeline_journal.records import RetryRequested
from wakeline_journal.session_info import STOPPED
from wakeline_journal.write_types import Delivery

_PENDING_BYTES = 200_000
"""For all of a result's pending calls. Temporal takes no payload over 2 MB."""
_HEARTBEAT_SECONDS = 1.0
_PASSING = (
    wakeline.StorageFailed,
    wakeline.MessageHeld,
    wakeline.QueueFull,
    wakeline.RuntimeClosed,
    wakeline.SessionCrashed,
)


class Activities:
    """The Temporal activities that run and cancel turns on one runtime."""

    def __init__(self, runtime: wakeline.Runtime) -> None:
        if runtime.dispatch is None:
            raise wakeline.InvalidInput("Temporal needs a runtime that was opened under asyncio")
        self._runtime = runtime
        self._dispatch = runtime.dispatch

    @activity.defn(name=RUN_TURN)
    async def run_turn(self, turn: Turn) -> TurnResult:
        if turn.delivers and not turn.id:
            turn = dataclasses.replace(turn, id=_derived_id(activity.info()))
        with _heartbeats(), _as_failures():
            try:
                return _result(turn, await self._run(turn))
            except wakeline.RunFailed as failure:
                details = _result(turn, failure.result)
                raise ApplicationError(
                    str(failure), details, type="RunFailed", non_retryable=True
                ) from None
            except asyncio.CancelledError:
                # After a shutdown or a time-out, the next attempt wants the run as it is.
                if (why := activity.cancellation_details()) and why.cancel_requested:
                    await self._cancel(turn)
                raise

    @activity.defn(name=CANCEL_TURN)
    async def cancel_turn(self, turn: Turn) -> None:
        with _as_failures():
            await self._cancel(turn)

    async def _run(self, turn: Turn) -> wakeline.Result[Any]:
        if turn.retry and turn.text is not None:
            raise wakeline.InvalidInput("a turn that retries a run has no text")
        session, id = self._session(turn), _id_of(turn)
        for decision in turn.decisions:
            await _decide_if_pending(session, decision)
        if turn.text is not None:
            return await session.run(turn.text, id)
        return await (session.retry(id) if turn.retry else session.result(id))

    async def _cancel(self, turn: Turn) -> None:
        """Cancel a turn's run.

        The turn's own delivery is made first, since an attempt that is still on its way could
        otherwise make it after the cancel.
        """
        session, id = self._session(turn), _id_of(turn)
        with contextlib.suppress(wakeline.UnknownSession):
            if turn.text is not None:
                await session.send(turn.text, id=id)
            elif turn.retry and (await session.info()).status in STOPPED:
                await self._send_retry(session.id, id)
            await session.cancel(id)

    async def _send_retry(self, session: str, id: str) -> None:
        supervisor = self._runtime.supervisor
        now = round(supervisor.services.clock(), 3)
        delivery = Delivery.of(session, RetryRequested(id), now)
        await self._dispatch(functools.partial(supervisor.deliver, delivery))

    def _session(self, turn: Turn) -> wakeline.Session[Any]:
        return self._runtime.session(turn.session, turn.agent, turn.context)


def _id_of(turn: Turn) -> str:
    if turn.id:
        return checked_name("a delivery id", turn.id)
    if turn.delivers:
        raise wakeline.InvalidInput("a turn to cancel needs its id; see Turn.rejoin")
    raise wakeline.InvalidInput(
        f"a turn of session {turn.session!r} has no text, so it needs the id that is given to"
        " `send`: Turn(session, id=...)"
    )


async def _decide_if_pending(session: wakeline.Session[Any], made: Decision) -> None:
    """Deliver a decision, unless a cancel, an expiry or someone else has settled the item.

    In that case the run's result tells how it was settled.
    """
    try:
        await _decide(session, made)
    except (wakeline.NotPending, wakeline.DeliveryConflict):
        if any(item.id == made.id for item in await session.pending()):
            raise  # it is the wrong kind of decision


async def _decide(session: wakeline.Session[Any], made: Decision) -> None:
    match made.decision:
        case "approved":
            await session.approve(made.id, made.by)
        case "denied":
            await session.deny(made.id, made.value, made.by)
        case "answered":
            await session.answer(made.id, made.value, made.by)
        case "applied" | "not_applied" | "unknown":
            await session.resolve(made.id, made.decision, made.value, made.by)
        case _:
            assert_never(made.decision)


def _derived_id(info: activity.Info) -> str:
    """A delivery id that is the same for each attempt of an activity.

    It has the run's id and not the workflow's, since each run counts its activities from 1 again.
    """
    return f"temporal-{info.workflow_run_id or info.activity_run_id}-{info.activity_id}"


def _result(turn: Turn, result: wakeline.Result[Any]) -> TurnResult:
    text = result.text[: max(0, turn.reply_chars)]
    return TurnResult(
        session=result.session,
        id=turn.id or "",
        outcome=result.outcome.value,
        text=text,
        truncated=len(text) < len(result.text),
        pending=[_pending(item, _PENDING_BYTES // len(result.pending)) for item in result.pending],
        usage=None if result.usage is None else msgspec.structs.asdict(result.usage),
        cost=None if result.cost is None else str(result.cost),
        currency=result.currency,
    )


def _pending(item: wakeline.Pending, room: int) -> Pending:
    fits = len(msgspec.json.encode([item.arguments, item.payload])) <= room
    arguments, payload = (item.arguments, item.payload) if fits else (None, None)
    return Pending(
        id=item.id,
        kind=item.kind.value,
        tool=item.tool,
        arguments=arguments,
        payload=payload,
        expires=item.expires,
    )


@contextlib.contextmanager
def _heartbeats() -> Iterator[None]:
    """Send heartbeats during the block, since a cancel reaches an activity only in answer to one.

    The SDK throttles them.
    """
    timeout = activity.info().heartbeat_timeout
    pause = min(_HEARTBEAT_SECONDS, timeout.total_seconds() / 4) if timeout else _HEARTBEAT_SECONDS

    async def beat() -> None:
        while True:
            activity.heartbeat()
            await asyncio.sleep(pause)

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()


@contextlib.contextmanager
def _as_failures() -> Iterator[None]:
    try:
        yield
    except wakeline.WakelineError as error:
        kind, lasting = type(error).__name__, not isinstance(error, _PASSING)
        raise ApplicationError(str(error), type=kind, non_retryable=lasting) from None


class WakelinePlugin(SimplePlugin):
    """Lets sandboxed workflows import `wakeline` and, given a runtime, runs their turns on it."""

    def __init__(self, runtime: Runtime | None = None) -> None:
        made = Activities(runtime) if runtime else None
        activities = [made.run_turn, made.cancel_turn] if made else None
        super().__init__("wakeline", activities=activities, workflow_runner=_passing_through)


def _passing_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    restrictions = runner.restrictions.with_passthrough_modules("wakeline")
    return dataclasses.replace(runner, restrictions=restrictions)
