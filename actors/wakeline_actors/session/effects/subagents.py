"""Runs a call of a subagent. The child is a durable session, which the parent only ever rejoins.

Whatever the child waits for, the parent asks for in its place, one thing at a time. Every step
here is a delivery with a fixed key, so doing it all again after a crash changes nothing.
"""

import contextlib
from decimal import Decimal

import msgspec
import trio

from wakeline_actors.supervisor.rest import wait_for_rest
from wakeline_actors.supervisor.rest import reply_text
from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.session.blueprint import NONCE_CHARS
from wakeline_actors.core.decide import MAY_HAVE_RUN
from wakeline_actors.session.effects.results import give_hooked_result, give_result
from wakeline_actors.core.limits import spending_limit
from wakeline_actors.core.state import CallState
from wakeline_actors.core.state import Run
from wakeline_actors.core.state import Stage
from wakeline_actors.session.toolbox import describe
from wakeline_actors.tools.protocol import ToolError, ToolOutput
from wakeline_actors.tools.subagent import Subagent
from wakeline_journal.errors import JournalDamaged, MessageHeld, SessionCrashed, UnknownSession
from wakeline_journal.records import codec
from wakeline_journal.records import ChildEnded, ChildStarted, Decision, ToolStarted
from wakeline_journal.records import Limits
from wakeline_journal.records import Record
from wakeline_journal.records import (
    CancelRequested,
    InputReceived,
    Outcome,
    RunEnded,
    SessionOpened,
)
from wakeline_journal.session_info import SessionInfo
from wakeline_journal.session_info import Status
from wakeline_journal.write_types import Delivery

_TASK = "task"
_CANCEL_SECONDS = 30
_LOST = (JournalDamaged, MessageHeld, SessionCrashed, UnknownSession)


async def delegate(session: OwnedSession, call: CallState, tool: Subagent) -> None:
    """Raises ToolError if the run can afford no child."""
    name = f"child-{session.state.nonce}-{call.call.id}"
    child = call.child or session.log.append(
        ChildStarted(call.call.id, name, tool.agent, _slice(session))
    )
    session.log.append(ToolStarted(call.call.id, call.call.name, repeatable=True))
    await session.log.commit()
    began = trio.current_time()
    with session.until_stopped():
        try:
            info = await _join(session, call)
        except _LOST as error:
            with contextlib.suppress(*_LOST):  # should it recover, it has nobody to work for
                await _send(session, child, CancelRequested(_TASK))
            raise ToolError(f"The agent was lost: {error}.{MAY_HAVE_RUN}") from error
        if info.overview.status is Status.WAITING:
            return _pass_up(session, call, info)
        output = await _collect(session, call, info)
        await give_hooked_result(session, call, output, seconds=trio.current_time() - began)


async def cancel_children(session: OwnedSession, calls: list[CallState]) -> None:
    await session.log.commit()
    async with trio.open_nursery() as nursery:
        for call in calls:
            nursery.start_soon(_cancel, session, call)


async def _cancel(session: OwnedSession, call: CallState) -> None:
    assert call.child
    supervisor = session.services.supervisor
    with session.until_stopped():
        try:
            with supervisor.as_child(call.child.session):
                await _send(session, call.child, CancelRequested(_TASK))
                runs_here = call.child.agent in supervisor.blueprints
                with trio.move_on_after(_CANCEL_SECONDS if runs_here else 0):
                    await _collect(session, call, await wait_for_rest(supervisor, call.child.session))
        except _LOST:
            pass  # it was never opened, or there is nothing left of it to stop
        text = f"The run was cancelled after this agent had started.{MAY_HAVE_RUN}"
        give_result(session, call, ToolOutput(text, error=True))


async def _join(session: OwnedSession, call: CallState) -> SessionInfo:
    child, state = call.child, session.state
    assert child
    supervisor = session.services.supervisor
    with supervisor.as_child(child.session):
        if call.decided and call.request and call.request.via:
            if call.decided.decision is not Decision.EXPIRED:  # the child keeps the same time
                relayed = msgspec.structs.replace(call.decided, request=call.request.via[1])
                await _send(session, child, relayed)
        else:
            nonce = codec.digest(child.session.encode())[:NONCE_CHARS]
            opening = SessionOpened(
                child.agent, nonce, state.context or None, session.id, child.limits
            )
            task = describe(session, call).arguments["task"]
            said = InputReceived(_TASK, task, source=f"agent {state.agent}")
            await _send(session, child, said, opening)
        return await wait_for_rest(supervisor, child.session)


async def _send(
    session: OwnedSession, child: ChildStarted, record: Record, opening: SessionOpened | None = None
) -> None:
    await trio.lowlevel.checkpoint_if_cancelled()
    now, parent = round(session.clock(), 3), session.claim.incarnation
    delivery = Delivery.of(child.session, record, now, opening=opening, parent=parent)
    await session.services.supervisor.deliver(delivery, _TASK)


def _pass_up(session: OwnedSession, call: CallState, child: SessionInfo) -> None:
    asked = child.overview.pending[0]
    session.log.append(msgspec.structs.replace(asked, call=call.call.id, via=(child.id, asked.seq)))


async def _collect(session: OwnedSession, call: CallState, child: SessionInfo) -> ToolOutput:
    """The child's answer. What it spent is charged to the parent's run."""
    settled = child.overview.settled
    found = await session.journal.read(child.incarnation, settled - 1, 1) if settled else []
    ended = found[0].record if found else None
    if not isinstance(ended, RunEnded):
        return ToolOutput("The agent refused the task.", error=True)
    if call.child and not call.child_ended:
        session.log.append(ChildEnded(call.call.id, ended.tally, ended.used))
    text = await reply_text(session.journal, child.incarnation, ended.reply)
    if ended.outcome is Outcome.COMPLETED:
        return ToolOutput(text)
    last = f"\nIts last words: {text}" if text.strip() else ""
    return ToolOutput(
        f"The agent did not finish: {ended.reason or ended.outcome}.{last}", error=True
    )


def _slice(session: OwnedSession) -> Limits:
    """An equal share of what the run has left, for each child that this step is still to start."""
    state, limits, run = session.state, session.definition.limits, session.state.run
    assert run
    if limits.depth == 0:
        raise ToolError("Agents are nested as deep as the limit allows. Do this yourself.")
    if spent := spending_limit(state, run):
        raise ToolError(f"No agent was started, since the run is at a limit: {spent}.")
    lent = [call.child.limits for call in state.calls if call.child and not call.child_ended]
    ways = _unstarted(session)
    children = limits.children
    if children is not None:
        children -= run.children + sum(each.children or 0 for each in lent)
        if children < 1:
            whose = "share of its parent's limit" if state.parent else "limit"
            raise ToolError(f"The run has used its {whose} of {limits.children} agents.")
    return Limits(
        steps=None,
        repeats=None,
        tokens=limits.tokens and _token_share(limits.tokens, run, lent, ways),
        cost=limits.cost and _cost_share(Decimal(str(limits.cost)), run, lent, ways),
        seconds=limits.seconds and limits.seconds - run.seconds,
        depth=limits.depth and limits.depth - 1,
        children=children and max(0, children // ways - 1),
    )


def _unstarted(session: OwnedSession) -> int:
    tools = session.blueprint.tools
    return sum(
        isinstance(tools.get(call.call.name), Subagent)
        for call in session.state.calls
        if call.child is None and call.stage is not Stage.DONE
    )


def _token_share(limit: int, run: Run, lent: list[Limits], ways: int) -> int:
    share = (limit - run.tokens - sum(each.tokens or 0 for each in lent)) // ways
    if share < 1:
        raise ToolError("No agent was started, since the run has no tokens left to share.")
    return share


def _cost_share(limit: Decimal, run: Run, lent: list[Limits], ways: int) -> Decimal:
    share = round((limit - run.spent - sum(Decimal(each.cost or 0) for each in lent)) / ways, 12)
    if share <= 0:
        raise ToolError("No agent was started, since the run has no money left to share.")
    return share
