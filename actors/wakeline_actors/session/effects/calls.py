"""Runs calls. A tool's start is on disk before the tool runs, so no effect goes unrecorded."""

import contextlib
import functools
import threading
import traceback
from collections.abc import Callable

import attrs
import trio

from wakeline_actors.callbacks import IN_TOOL, convert
from wakeline_actors.core.builders import MAY_HAVE_RUN, unfinished
from wakeline_actors.core.decide import runnable
from wakeline_actors.core.state import CallState, Stage
from wakeline_actors.live.channel import Channel
from wakeline_actors.live.events import Progress
from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.appender import Log
from wakeline_actors.session.bound_agent import BoundAgent
from wakeline_actors.session.effects.checks import CallChecker
from wakeline_actors.session.effects.results import ResultWriter
from wakeline_actors.session.effects.subagents import Subagents
from wakeline_actors.session.signals import Signals
from wakeline_actors.tools.fence import Fence
from wakeline_actors.tools.protocol import Defer, Tool, ToolContext, ToolError, ToolOutput
from wakeline_actors.tools.subagent import Subagent
from wakeline_journal.errors import InvalidInput
from wakeline_journal.protocol import Journal
from wakeline_journal.records import DecisionRequested, Json, Need, ToolStarted

MAX_PARALLEL = 64
MAX_STARTS = 3
_NEEDS_ASYNCIO = " (the tool needs asyncio: open the runtime under it, or use --loop asyncio)"


@attrs.define(kw_only=True)
class CallRunner:
    """Runs the calls of a step, and recovers those that a crash cut off."""

    _log: Log
    _agent: BoundAgent
    _results: ResultWriter
    _checker: CallChecker
    _subagents: Subagents
    _signals: Signals
    _channel: Channel
    _journal: Journal
    _secrets: Secrets
    _resumed_at: int
    """The last seq from before this runtime took the session."""

    async def run_due(self, again: list[CallState] | None = None) -> None:
        """Run what is due, and what becomes due meanwhile. `again` were started before a crash."""
        calls, backlog = self._log.state.calls, again or []
        if len(calls) == 1:
            return await self.run_one(calls[0])
        running: set[int] = set()

        def due() -> list[CallState]:
            ready = [call for call in backlog + runnable(calls) if call.call.id not in running]
            return [] if self._signals.stopping else ready[: MAX_PARALLEL - len(running)]

        async def run(call: CallState) -> None:
            await self.run_one(call)
            running.remove(call.call.id)
            self._signals.notify()
            if running:
                await self._log.commit()  # a slow sibling must not keep this result off the disk

        async with trio.open_nursery() as nursery:
            while running or due():
                for call in due():
                    running.add(call.call.id)
                    backlog = [other for other in backlog if other is not call]
                    nursery.start_soon(run, call)
                await self._signals.wait_until(lambda: due() or not running)

    async def recover(self, lost: list[CallState]) -> None:
        """Handle calls whose outcomes are unknown.

        A call runs again only if its tool was declared safe to repeat when it started, and still
        is.
        """
        again = []
        for call in lost:
            if call.child or (call.starts < MAX_STARTS and await self._is_safe(call)):
                again.append(call)
            elif call.starts >= MAX_STARTS:
                cause = f"The runtime stopped {MAX_STARTS} times, each time"
                self._log.append(unfinished(call, cause))
            elif self._agent.blueprint.unattended:
                self._log.append(unfinished(call, "The runtime stopped"))
            else:
                self._ask(call, Need.VERDICT)
        if again:
            await self.run_due(again)

    async def _is_safe(self, call: CallState) -> bool:
        try:
            tool = await self._agent.find_tool(call)
        except ToolError:
            return call.repeatable and call.readonly  # nothing will run, and nothing was at stake
        return call.repeatable and (tool.readonly or tool.idempotent)

    async def run_one(self, call: CallState) -> None:
        try:
            tool = await self._agent.find_tool(call)
            if self._has_waited(call) and not await self._checker.recheck(call, tool):
                return None
            if isinstance(tool, Subagent):
                return await self._subagents.run(call, tool)
        except ToolError as error:
            return self._results.give(call, ToolOutput(str(error), error=True))
        if call.child:
            return self._results.give(call, ToolOutput("The agent has been removed.", error=True))
        fence = Fence(self._journal.assurance, self._log.confirm)
        self._log.append(
            ToolStarted(call.call.id, call.call.name, tool.readonly or tool.idempotent)
        )
        await self._log.commit()
        await trio.lowlevel.checkpoint_if_cancelled()
        began, raised, marked = trio.current_time(), None, IN_TOOL.set(True)
        try:
            output = await self._invoke(tool, call, fence)
        except Defer as deferral:
            return await self._defer(call, deferral.payload)
        except ToolError as error:
            output = ToolOutput(str(error), error=True)
        except Exception as error:
            output, raised = ToolOutput(_describe(error), error=True), error
        finally:
            IN_TOOL.reset(marked)
        seconds = trio.current_time() - began
        await self._results.give_hooked(call, output, error=raised, seconds=seconds)

    def _has_waited(self, call: CallState) -> bool:
        """Whether it was checked before a decision or a restart, and has had no effect yet."""
        run = self._log.state.run
        is_old = call.decided or (run and run.reply <= self._resumed_at)
        return bool(is_old) and call.stage is Stage.READY and not call.child

    async def _invoke(self, tool: Tool, call: CallState, fence: Fence) -> ToolOutput:
        described = self._agent.describe(call)
        invocation = tool.bind(described.arguments)
        context = ToolContext(
            session=self._agent.session.id,
            call=described.id,
            idempotency_key=f"{self._log.state.nonce}-{described.id}",
            context=described.context,
            deps=described.deps,
            progress=_Reporter(self._channel, self._secrets, described.id),
            secrets=self._secrets,
            journal_files=self._journal.files,
            call_user=fence.call,
        )
        if tool.timeout is None:
            return await invocation(context)
        with trio.move_on_after(tool.timeout):
            return await invocation(context)
        stopped = f"The call timed out after {tool.timeout:g} seconds."
        raise ToolError(stopped if tool.readonly else stopped + MAY_HAVE_RUN)

    async def _defer(self, call: CallState, payload: object) -> None:
        try:
            self._ask(call, Need.ANSWER, await convert(self._secrets.clean_json, payload))
        except InvalidInput as error:
            text = f"The tool ran, but could not defer its result: {error}"
            self._results.give(call, ToolOutput(text, error=True))

    def _ask(self, call: CallState, need: Need, payload: Json = None) -> None:
        arguments = dict(self._agent.describe(call).arguments)
        self._log.append(
            DecisionRequested(
                call=call.call.id,
                need=need,
                tool=call.call.name,
                arguments=arguments,
                payload=payload,
                readonly=call.readonly,
            )
        )


def _describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(_describe, error.exceptions))
    text = "".join(traceback.format_exception_only(error)).strip()
    return text + _NEEDS_ASYNCIO if "no running event loop" in text else text


@attrs.frozen
class _Reporter:
    """The callable behind `ToolContext.progress`. It may be called from any thread."""

    channel: Channel
    secrets: Secrets
    call: int
    _loop: trio.lowlevel.TrioToken = attrs.field(factory=trio.lowlevel.current_trio_token)
    _thread: int = attrs.field(factory=threading.get_ident)

    def __call__(self, text: str) -> None:
        progress = Progress(self.call, self.secrets.clean(text))
        report: Callable[[], None] = functools.partial(self.channel.report, progress)
        if threading.get_ident() == self._thread:
            report()
        else:
            with contextlib.suppress(trio.RunFinishedError):  # an abandoned thread outlived it
                self._loop.run_sync_soon(report)
