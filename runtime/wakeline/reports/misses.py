"""A session's cache misses: each one explained, and their totals by cause."""

import bisect
from collections import defaultdict

import msgspec

from wakeline.bridge.journals import on_any_loop
from wakeline.reports.explanations import Explainer, Explanation
from wakeline.reports.spend import Spend
from wakeline_journal.errors import InvalidInput
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import attempt_at, find, scan
from wakeline_journal.records import AgentDefined, Cause, Miss, Money, Shape, Tally, Usage
from wakeline_journal.session_info import SessionRef

_KINDS = AgentDefined | Shape
_PAGE = 500
"""Records to read at a time. It is small because a definition grows with the agent's tools."""


class CauseTotal(msgspec.Struct, frozen=True):
    """The sum of a session's cache misses that have one cause."""

    cause: Cause
    misses: int
    tokens: int
    costs: tuple[Money, ...]
    """One sum for each currency."""
    unpriced: int
    """Misses that `costs` leaves out."""


class MissReport(msgspec.Struct, frozen=True):
    """A page of a session's cache misses, explained, with the totals of all of them."""

    session: str
    spend: Spend
    """What the session's own attempts cost."""
    untraced: int
    """How many of those attempts the tracer has yet to judge."""
    unjudged: int
    """How many have usage but cannot be judged.

    Either no cache is known, or the request before had no count.
    """
    totals: tuple[CauseTotal, ...]
    """Over the whole session, the most tokens first."""
    misses: tuple[Explanation, ...]
    more: int
    """How many misses come after these."""


@on_any_loop
async def misses(journal: Journal, session: str, *, after: int = 0, limit: int = 50) -> MissReport:
    """Explains up to `limit` misses after the request `after`. A fork's parent keeps its own."""
    if after < 0 or limit < 0:
        raise InvalidInput(f"after and limit must be 0 or more; got {after}, {limit}")
    info = await find(journal, session)
    explainer, lost = Explainer(journal, info), defaultdict[Cause, Tally](Tally)
    missed: list[Shape] = []
    traced = unjudged = more = 0
    async for record in scan(journal, info.incarnation, _KINDS, size=_PAGE):
        if not isinstance(record, Shape):
            explainer.definitions.append(record.seq)
        elif record.attempt > info.overview.forked_at:
            traced += 1
            unjudged += record.unjudged
            if miss := record.miss:
                lost[miss.cause] = _with_miss(lost[miss.cause], miss)
                if record.attempt > after:
                    bisect.insort(missed, record, key=lambda shape: shape.attempt)
                    more += len(missed) > limit
                    del missed[limit:]
    tally = info.overview.tally
    totals = sorted(map(_total, lost, lost.values()), key=lambda total: -total.tokens)
    explained = tuple([await explainer.explain(shape) for shape in missed])
    untraced = max(0, tally.attempts - traced)
    return MissReport(
        session=session,
        spend=Spend.of(tally),
        untraced=untraced,
        unjudged=unjudged,
        totals=tuple(totals),
        misses=explained,
        more=more,
    )


@on_any_loop
async def explain(journal: Journal, session: SessionRef, seq: int) -> Explanation:
    """One request, miss or not. `seq` is that of any record of its attempt, such as the reply."""
    info = await find(journal, session)
    attempt, explainer = await attempt_at(journal, info, seq), Explainer(journal, info)
    async for record in scan(journal, info.incarnation, _KINDS, size=_PAGE):
        if not isinstance(record, Shape):
            explainer.definitions.append(record.seq)
        elif record.attempt == attempt:
            return await explainer.explain(record)
    raise InvalidInput(
        f"request {attempt} of session {info.id!r} has not been traced: it had not ended, or the"
        " tracer is behind"
    )


def _with_miss(tally: Tally, miss: Miss) -> Tally:
    tally = tally.with_attempt(Usage(fresh_input=miss.tokens))
    return tally.with_cost(miss.cost) if miss.cost else tally


def _total(cause: Cause, tally: Tally) -> CauseTotal:
    spend = Spend.of(tally)
    tokens = spend.usage.input if spend.usage else 0
    return CauseTotal(
        cause=cause,
        misses=spend.attempts,
        tokens=tokens,
        costs=spend.costs,
        unpriced=spend.unpriced,
    )
