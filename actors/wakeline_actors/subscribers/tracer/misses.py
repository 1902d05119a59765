"""Compares a request with the one before, and names why the cache gave less than it could."""

from collections.abc import Sequence

import msgspec

from wakeline_actors.core.messages import AssistantMessage, Message
from wakeline_actors.core.state import Attempt, Baseline
from wakeline_actors.core.surfaces import changes
from wakeline_actors.model.protocol import is_bound_to_prefix
from wakeline_actors.subscribers.meter.prices import Pricing
from wakeline_journal.records import (
    AgentDefined,
    Caching,
    Cause,
    Compacted,
    Json,
    Miss,
    ModelReturned,
    Money,
    Moved,
    Opaque,
    Target,
    Usage,
    classes_of,
    name_of,
)

_GRAIN = 128
"""Caches store whole blocks of up to this many tokens, so a smaller shortfall is no miss."""
_COMPACTIONS = tuple(map(name_of, classes_of(Compacted)))


def cache_settings(target: Target) -> dict[str, Json]:
    """Those that a cache can depend on. Sampling and the reply's limit are not among them."""
    settings, caching = target.settings, target.caching
    return {
        "effort": settings.effort,
        "native_output": settings.native_output,
        "extra_body": settings.extra_body,
        "cache": f"{caching.ttl} s" if caching and caching.breakpoints else settings.cache_key,
    }


def what_moved(
    baseline: Baseline, attempt: Attempt, messages: Sequence[Message]
) -> tuple[Moved, ...]:
    if not attempt.moves and baseline.called.target == attempt.called.target:
        return ()
    was, now = baseline.target, attempt.target
    parts = changes(baseline.definition, attempt.definition)
    if was.identity != now.identity:
        parts = {"model": "changed"} | parts
    elif cache_settings(was) != cache_settings(now):
        parts["settings"] = "changed"
    moved = [
        Moved(
            part, change, noted.record if (noted := attempt.moves.get(part)) else attempt.called.seq
        )
        for part, change in parts.items()
    ]
    moved += filter(None, [attempt.moves.get("conversation")])
    if not moved and _lost_thinking(baseline, attempt, messages):
        defined = max((each.record for each in attempt.moves.values()), default=attempt.called.seq)
        return (Moved("conversation", name_of(AgentDefined), defined),)
    return tuple(moved)


def _lost_thinking(baseline: Baseline, attempt: Attempt, messages: Sequence[Message]) -> bool:
    """Claude's thinking is sent only within its generation, and any new definition ends that."""
    before, identity = baseline.called, attempt.target.identity
    if before.generation == attempt.called.generation:
        return False
    own = (m for m in messages if isinstance(m, AssistantMessage) and m.origin == identity)
    sent = (r for r in own if r.generation == before.generation and r.seq < before.seq)
    blocks = (part.block for reply in sent for part in reply.parts if isinstance(part, Opaque))
    return any(map(is_bound_to_prefix, blocks))


def can_judge(baseline: Baseline, attempt: Attempt, usage: Usage) -> bool:
    """Whether a miss can be detected: that needs the last request's count and a known cache."""
    has_cache = attempt.target.caching or usage.cache_read or baseline.has_cached
    return bool(baseline.tokens and has_cache)


def explain_miss(
    baseline: Baseline,
    attempt: Attempt,
    returned: ModelReturned,
    moved: tuple[Moved, ...],
    pricing: Pricing,
) -> Miss | None:
    usage = returned.usage
    if usage is None or not can_judge(baseline, attempt, usage):
        return None
    lost = min(baseline.tokens, attempt.counted) - usage.cache_read
    held = _cache_of(baseline)
    too_short = bool(held and baseline.tokens < held.minimum and not usage.cache_read)
    if lost <= (0 if too_short else _GRAIN):
        return None
    idle = attempt.called.time - baseline.called.time
    cause = Cause.BELOW_MINIMUM if too_short else _cause(baseline, moved, idle)
    cost = _cost_of(lost, usage, attempt, returned, pricing)
    return Miss(
        cause=cause,
        tokens=lost,
        cost=cost,
        idle=round(idle, 1) if cause is Cause.CACHE_EXPIRED else None,
    )


def _cache_of(baseline: Baseline) -> Caching | None:
    """The rules under which the last request was kept, which may not be this one's."""
    return baseline.target.caching


def _cause(baseline: Baseline, moved: tuple[Moved, ...], idle: float) -> Cause:
    caching = _cache_of(baseline)
    expired = caching is not None and idle > caching.ttl
    if any(each.part == "model" for each in moved):
        return Cause.MODEL_CHANGED
    # An entry with a breakpoint is certainly gone after its TTL, so a change cost nothing more.
    # Other entries may outlive their TTL.
    if expired and (not moved or (caching and caching.breakpoints)):
        return Cause.CACHE_EXPIRED
    if moved:
        return Cause.COMPACTION if moved[0].change in _COMPACTIONS else Cause.PART_MOVED
    return Cause.PREFIX_UNCHANGED


def _cost_of(
    lost: int, usage: Usage, attempt: Attempt, returned: ModelReturned, pricing: Pricing
) -> Money | None:
    """The actual cost, minus the cost if the lost tokens had been read from the cache.

    The lost tokens are the first uncached ones in the request.
    """
    price = pricing.price(attempt.target, attempt.called.time, returned.tier)
    written = min(lost, usage.cache_write)
    as_read = msgspec.structs.replace(
        usage,
        cache_read=usage.cache_read + lost,
        cache_write=usage.cache_write - written,
        cache_write_1h=max(0, usage.cache_write_1h - written),
        fresh_input=usage.fresh_input - (lost - written),
    )
    paid, due = (price.cost(usage), price.cost(as_read)) if price else (None, None)
    return Money(paid.amount - due.amount, paid.currency) if paid and due else None
