"""Says in plain words what the cache did for one request. It adds no cause to the tracer's."""

import bisect
import datetime
import functools
from typing import assert_never, cast

import attrs
import msgspec

from wakeline.reports.changes import Change, RequestSetup, describe
from wakeline.reports.spend import price_tag
from wakeline_actors.session.blueprint import read_preamble
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import referenced, scan
from wakeline_journal.records import (
    IMPORTED,
    AgentDefined,
    AttemptEnded,
    Caching,
    Cause,
    Miss,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    Money,
    Purpose,
    Shape,
)
from wakeline_journal.session_info import SessionInfo

_NOT_RECORDED = (
    "another program sent it and the request was not recorded, so what changed is unknown"
)


class Explanation(msgspec.Struct, frozen=True):
    """What the cache did for one request, and why."""

    request: int
    """The seq of its `model_called`."""
    time: float
    model: str
    purpose: Purpose
    verdict: str
    """`first`, `extended` or `rewritten`."""
    against: int | None
    """The request that it was compared with."""
    cause: Cause | None
    """None if it was no miss, or is not `judged`."""
    tokens: int
    """How many tokens had been sent before, and yet were not read from the cache."""
    cost: Money | None
    """What they cost beyond the price of reading them."""
    text: str
    changes: tuple[Change, ...]
    """All that moved. If a change is the cause, it is the first."""
    judged: bool
    """Whether the token counts that are needed to detect a miss are known."""


@attrs.define
class Explainer:
    """Explains the requests of one session.

    The caller adds each definition's seq to `definitions`, in order, before the requests that were
    made under it.
    """

    journal: Journal
    info: SessionInfo
    definitions: list[int] = attrs.field(factory=list)
    """The seq of each `agent_defined` so far."""

    async def explain(self, shape: Shape) -> Explanation:
        called = await self._request(shape.attempt)
        now = was = await self._setup(called)
        if shape.against:
            was = await self._setup(await self._request(shape.against))
        changes = tuple(describe(moved, was, now) for moved in shape.moved)
        judged = True
        if miss := shape.miss:
            told = f"{_loss(miss)}: {self._cause(shape, miss, changes, was)}"
        else:
            end = await self._end(shape)
            judged = isinstance(end, ModelReturned) and bool(end.usage) and not shape.unjudged
            outcome = _outcome(end) + (", and cannot be judged" if shape.unjudged else "")
            told = f"{outcome}: {_comparison(shape, called, changes)}"
        note = " (a summary)" if called.purpose == "summary" else ""
        return Explanation(
            request=called.seq,
            time=called.time,
            model=called.model,
            purpose=called.purpose,
            verdict=shape.verdict,
            against=shape.against or None,
            cause=miss.cause if miss else None,
            tokens=miss.tokens if miss else 0,
            cost=miss.cost if miss else None,
            text=f"request {called.seq}{note} {told}",
            changes=changes,
            judged=judged,
        )

    async def _request(self, seq: int) -> ModelCalled:
        return await referenced(self.journal, self.info.incarnation, seq, ModelCalled)

    async def _setup(self, called: ModelCalled) -> RequestSetup:
        seq = self.definitions[bisect.bisect(self.definitions, called.seq) - 1]
        journal, session = self.journal, self.info.incarnation
        definition = (await referenced(journal, session, seq, AgentDefined)).definition
        preamble = await read_preamble(functools.partial(journal.blob, of=session), definition)
        return RequestSetup(definition, preamble, definition.targets[called.target])

    def _cause(
        self, shape: Shape, miss: Miss, changes: tuple[Change, ...], was: RequestSetup
    ) -> str:
        caching, before = was.target.caching or Caching(), f"request {shape.against}"
        match miss.cause:
            case Cause.PART_MOVED | Cause.COMPACTION | Cause.MODEL_CHANGED:
                return changes[0].text
            case Cause.CACHE_EXPIRED:
                return (
                    f"it came {_duration(miss.idle or 0)} after {before}, and the cache is only"
                    f" sure to last {_duration(caching.ttl)}"
                )
            case Cause.BELOW_MINIMUM:
                return f"{before} was below the cache's minimum of {caching.minimum:,} tokens"
            case Cause.PREFIX_UNCHANGED:
                is_fork = shape.against < self.info.overview.forked_at < shape.attempt
                if is_fork and was.target.settings.cache_key:
                    return "the prefix was unchanged, but a fork has a cache key of its own"
                return f"the prefix was unchanged since {before}; the journal shows no cause"
            case Cause.NOT_RECORDED:
                return _NOT_RECORDED
        assert_never(miss.cause)

    async def _end(self, shape: Shape) -> AttemptEnded | None:
        session = self.info.incarnation
        async for end in scan(self.journal, session, AttemptEnded, shape.attempt, size=1):
            if end.attempt == shape.attempt:
                return cast(AttemptEnded, end)
        return None


def _outcome(end: AttemptEnded | None) -> str:
    if isinstance(end, ModelFailed):
        return f"failed ({end.fault})"
    if end and (usage := end.usage):
        return f"read {usage.cache_read:,} of its {usage.input:,} tokens from the cache"
    return "got no count of what it read from the cache"


def _loss(miss: Miss) -> str:
    cost = price_tag(miss.cost) if miss.cost else "cost unknown"
    return f"paid again for {miss.tokens:,} token{'' if miss.tokens == 1 else 's'} ({cost})"


def _comparison(shape: Shape, called: ModelCalled, changes: tuple[Change, ...]) -> str:
    if changes:
        return changes[0].text
    if shape.against and called.encoder == IMPORTED:
        return _NOT_RECORDED
    if shape.against:
        return f"it only extended request {shape.against}"
    return "it stood alone" if called.alone else "no earlier request had got a reply"


def _duration(seconds: float) -> str:
    span = datetime.timedelta(seconds=round(seconds))
    minutes, rest = divmod(span.seconds, 60)
    sizes = {"d": span.days, "h": minutes // 60, "min": minutes % 60, "s": rest}
    return " ".join([f"{size} {unit}" for unit, size in sizes.items() if size][:2]) or "0 s"
