"""The last stretch of every call: hooks, cleaning, the cap, and its one `tool_returned`."""

import copy
import logging
import traceback
from collections.abc import Sequence

import attrs
import trio
from msgspec.structs import replace

from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.core.decide import MAY_HAVE_RUN
from wakeline_actors.core.state import CallState
from wakeline_actors.session.toolbox import describe, result_cap
from wakeline_actors.tools import results
from wakeline_actors.tools.guards import GuardFailed, Hook, Refuse, hook_result
from wakeline_actors.tools.protocol import Call, ToolOutput
from wakeline_journal.records import Decided, Decision, DecisionRequested, ToolReturned
from wakeline_journal.records import Digest

log = logging.getLogger("wakeline")

_WITHHELD = "The call ran, but its result is withheld: "
_MASKED = "[a result hook changed this message]"
_TRACEBACK_CHARS = 20_000
_RUN_AGAIN = "[The call was interrupted before it took effect, and has been run again.]\n"


async def give_hooked_result(
    session: OwnedSession,
    call: CallState,
    output: ToolOutput,
    *,
    error: Exception | None = None,
    seconds: float = 0.0,
) -> None:
    """`error` is what the tool raised, if that is what `output` describes."""
    trace = "".join(traceback.format_exception(error)) if error else ""
    if hooks := session.blueprint.hooks:
        text = session.secrets.clean(output.text)
        described = attrs.evolve(describe(session, call), failed=output.error)
        try:
            hooked = await hook_result(hooks, described, text)
        except trio.Cancelled:
            told = "The call ran, but a cancel came while its result was being checked."
            give_result(session, call, ToolOutput(told, error=True), seconds=seconds)
            raise
        except (Refuse, GuardFailed) as refusal:
            log_failure(session, refusal)
            output = ToolOutput(f"{_WITHHELD}{refusal}", error=True)
        else:
            output = ToolOutput(hooked, output.attachments, output.error)
        if error and output.text != text:
            trace = _without_messages(error)
    give_result(session, call, output, trace=trace, seconds=seconds)


def _without_messages(error: BaseException) -> str:
    """A traceback with its lines and types. Its messages may hold what a hook has taken out."""
    parts, unseen, seen = [], [error], set[int]()
    for each in unseen:
        if id(each) in seen:
            continue
        seen.add(id(each))
        lines = "".join(traceback.format_tb(each.__traceback__))
        parts.append(
            f"Traceback (most recent call last):\n{lines}{type(each).__name__}: {_MASKED}\n"
        )
        unseen += filter(None, [each.__cause__ or each.__context__])
        unseen += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
    return "\n".join(reversed(parts))


def log_failure(session: OwnedSession, refusal: Refuse | GuardFailed) -> None:
    if isinstance(refusal, GuardFailed):
        told = session.secrets.clean(f"{refusal}\n{refusal.traceback}")
        log.warning("in session %r, %s", session.id, told)


async def hook_decision(session: OwnedSession, decided: Decided) -> Decided:
    """Pass an answer or a verdict's result through the result hooks, before it is journalled."""
    is_result = decided.decision in (Decision.ANSWERED, Decision.APPLIED)
    if decided.text is None or decided.hooked or not is_result:
        return decided
    asked = next((each for each in session.state.pending if each.seq == decided.request), None)
    if asked is None:  # a cancel came first, so no hook will ever see the text
        return replace(decided, text=None, hooked=True) if session.blueprint.hooks else decided
    hooks, call = await _hooks_for(session, asked)
    if not any(hook.result for hook in hooks):
        return decided
    try:
        text, withheld = await hook_result(hooks, call, decided.text), False
    except (Refuse, GuardFailed) as refusal:
        log_failure(session, refusal)
        text, withheld = str(refusal), True
    return replace(decided, text=session.secrets.clean(text), hooked=True, withheld=withheld)


async def _hooks_for(session: OwnedSession, asked: DecisionRequested) -> tuple[Sequence[Hook], Call]:
    """Those of the agent whose call it is, which may be a subagent at any depth."""
    id, hooks = session.id, session.blueprint.hooks
    while asked.via and (child := await session.journal.info(asked.via[0])):
        agent = session.services.supervisor.blueprints.get(child.agent)
        id, hooks = child.id, agent.hooks if agent else ()
        [entry] = await session.journal.read(child.incarnation, asked.via[1] - 1, 1)
        assert isinstance(entry.record, DecisionRequested)
        asked = entry.record
    arguments = copy.deepcopy(asked.arguments)
    return hooks, Call(
        asked.call, asked.tool, arguments, id, session.context, session.services.deps
    )


def give_result(
    session: OwnedSession,
    call: CallState,
    output: ToolOutput,
    *,
    trace: str = "",
    seconds: float = 0.0,
) -> None:
    secrets, blueprint = session.secrets, session.blueprint
    whole = secrets.clean(output.text)
    if (
        call.starts > 1
        and not call.child
        and call.decided
        and call.decided.decision is Decision.NOT_APPLIED
    ):
        whole = _RUN_AGAIN + whole
    seq = session.state.seq + 1
    text = results.cap(whole, result_cap(session), seq, recall=blueprint.recall)
    blobs: dict[Digest, bytes] = {}
    tool = blueprint.tools.get(call.call.name)
    record = ToolReturned(
        call.call.id,
        text,
        output.error,
        None if text is whole else results.keep_whole(whole, blobs),
        results.keep_media(output.attachments, blobs, secrets) if output.attachments else (),
        bool(tool and tool.pinned and not output.error),
        trace and secrets.clean(trace)[-_TRACEBACK_CHARS:],
        round(seconds, 3),
    )
    session.log.append(record, blobs)


async def settle_call(session: OwnedSession, call: CallState, decided: Decided) -> None:
    """Give a call the result that a decision stands for."""
    text = decided.text
    match decided.decision:
        case _ if decided.withheld:
            give_result(session, call, ToolOutput(f"{_WITHHELD}{text}", error=True))
        case Decision.ANSWERED:
            await _give_decided(session, call, decided, text or "")
        case Decision.APPLIED:
            told = "[The call was interrupted, but it was applied: it took effect.]\n"
            result = "Its result is not known." if text is None else text
            await _give_decided(session, call, decided, told + result)
        case Decision.DENIED:
            told = "The call was denied, and not run." + (f" The reason: {text}" if text else "")
            give_result(session, call, ToolOutput(told, error=True))
        case Decision.EXPIRED:
            told = "The request for approval expired. The call was not run."
            give_result(session, call, ToolOutput(told, error=True))
        case _:
            told = "The call was interrupted after it had started." + MAY_HAVE_RUN
            give_result(session, call, ToolOutput(told, error=True))


async def _give_decided(session: OwnedSession, call: CallState, decided: Decided, text: str) -> None:
    if decided.hooked:
        give_result(session, call, ToolOutput(text))
    else:
        await give_hooked_result(session, call, ToolOutput(text))
