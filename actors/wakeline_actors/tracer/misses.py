"""Compares a request with the one before, and names why the cache gave less than it could."""

import msgspec

from wakeline_actors.meter.prices import Pricing
from wakeline_actors.session.state import Attempt, Baseline
from wakeline_journal.records.accounts import Cause, Miss, Moved
from wakeline_journal.records.attempts import ModelReturned
from wakeline_journal.records.content import Money, Usage
from wakeline_journal.records.definition import Definition

_GRAIN = 128
"""Caches store whole blocks of up to this many tokens, so a smaller shortfall is no miss."""
_COMPACTIONS = ("summarized", "dropped")


def changes(old: Definition, new: Definition) -> dict[str, str]:
    """How each surface differs, in the order of a request: tools, then the prompt."""
    if (old.prompt, old.tools) == (new.prompt, new.tools):
        return {}
    before, after = ({s.name: s.hash for s in each.surfaces} for each in (old, new))
    found = {name: "removed" for name in before if name not in after}
    for name, digest in after.items():
        if before.get(name) != digest:
            found[name] = "changed" if name in before else "added"
    kept = [name for name in before if name in after], [name for name in after if name in before]
    found |= {now: "changed" for was, now in zip(*kept, strict=True) if was != now}  # reordered
    return dict(sorted(found.items(), key=lambda item: not item[0].startswith("tool:")))


def what_moved(baseline: Baseline, attempt: Attempt) -> tuple[Moved, ...]:
    if not attempt.moves and baseline.called.target == attempt.called.target:
        return ()
    was, now = baseline.definition.targets[baseline.called.target], attempt.target
    parts = changes(baseline.definition, attempt.definition)
    if was.identity != now.identity:
        parts = {"model": "changed"} | parts
    elif (was.settings, was.caching) != (now.settings, now.caching):
        parts["settings"] = "changed"
    moved = [
        Moved(
            part, change, noted.record if (noted := attempt.moves.get(part)) else attempt.called.seq
        )
        for part, change in parts.items()
    ]
    return (*moved, *filter(None, [attempt.moves.get("conversation")]))


def explain_miss(
    baseline: Baseline,
    attempt: Attempt,
    returned: ModelReturned,
    moved: tuple[Moved, ...],
    pricing: Pricing,
) -> Miss | None:
    usage, caching = returned.usage, attempt.target.caching
    if usage is None or not (caching or usage.cache_read or baseline.has_cached):
        return None  # with no count, or no cache that we know of, nothing can be said
    lost = min(baseline.tokens, attempt.counted) - usage.cache_read
    too_short = bool(caching and baseline.tokens < caching.minimum and not usage.cache_read)
    if lost <= (0 if too_short else _GRAIN):
        return None
    idle = attempt.called.time - baseline.called.time
    cause = Cause.BELOW_MINIMUM if too_short else _cause(attempt, moved, idle)
    cost = _cost_of(lost, usage, attempt, returned, pricing)
    return Miss(cause, lost, cost, round(idle, 1) if cause is Cause.CACHE_EXPIRED else None)


def _cause(attempt: Attempt, moved: tuple[Moved, ...], idle: float) -> Cause:
    caching = attempt.target.caching
    expired = caching is not None and idle > caching.ttl
    if any(each.part == "model" for each in moved):
        return Cause.MODEL_CHANGED
    # A marked entry is surely gone after its time, so a change cost nothing more. Others may last.
    if expired and (not moved or (caching and caching.breakpoints)):
        return Cause.CACHE_EXPIRED
    if moved:
        return Cause.COMPACTION if moved[0].change in _COMPACTIONS else Cause.PART_MOVED
    return Cause.PREFIX_UNCHANGED


def _cost_of(
    lost: int, usage: Usage, attempt: Attempt, returned: ModelReturned, pricing: Pricing
) -> Money | None:
    """The cost as it was, less the cost had those tokens been read. They came first."""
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
