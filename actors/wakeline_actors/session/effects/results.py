"""The last stretch of every call: hooks, cleaning, the cap, and its one `tool_returned`."""

import trio

from wakeline_actors.session.activation import Activation
from wakeline_actors.session.decide import MAY_HAVE_RUN
from wakeline_actors.session.state import CallState
from wakeline_actors.session.toolbox import describe, result_cap
from wakeline_actors.tools import results
from wakeline_actors.tools.guards import Refuse, hook_result
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_journal.records.calls import Decided, Decision, ToolReturned
from wakeline_journal.records.content import Digest

_TRACEBACK_CHARS = 20_000
_RUN_AGAIN = "[The call was interrupted before it took effect, and has been run again.]\n"


async def give_hooked_result(
    session: Activation,
    call: CallState,
    output: ToolOutput,
    *,
    traceback: str = "",
    seconds: float = 0.0,
) -> None:
    if hooks := session.blueprint.hooks:
        text = session.secrets.clean(output.text)
        try:
            hooked = await hook_result(hooks, describe(session, call), text)
        except trio.Cancelled:
            told = "The call ran, but a cancel came while its result was being checked."
            give_result(session, call, ToolOutput(told, error=True), seconds=seconds)
            raise
        except Refuse as refusal:
            output = ToolOutput(f"The call ran, but its result is withheld: {refusal}", error=True)
        else:
            output = ToolOutput(hooked, output.attachments, output.error)
        if output.text != text:
            traceback = ""  # it quotes what the hook has just taken out
    give_result(session, call, output, traceback=traceback, seconds=seconds)


def give_result(
    session: Activation,
    call: CallState,
    output: ToolOutput,
    *,
    traceback: str = "",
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
        traceback and secrets.clean(traceback)[-_TRACEBACK_CHARS:],
        round(seconds, 3),
    )
    session.log.append(record, blobs)


async def settle_call(session: Activation, call: CallState, decided: Decided) -> None:
    """Give a call the result that a decision stands for."""
    text = decided.text
    match decided.decision:
        case Decision.ANSWERED:
            await give_hooked_result(session, call, ToolOutput(text or ""))
        case Decision.APPLIED:
            told = "[The call was interrupted, but it was applied: it took effect.]\n"
            result = "Its result is not known." if text is None else text
            await give_hooked_result(session, call, ToolOutput(told + result))
        case Decision.DENIED:
            told = "The call was denied, and not run." + (f" The reason: {text}" if text else "")
            give_result(session, call, ToolOutput(told, error=True))
        case Decision.EXPIRED:
            told = "The request for approval expired. The call was not run."
            give_result(session, call, ToolOutput(told, error=True))
        case _:
            told = "The call was interrupted after it had started." + MAY_HAVE_RUN
            give_result(session, call, ToolOutput(told, error=True))
