"""An `execute_tool` span for each call, from the tool's start to its result."""

import re

from opentelemetry import trace

from wakeline.otel import content
from wakeline.otel.operation import Attributes, Operation, Telemetry
from wakeline_actors.core.builders import MAY_HAVE_RUN
from wakeline_actors.core.messages import AssistantMessage
from wakeline_actors.subscribers.protocol import SessionView
from wakeline_journal.records import DecisionRequested, Need, ToolCall, ToolReturned, ToolStarted

_EXCEPTION = re.compile(r"([\w.<>]+)(:|$)")


class CallSpans:
    """Keeps the open `execute_tool` spans of one session."""

    def __init__(self, telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._open: dict[int, Operation] = {}
        self._children: dict[int, str] = {}

    def started(self, session: SessionView, record: ToolStarted, parent: trace.Span) -> None:
        call = self._start(session, record.call, record.tool, record.time, parent)
        self._open[record.call] = call
        for written, child in session.calls:
            if child and written.id == record.call:
                self._children[record.call] = child.session
                self._telemetry.delegations[child.session] = call.span

    def waits(self, record: DecisionRequested) -> None:
        """End the span of a call that waits.

        A wait may last for weeks, and end in another process, so no span stays open.
        """
        if call := self._take(record.call):
            call.set({"wakeline.waits_for": record.need.value})
            if record.need is Need.VERDICT and not record.via:
                call.fail("outcome_unknown")
            call.end(record.time, self._telemetry.instruments.call)

    def returned(self, session: SessionView, record: ToolReturned, parent: trace.Span) -> None:
        running = self._take(record.call)
        call = running or self._start(
            session,
            record.call,
            _name(session, record.call),
            record.time - record.seconds,
            parent,
        )
        if record.error:
            call.fail(_error_type(record, ran=bool(running or record.seconds)), record.text)
        elif self._telemetry.content:
            call.set({"gen_ai.tool.call.result": content.result(record.text)})
        call.end(record.time, self._telemetry.instruments.call if running else None)

    def interrupt(self, time: float) -> None:
        for call in filter(None, map(self._take, list(self._open))):
            call.fail("interrupted")
            call.end(time)

    def _start(
        self, session: SessionView, id: int, tool: str, time: float, parent: trace.Span
    ) -> Operation:
        labels: Attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.agent.name": session.agent,
            "gen_ai.tool.name": tool,
            "gen_ai.tool.type": "function",
        }
        call = self._telemetry.start(session, tool, labels, time, parent)
        call.set({"gen_ai.tool.call.id": str(id)})
        if self._telemetry.content and (written := _find(session, id)):
            call.set({"gen_ai.tool.call.arguments": content.arguments(written)})
        return call

    def _take(self, id: int) -> Operation | None:
        self._telemetry.delegations.pop(self._children.pop(id, ""), None)
        return self._open.pop(id, None)


def _error_type(record: ToolReturned, *, ran: bool) -> str:
    if record.traceback:
        exception = _EXCEPTION.match(record.text)
        return exception[1] if exception else "tool_error"
    if MAY_HAVE_RUN in record.text:
        return "outcome_unknown"
    return "tool_error" if ran else "not_run"


def _name(session: SessionView, id: int) -> str:
    """The name of a call's tool, or `unknown` if no such tool was offered.

    A name that the model made up is content, and would make the set of span names unbounded.
    """
    call, definition = _find(session, id), session.definition
    surfaces = definition.surfaces if definition else ()
    is_offered = call and any(surface.name == f"tool:{call.name}" for surface in surfaces)
    return call.name if call and is_offered else "unknown"


def _find(session: SessionView, id: int) -> ToolCall | None:
    for call, _ in session.calls:
        if call.id == id:
            return call
    replies = (m for m in reversed(session.messages) if isinstance(m, AssistantMessage))
    return next((call for reply in replies for call in reply.calls if call.id == id), None)
