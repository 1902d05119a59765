"""A span and its duration metric, timed by the journal rather than by the clock."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import attrs
from opentelemetry import metrics, trace
from opentelemetry.util.types import AnyValue

from wakeline.otel.instruments import Instruments
from wakeline_actors.subscribers.protocol import SessionView

Attributes: TypeAlias = dict[str, AnyValue]


@attrs.define
class Operation:
    """An open span, with its start time and the labels for its duration metric."""

    span: trace.Span
    labels: Attributes
    """The attributes that have few values, which metrics carry too."""
    began: float
    _reveal: bool

    def set(self, attributes: Mapping[str, AnyValue]) -> None:
        self.span.set_attributes(known(attributes))

    def fail(self, kind: str, message: str = "") -> None:
        """Mark the span as failed.

        The message may quote the conversation, so it counts as content.
        """
        self.labels = self.labels | {"error.type": kind}
        self.span.set_attribute("error.type", kind)
        self.span.set_status(trace.StatusCode.ERROR, message if self._reveal and message else None)

    def end(self, time: float, duration: metrics.Histogram | None = None) -> None:
        time = max(time, self.began)  # the wall clock can be set back
        if duration:
            context = trace.set_span_in_context(self.span)
            duration.record(round(time - self.began, 3), self.labels, context)
        self.span.end(nanoseconds(time))


@attrs.frozen
class Telemetry:
    """The tracer, the instruments and the settings that the spans of all sessions share."""

    tracer: trace.Tracer
    instruments: Instruments
    content: bool
    delegations: dict[str, trace.Span] = attrs.field(factory=dict)
    """The open span of each call of a subagent, by the child's session."""

    def start(
        self,
        session: SessionView,
        subject: str,
        labels: Attributes,
        time: float,
        parent: trace.Span | None,
        *,
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
        links: Sequence[trace.Link] = (),
    ) -> Operation:
        """Start a span. With no `parent`, it goes under the span that the caller had active."""
        span = self.tracer.start_span(
            f"{labels['gen_ai.operation.name']!s} {subject}",
            trace.set_span_in_context(parent) if parent else None,
            kind,
            labels | {"gen_ai.conversation.id": session.id},
            links,
            nanoseconds(time),
        )
        return Operation(span=span, labels=labels, began=time, reveal=self.content)


def known(attributes: Mapping[str, AnyValue]) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def nanoseconds(time: float) -> int:
    return round(time * 1000) * 1_000_000
