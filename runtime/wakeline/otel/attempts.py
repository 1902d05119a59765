"""A `chat` span for each attempt at a model."""

import functools
from urllib.parse import urlsplit

from opentelemetry import trace

from wakeline.otel import content
from wakeline.otel.instruments import token_counts
from wakeline.otel.operation import Attributes, Operation, Telemetry, known
from wakeline_actors.subscribers.protocol import SessionView
from wakeline_journal.records import (
    ModelCalled,
    ModelFailed,
    ModelReturned,
    Money,
    Rent,
    Shape,
    Stop,
    Target,
    ToolCall,
)

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "gemini": "gcp.gemini",
    "openai-chat": "openai",
    "xai": "x_ai",
}
"""The providers that the conventions know by another name."""
_FINISHES = {Stop.END: "stop", Stop.REFUSAL: "content_filter"}


class AttemptSpans:
    """Keeps the open `chat` spans of one session, and records their metrics."""

    def __init__(self, telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._open: dict[int, Operation] = {}
        self._ended: tuple[int, float] | None = None
        """An attempt that waits for its `rent` and `shape`, and when it ended."""

    def called(self, session: SessionView, record: ModelCalled, parent: trace.Span | None) -> None:
        target = _target(session, record.model)
        attempt = self._start(session, record.seq, target, record.time, parent)
        attempt.set(_request(target))
        if self._telemetry.content and record.purpose == "reply":
            sent = content.new_messages(session.messages, record.seq)
            attempt.set({"gen_ai.input.messages": sent})

    def ended(
        self, session: SessionView, record: ModelReturned | ModelFailed, parent: trace.Span | None
    ) -> None:
        attempt = self._open.get(record.attempt) or self._start(
            session, record.attempt, _target(session), record.time - record.seconds, parent
        )
        self._ended = record.attempt, record.time
        attempt.set({"wakeline.purpose": record.purpose})
        error = str(record.status or record.fault) if isinstance(record, ModelFailed) else None
        if record.usage:
            self._telemetry.instruments.count(record.usage, attempt.labels, error)
            attempt.set({f"gen_ai.usage.{k}": n for k, n in token_counts(record.usage).items()})
        if isinstance(record, ModelReturned):
            self._returned(attempt, record)
        else:
            attempt.set({"wakeline.fault": record.fault.value})
            attempt.fail(str(error), record.message)

    def metered(self, session: SessionView, rent: Rent) -> None:
        if rent.cost:
            labels = _labels(_target(session, rent.model))
            labels |= {"gen_ai.agent.name": session.agent}
            labels |= {"wakeline.cost.currency": rent.cost.currency}
            self._telemetry.instruments.cost.add(float(rent.cost.amount), labels)
            if attempt := self._open.get(rent.attempt):
                attempt.set(cost_attributes(rent.cost) | {"wakeline.cost.source": rent.source})

    def traced(self, shape: Shape) -> None:
        if attempt := self._open.get(shape.attempt):
            attempt.set(_cache(shape))
        self.settle()

    def settle(self) -> None:
        """End the span of the finished attempt, whether or not its `rent` and `shape` have come."""
        if self._ended:
            (seq, time), self._ended = self._ended, None
            self._open.pop(seq).end(time, self._telemetry.instruments.attempt)

    def interrupt(self, time: float) -> None:
        self.settle()
        while self._open:
            _, attempt = self._open.popitem()
            attempt.fail("interrupted")
            attempt.end(time)

    def _start(
        self, session: SessionView, seq: int, target: Target, time: float, parent: trace.Span | None
    ) -> Operation:
        attempt = self._open[seq] = self._telemetry.start(
            session, target.model, _labels(target), time, parent, kind=trace.SpanKind.CLIENT
        )
        attempt.set({"wakeline.attempt": seq})
        return attempt

    def _returned(self, attempt: Operation, record: ModelReturned) -> None:
        has_calls = record.stop is Stop.END and ToolCall in map(type, record.parts)
        finish = "tool_call" if has_calls else _FINISHES.get(record.stop, record.stop.value)
        attempt.set({"gen_ai.response.finish_reasons": [finish]})
        if record.first_token is not None:
            attempt.set({"gen_ai.response.time_to_first_chunk": record.first_token})
            self._telemetry.instruments.first_chunk.record(record.first_token, attempt.labels)
        if self._telemetry.content:
            attempt.set({"gen_ai.output.messages": content.reply(record.parts)})


def cost_attributes(cost: Money) -> Attributes:
    return {"wakeline.cost.amount": float(cost.amount), "wakeline.cost.currency": cost.currency}


def _target(session: SessionView, label: str | None = None) -> Target:
    """The target with this label, or with no label the one in use.

    The agent may have changed since the record.
    """
    in_use = session.target
    assert in_use, "an agent is defined before its first attempt"
    if label in (None, in_use.label):
        return in_use
    definition = session.definition
    assert definition and label
    provider, _, model = label.partition(":")
    same = (target for target in definition.targets if target.label == label)
    return next(same, Target(provider, model, ""))


def _labels(target: Target) -> Attributes:
    host, port = _server(target.endpoint)
    return known(
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDERS.get(target.provider, target.provider),
            "gen_ai.request.model": target.model,
            "server.address": host,
            "server.port": port,
        }
    )


@functools.lru_cache(maxsize=64)
def _server(endpoint: str) -> tuple[str | None, int | None]:
    url = urlsplit(endpoint)
    return url.hostname, url.port or {"http": 80, "https": 443}.get(url.scheme)


def _request(target: Target) -> Attributes:
    return {
        "gen_ai.request.stream": True,
        "gen_ai.request.max_tokens": target.settings.max_tokens,
        "gen_ai.request.temperature": target.settings.temperature,
        "gen_ai.request.top_p": target.settings.top_p,
        "gen_ai.request.reasoning.level": target.settings.effort,
    }


def _cache(shape: Shape) -> Attributes:
    miss = shape.miss
    return {
        "wakeline.cache.verdict": shape.verdict,
        "wakeline.cache.moved": [moved.part for moved in shape.moved] or None,
        "wakeline.cache.miss.cause": miss.cause.value if miss else None,
        "wakeline.cache.miss.tokens": miss.tokens if miss else None,
    }
