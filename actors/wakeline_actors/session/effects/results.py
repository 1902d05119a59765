"""Finishes every call: runs result hooks, masks secrets, caps the text, writes `tool_returned`."""

import traceback

import attrs
import trio

from wakeline_actors.core.builders import MAY_HAVE_RUN, capped_result
from wakeline_actors.core.state import CallState
from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.appender import Log
from wakeline_actors.session.bound_agent import BoundAgent
from wakeline_actors.tools.attachment import keep_media
from wakeline_actors.tools.guards import GuardFailed, Refuse, hook_result, log_failure
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_journal.records import Decided, Decision, Digest, ToolReturned

_WITHHELD = "The call ran, but its result is withheld: "
_MASKED = "[a result hook changed this message]"
_TRACEBACK_CHARS = 20_000
_RUN_AGAIN = "[The call was interrupted before it took effect, and has been run again.]\n"


@attrs.define(kw_only=True)
class ResultWriter:
    """Gives each call its one result."""

    _log: Log
    _agent: BoundAgent
    _secrets: Secrets

    async def give_hooked(
        self,
        call: CallState,
        output: ToolOutput,
        *,
        error: Exception | None = None,
        seconds: float = 0.0,
    ) -> None:
        """`error` is what the tool raised, if that is what `output` describes."""
        trace = "".join(traceback.format_exception(error)) if error else ""
        if hooks := self._agent.blueprint.hooks:
            text = self._secrets.clean(output.text)
            described = attrs.evolve(self._agent.describe(call), failed=output.error)
            try:
                hooked = await hook_result(hooks, described, text)
            except trio.Cancelled:
                told = "The call ran, but a cancel came while its result was being checked."
                self.give(call, ToolOutput(told, error=True), seconds=seconds)
                raise
            except (Refuse, GuardFailed) as refusal:
                log_failure(self._agent.session.id, refusal, self._secrets)
                output = ToolOutput(f"{_WITHHELD}{refusal}", error=True)
            else:
                output = ToolOutput(hooked, output.attachments, output.error)
            if error and output.text != text:
                trace = _without_messages(error)
        self.give(call, output, trace=trace, seconds=seconds)

    def give(
        self,
        call: CallState,
        output: ToolOutput,
        *,
        trace: str = "",
        seconds: float = 0.0,
    ) -> None:
        text, blueprint = self._secrets.clean(output.text), self._agent.blueprint
        was_not_applied = call.decided and call.decided.decision is Decision.NOT_APPLIED
        if was_not_applied and call.starts > 1 and not call.child:
            text = _RUN_AGAIN + text
        blobs: dict[Digest, bytes] = {}
        tool = blueprint.tools.get(call.call.name)
        result = ToolReturned(
            call=call.call.id,
            text=text,
            error=output.error,
            media=keep_media(output.attachments, blobs, self._secrets)
            if output.attachments
            else (),
            pinned=bool(tool and tool.pinned and not output.error),
            traceback=trace and self._secrets.clean(trace)[-_TRACEBACK_CHARS:],
            seconds=round(seconds, 3),
        )
        limit = self._agent.result_cap
        result = capped_result(self._log.state, result, limit, blobs, recall=blueprint.recall)
        self._log.append(result, blobs)

    async def settle(self, call: CallState, decided: Decided) -> None:
        """Give a call the result that a decision stands for."""
        text = decided.text
        match decided.decision:
            case _ if decided.withheld:
                self.give(call, ToolOutput(f"{_WITHHELD}{text}", error=True))
            case Decision.ANSWERED:
                await self._give_decided(call, decided, text or "")
            case Decision.APPLIED:
                told = "[The call was interrupted, but it was applied: it took effect.]\n"
                result = "Its result is not known." if text is None else text
                await self._give_decided(call, decided, told + result)
            case Decision.DENIED:
                told = "The call was denied, and not run." + (
                    f" The reason: {text}" if text else ""
                )
                self.give(call, ToolOutput(told, error=True))
            case Decision.EXPIRED:
                told = "The request for approval expired. The call was not run."
                self.give(call, ToolOutput(told, error=True))
            case _:
                told = "The call was interrupted after it had started." + MAY_HAVE_RUN
                self.give(call, ToolOutput(told, error=True))

    async def _give_decided(self, call: CallState, decided: Decided, text: str) -> None:
        if decided.hooked:
            self.give(call, ToolOutput(text))
        else:
            await self.give_hooked(call, ToolOutput(text))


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
