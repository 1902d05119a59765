"""Runs calls. A tool's start is on disk before the tool runs, so no effect goes unrecorded."""

import contextlib
import functools
import threading
import traceback
from collections.abc import Callable

import attrs
import trio

from wakeline_actors.callbacks import IN_TOOL, convert
from wakeline_actors.live.events import Progress
from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.core.decide import MAY_HAVE_RUN
from wakeline_actors.core.decide import runnable
from wakeline_actors.core.decide import unfinished
from wakeline_actors.session.effects.checks import recheck_call
from wakeline_actors.session.effects.subagents import delegate
from wakeline_actors.session.effects.results import give_hooked_result, give_result
from wakeline_actors.core.state import CallState
from wakeline_actors.core.state import Stage
from wakeline_actors.session.toolbox import describe, find_tool
from wakeline_actors.tools.fence import Fence
from wakeline_actors.tools.protocol import Defer, Tool, ToolContext, ToolError, ToolOutput
from wakeline_actors.tools.subagent import Subagent
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import DecisionRequested, Need, ToolStarted
from wakeline_journal.records import Json

MAX_PARALLEL = 64
MAX_STARTS = 3
_NEEDS_ASYNCIO = " (the tool needs asyncio: open the runtime under it, or use --loop asyncio)"


async def run_calls(session: OwnedSession, again: list[CallState] | None = None) -> None:
    """Run what is due, and what becomes due meanwhile. `again` were started before a crash."""
    calls, backlog = session.state.calls, again or []
    if len(calls) == 1:
        return await _run(session, calls[0])
    running: set[int] = set()

    def due() -> list[CallState]:
        ready = [call for call in backlog + runnable(calls) if call.call.id not in running]
        return [] if session.stopping else ready[: MAX_PARALLEL - len(running)]

    async def run(call: CallState) -> None:
        await _run(session, call)
        running.remove(call.call.id)
        session.notify()
        if running:
            await session.log.commit()  # a slow sibling must not keep this result off the disk

    async with trio.open_nursery() as nursery:
        while running or due():
            for call in due():
                running.add(call.call.id)
                backlog = [other for other in backlog if other is not call]
                nursery.start_soon(run, call)
            await session.wait_until(lambda: due() or not running)


async def recover_calls(session: OwnedSession, lost: list[CallState]) -> None:
    """Their outcomes are unknown. Only a tool that was and is declared safe runs again."""
    again = []
    for call in lost:
        if call.child or (call.starts < MAX_STARTS and await _is_safe(session, call)):
            again.append(call)
        elif call.starts >= MAX_STARTS:
            cause = f"The runtime stopped {MAX_STARTS} times, each time"
            session.log.append(unfinished(call, cause))
        elif session.blueprint.unattended:
            session.log.append(unfinished(call, "The runtime stopped"))
        else:
            _ask(session, call, Need.VERDICT)
    if again:
        await run_calls(session, again)


async def _is_safe(session: OwnedSession, call: CallState) -> bool:
    try:
        tool = await find_tool(session, call)
    except ToolError:
        return call.repeatable and call.readonly  # nothing will run, and nothing was at stake
    return call.repeatable and (tool.readonly or tool.idempotent)


async def _run(session: OwnedSession, call: CallState) -> None:
    try:
        tool = await find_tool(session, call)
        if _has_waited(session, call) and not await recheck_call(session, call, tool):
            return None
        if isinstance(tool, Subagent):
            return await delegate(session, call, tool)
    except ToolError as error:
        return give_result(session, call, ToolOutput(str(error), error=True))
    if call.child:
        return give_result(session, call, ToolOutput("The agent has been removed.", error=True))
    fence = Fence(session.journal.assurance, session.log.confirm)
    session.log.append(ToolStarted(call.call.id, call.call.name, tool.readonly or tool.idempotent))
    await session.log.commit()
    await trio.lowlevel.checkpoint_if_cancelled()
    began, raised, marked = trio.current_time(), None, IN_TOOL.set(True)
    try:
        output = await _invoke(session, tool, call, fence)
    except Defer as deferral:
        return await _defer(session, call, deferral.payload)
    except ToolError as error:
        output = ToolOutput(str(error), error=True)
    except Exception as error:
        output, raised = ToolOutput(_describe(error), error=True), error
    finally:
        IN_TOOL.reset(marked)
    seconds = trio.current_time() - began
    await give_hooked_result(session, call, output, error=raised, seconds=seconds)


def _has_waited(session: OwnedSession, call: CallState) -> bool:
    """Whether it was checked before a decision or a restart, and has had no effect yet."""
    run = session.state.run
    is_old = call.decided or (run and run.reply <= session.claim.seq)
    return bool(is_old) and call.stage is Stage.READY and not call.child


async def _invoke(session: OwnedSession, tool: Tool, call: CallState, fence: Fence) -> ToolOutput:
    described = describe(session, call)
    invocation = tool.bind(described.arguments)
    context = ToolContext(
        session.id,
        described.id,
        f"{session.state.nonce}-{described.id}",
        described.context,
        described.deps,
        _Reporter(session, described.id),
        session.secrets,
        session.journal.files,
        fence.call,
    )
    if tool.timeout is None:
        return await invocation(context)
    with trio.move_on_after(tool.timeout):
        return await invocation(context)
    stopped = f"The call timed out after {tool.timeout:g} seconds."
    raise ToolError(stopped + MAY_HAVE_RUN * (not tool.readonly))


def _describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(_describe, error.exceptions))
    text = "".join(traceback.format_exception_only(error)).strip()
    return text + _NEEDS_ASYNCIO * ("no running event loop" in text)


async def _defer(session: OwnedSession, call: CallState, payload: object) -> None:
    try:
        _ask(session, call, Need.ANSWER, await convert(session.secrets.clean_json, payload))
    except InvalidInput as error:
        text = f"The tool ran, but could not defer its result: {error}"
        give_result(session, call, ToolOutput(text, error=True))


def _ask(session: OwnedSession, call: CallState, need: Need, payload: Json = None) -> None:
    arguments = dict(describe(session, call).arguments)
    session.log.append(
        DecisionRequested(
            call.call.id, need, call.call.name, arguments, payload, readonly=call.readonly
        )
    )


@attrs.frozen
class _Reporter:
    """`ToolContext.progress`."""

    session: OwnedSession
    call: int
    _loop: trio.lowlevel.TrioToken = attrs.field(factory=trio.lowlevel.current_trio_token)
    _thread: int = attrs.field(factory=threading.get_ident)

    def __call__(self, text: str) -> None:
        progress = Progress(self.call, self.session.secrets.clean(text))
        report: Callable[[], None] = functools.partial(self.session.channel.report, progress)
        if threading.get_ident() == self._thread:
            report()
        else:
            with contextlib.suppress(trio.RunFinishedError):  # an abandoned thread outlived it
                self._loop.run_sync_soon(report)
