"""Runs a call of a subagent. The child is a durable session, which the parent only ever rejoins.

Whatever the child waits for, the parent asks for in its place, one thing at a time. Every step
here is a delivery with a fixed key, so doing it all again after a crash changes nothing.
"""

import contextlib

import attrs
import msgspec
import trio

from wakeline_actors.core.builders import MAY_HAVE_RUN
from wakeline_actors.core.limits import OverBudget, subagent_limits
from wakeline_actors.core.state import CallState, Stage
from wakeline_actors.session.appender import Log
from wakeline_actors.session.blueprint import NONCE_CHARS
from wakeline_actors.session.bound_agent import BoundAgent
from wakeline_actors.session.effects.results import ResultWriter
from wakeline_actors.session.history import reply_text
from wakeline_actors.session.services import Supervision
from wakeline_actors.session.signals import Signals
from wakeline_actors.tools.protocol import ToolError, ToolOutput
from wakeline_actors.tools.subagent import Subagent
from wakeline_journal import reader
from wakeline_journal.errors import JournalDamaged, MessageHeld, SessionCrashed, UnknownSession
from wakeline_journal.protocol import Journal
from wakeline_journal.records import (
    CancelRequested,
    ChildEnded,
    ChildStarted,
    Decision,
    InputReceived,
    Limits,
    Outcome,
    Record,
    RunEnded,
    SessionOpened,
    ToolStarted,
    codec,
)
from wakeline_journal.session_info import SessionInfo, Status
from wakeline_journal.write_types import Delivery

_TASK = "task"
_CANCEL_SECONDS = 30
_LOST = (JournalDamaged, MessageHeld, SessionCrashed, UnknownSession)


@attrs.define(kw_only=True)
class Subagents:
    """Starts, rejoins and cancels the sessions of a run's subagents."""

    _log: Log
    _agent: BoundAgent
    _results: ResultWriter
    _signals: Signals
    _supervisor: Supervision
    _journal: Journal

    async def run(self, call: CallState, tool: Subagent) -> None:
        """Raises ToolError if the run can afford no child."""
        name = f"child-{self._log.state.nonce}-{call.call.id}"
        child = call.child or self._log.append(
            ChildStarted(call=call.call.id, session=name, agent=tool.agent, limits=self._slice())
        )
        self._log.append(ToolStarted(call.call.id, call.call.name, repeatable=True))
        await self._log.commit()
        began = trio.current_time()
        with self._signals.until_stopped():
            try:
                info = await self._join(call)
            except _LOST as error:
                with contextlib.suppress(*_LOST):  # should it recover, it has nobody to work for
                    await self._send(child, CancelRequested(_TASK))
                if isinstance(error, MessageHeld) and error.delivery_id == _TASK:
                    raise ToolError(f"The agent did not begin, since {error.args[2]}.") from error
                raise ToolError(f"The agent was lost: {error}.{MAY_HAVE_RUN}") from error
            if info.overview.status is Status.WAITING:
                return self._pass_up(call, info)
            output = await self._collect(call, info)
            await self._results.give_hooked(call, output, seconds=trio.current_time() - began)

    async def cancel(self, calls: list[CallState]) -> None:
        await self._log.commit()
        async with trio.open_nursery() as nursery:
            for call in calls:
                nursery.start_soon(self._cancel, call)

    async def _cancel(self, call: CallState) -> None:
        assert call.child
        supervisor = self._supervisor
        with self._signals.until_stopped():
            try:
                with supervisor.as_child(call.child.session):
                    await self._send(call.child, CancelRequested(_TASK))
                    runs_here = call.child.agent in supervisor.blueprints
                    with trio.move_on_after(_CANCEL_SECONDS if runs_here else 0):
                        await self._collect(
                            call, await supervisor.wait_for_rest(call.child.session)
                        )
            except _LOST:
                pass  # it was never opened, or there is nothing left of it to stop
            text = f"The run was cancelled after this agent had started.{MAY_HAVE_RUN}"
            self._results.give(call, ToolOutput(text, error=True))

    async def _join(self, call: CallState) -> SessionInfo:
        child, state = call.child, self._log.state
        assert child
        supervisor = self._supervisor
        with supervisor.as_child(child.session):
            if call.decided and call.request and call.request.via:
                if call.decided.decision is not Decision.EXPIRED:  # the child keeps the same time
                    relayed = msgspec.structs.replace(call.decided, request=call.request.via[1])
                    await self._send(child, relayed)
            else:
                nonce = codec.digest(child.session.encode())[:NONCE_CHARS]
                opening = SessionOpened(
                    agent=child.agent,
                    nonce=nonce,
                    context=state.context or None,
                    parent=self._agent.session.id,
                    allowance=child.limits,
                )
                task = self._agent.describe(call).arguments["task"]
                said = InputReceived(_TASK, task, source=f"agent {state.agent}")
                await self._send(child, said, opening)
            return await supervisor.wait_for_rest(child.session)

    async def _send(
        self, child: ChildStarted, record: Record, opening: SessionOpened | None = None
    ) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        now, parent = round(self._log.now(), 3), self._agent.session
        delivery = Delivery.of(child.session, record, now, opening=opening, parent=parent)
        await self._supervisor.deliver(delivery, _TASK)

    def _pass_up(self, call: CallState, child: SessionInfo) -> None:
        asked = child.overview.pending[0]
        self._log.append(
            msgspec.structs.replace(asked, call=call.call.id, via=(child.id, asked.seq))
        )

    async def _collect(self, call: CallState, child: SessionInfo) -> ToolOutput:
        """The child's answer. What it spent is charged to the parent's run."""
        ended = await reader.record_at(self._journal, child.incarnation, child.overview.settled)
        if not isinstance(ended, RunEnded):
            return ToolOutput("The agent refused the task.", error=True)
        if call.child and not call.child_ended:
            self._log.append(ChildEnded(call.call.id, ended.tally, ended.used))
        text = await reply_text(self._journal, child.incarnation, ended.reply)
        if ended.outcome is Outcome.COMPLETED:
            return ToolOutput(text)
        last = f"\nIts last words: {text}" if text.strip() else ""
        return ToolOutput(
            f"The agent did not finish: {ended.reason or ended.outcome}.{last}", error=True
        )

    def _slice(self) -> Limits:
        tools = self._agent.blueprint.tools
        waiting = [
            call
            for call in self._log.state.calls
            if not call.child and call.stage is not Stage.DONE
        ]
        ways = sum(isinstance(tools.get(call.call.name), Subagent) for call in waiting)
        try:
            return subagent_limits(self._log.state, ways)
        except OverBudget as error:
            raise ToolError(str(error)) from None
