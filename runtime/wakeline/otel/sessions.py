"""Turns one session's records into spans: `invoke_agent` for a run, and the rest under it.

A span is exported only when it ends, and cannot move to another process. So a run that waits
for a decision, or is cut off, ends its span there, and gets another when it goes on.
"""

import weakref

import attrs
from opentelemetry import trace

from wakeline.otel import content
from wakeline.otel.attempts import AttemptSpans, cost_attributes
from wakeline.otel.calls import CallSpans
from wakeline.otel.operation import Attributes, Operation, Telemetry, nanoseconds
from wakeline_actors.subscribers.protocol import SessionView
from wakeline_journal.records import (
    AccountRecord,
    AttemptEnded,
    Compacted,
    Decided,
    DecisionRequested,
    Dropped,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    ModelSwitched,
    Outcome,
    Part,
    Record,
    Rent,
    RunEnded,
    RunStarted,
    RunWaiting,
    SessionOpened,
    Shape,
    Summarized,
    Tally,
    ToolReturned,
    ToolStarted,
)

KINDS = (
    SessionOpened
    | RunStarted
    | RunWaiting
    | RunEnded
    | ModelCalled
    | AttemptEnded
    | ModelSwitched
    | AccountRecord
    | ToolStarted
    | ToolReturned
    | DecisionRequested
    | Decided
    | Compacted,
)


@attrs.define
class _RunSegment:
    """A run, or the part of it between two waits or restarts."""

    operation: Operation
    tally: Tally = attrs.field(factory=Tally)
    reply: tuple[Part, ...] = ()


class SessionSpans:
    """Opens and ends the spans of one session as its records arrive."""

    def __init__(self, telemetry: Telemetry) -> None:
        self.history = 0
        """How far the session had come when the subscriber first met it."""
        self._seen = 0
        self._telemetry = telemetry
        self._attempts = AttemptSpans(telemetry)
        self._calls = CallSpans(telemetry)
        self._segment: _RunSegment | None = None
        self._earlier: trace.SpanContext | None = None
        """The last span of a run that is to go on."""
        self._time = 0.0
        self._view: weakref.ref[SessionView] | None = None

    def read(self, session: SessionView, record: Record) -> None:
        if record.seq <= self._seen:  # it comes again after a failed commit
            return
        if self._view is None or self._view() is not session:
            self.interrupt()  # the session's last actor here went away in mid-run, if any did
            self._view = weakref.ref(session)
        if not isinstance(record, Rent | Shape):
            self._attempts.settle()
        self._seen, self._time = record.seq, record.time
        self._dispatch(session, record)

    def interrupt(self) -> None:
        """End what is open at the last record that was seen."""
        self._attempts.interrupt(self._time)
        self._calls.interrupt(self._time)
        if self._segment:
            self._segment.operation.set({"wakeline.run.outcome": "interrupted"})
            self._end(self._segment, measured=False)

    def _dispatch(self, session: SessionView, record: Record) -> None:
        match record:
            case RunStarted():
                self._run_started(session, record)
            case RunWaiting() if self._segment:
                self._segment.operation.set({"wakeline.run.outcome": Outcome.WAITING.value})
                self._end(self._segment)
            case RunEnded():
                self._run_ended(self._running(session), record)
            case ModelCalled():
                self._attempts.called(session, record, self._parent(session, record))
            case ModelReturned() | ModelFailed():
                self._attempt_ended(session, record)
            case Rent():
                self._attempts.metered(session, record)
                if self._segment and record.cost:
                    self._segment.tally = self._segment.tally.with_cost(record.cost)
            case Shape():
                self._attempts.traced(record)
            case ToolStarted():
                self._calls.started(session, record, self._running(session).operation.span)
            case ToolReturned():
                self._calls.returned(session, record, self._running(session).operation.span)
            case DecisionRequested():
                self._calls.waits(record)
                self._note(self._running(session), record)
            case Decided() if _is_in_a_run(session, record):
                self._note(self._running(session), record)
            case ModelSwitched() | Summarized() | Dropped() if self._segment:
                self._note(self._segment, record)

    def _run_started(self, session: SessionView, record: RunStarted) -> None:
        self._earlier = None  # another process may have ended that run
        run = self._begin(session, record.seq).operation
        if self._telemetry.content:
            said = content.asked(session.messages, record.input)
            run.set({"gen_ai.input.messages": said})

    def _run_ended(self, segment: _RunSegment, record: RunEnded) -> None:
        run = segment.operation
        run.set({"wakeline.run": record.run, "wakeline.run.outcome": record.outcome.value})
        if record.outcome in (Outcome.FAILED, Outcome.LIMIT):
            run.fail(record.outcome.value, record.reason)
        if self._telemetry.content and record.outcome is Outcome.COMPLETED and segment.reply:
            run.set({"gen_ai.output.messages": content.reply(segment.reply)})
        self._end(segment)
        self._earlier = None

    def _attempt_ended(self, session: SessionView, record: ModelReturned | ModelFailed) -> None:
        self._attempts.ended(session, record, self._parent(session, record))
        if segment := self._segment:
            segment.tally = segment.tally.with_attempt(record.usage)
            if isinstance(record, ModelReturned) and record.purpose == "reply":
                segment.reply = record.parts

    def _parent(
        self, session: SessionView, record: ModelCalled | ModelReturned | ModelFailed
    ) -> trace.Span | None:
        """A summary may be written outside any run."""
        segment = self._running(session) if record.purpose == "reply" else self._segment
        return segment.operation.span if segment else None

    def _running(self, session: SessionView) -> _RunSegment:
        if self._segment:
            return self._segment
        run = session.run
        segment = self._begin(session, run if run and run < self._seen else None)
        segment.operation.set({"wakeline.run.resumed": True})
        return segment

    def _begin(self, session: SessionView, run: int | None) -> _RunSegment:
        agent = session.agent
        operation = self._telemetry.start(
            session,
            agent,
            {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent},
            self._time,
            self._telemetry.delegations.get(session.id),
            links=[trace.Link(self._earlier)] if self._earlier else (),
        )
        operation.set({"wakeline.run": run})
        self._segment = _RunSegment(operation)
        return self._segment

    def _end(self, segment: _RunSegment, *, measured: bool = True) -> None:
        run, tally = segment.operation, segment.tally
        if tally.usage:
            run.set({"gen_ai.usage.input_tokens": tally.usage.input})
            run.set({"gen_ai.usage.output_tokens": tally.usage.output})
        if len(tally.costs) == 1:
            run.set(cost_attributes(tally.costs[0]) | {"wakeline.cost.partial": tally.partial})
        self._segment, self._earlier = None, run.span.get_span_context()
        run.end(self._time, self._telemetry.instruments.run if measured else None)

    def _note(self, segment: _RunSegment, record: Record) -> None:
        attributes = {f"wakeline.{name}": value for name, value in _facts(record).items()}
        span = segment.operation.span
        span.add_event(f"wakeline.{record.kind}", attributes, nanoseconds(record.time))


def _is_in_a_run(session: SessionView, record: Decided) -> bool:
    """Whether a decision was made during a run. One that lost a race with a cancel was not."""
    if session.run and session.run < record.request:
        return True
    return session.run is None and session.asked < record.request < record.seq < session.settled


def _facts(record: Record) -> Attributes:
    match record:
        case DecisionRequested():
            return {"request": record.seq, "need": record.need.value, "tool": record.tool}
        case Decided():
            return {"request": record.request, "decision": record.decision.value}
        case ModelSwitched():
            return {"model": record.model}
        case Summarized() | Dropped():
            return {"trigger": record.trigger.value, "before": record.before, "after": record.after}
    return {}
