"""The subscriber that writes one `shape` for each attempt."""

from wakeline_actors.core.state import Attempt
from wakeline_actors.subscribers.meter.prices import Pricing
from wakeline_actors.subscribers.protocol import StateView
from wakeline_actors.subscribers.tracer.misses import can_judge, explain_miss, what_moved
from wakeline_journal.records import (
    AttemptEnded,
    Measure,
    ModelReturned,
    Record,
    Shape,
)


class Tracer:
    """The built-in subscriber that records each request's shape and explains cache misses."""

    name = "tracer"
    kinds = (AttemptEnded,)
    pure = True

    def __init__(self, pricing: Pricing) -> None:
        self._pricing = pricing

    def react(self, session: StateView, record: Record) -> Shape | None:
        assert isinstance(record, AttemptEnded)
        attempt = session.state.untraced.get(record.attempt)
        if attempt is None:
            return None
        called, baseline, known = attempt.called, attempt.baseline, session.state.parts
        messages = session.state.conversation.messages
        moved = what_moved(baseline, attempt, messages) if baseline else ()
        returned = record if isinstance(record, ModelReturned) else None
        miss, unjudged = None, False
        if baseline and returned and returned.usage:
            miss = explain_miss(baseline, attempt, returned, moved, self._pricing)
            unjudged = not can_judge(baseline, attempt, returned.usage)
        return Shape(
            attempt=called.seq,
            verdict="first" if baseline is None else "rewritten" if moved else "extended",
            conversation=called.conversation,
            # No token is shorter than a byte, but a picture may count for more than its bytes.
            bound=max(called.size, called.estimate),
            parts=known.seq if known and known.key == attempt.parts_key else _parts(attempt),
            against=baseline.called.seq if baseline else 0,
            breakpoints=called.breakpoints,
            moved=moved,
            miss=miss,
            first_token=returned.first_token if returned else None,
            seconds=record.seconds,
            unjudged=unjudged,
        )


def _parts(attempt: Attempt) -> dict[str, Measure]:
    definition = attempt.definition
    surfaces = () if attempt.called.alone else definition.surfaces
    parts = {s.name: Measure(s.size, s.hash) for s in surfaces if s.name.startswith("system:")}
    if table := sum(s.size for s in surfaces if s.name.startswith("tool:")):
        parts["tools"] = Measure(table, definition.tools[:12])
    return parts
