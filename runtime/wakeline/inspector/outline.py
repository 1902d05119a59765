"""A session in outline: the size of each request, its misses, and what has left the context."""

from typing import Self

import msgspec

from wakeline_journal.protocol import Journal
from wakeline_journal.reader import find, scan
from wakeline_journal.records import (
    AccountRecord,
    Cause,
    Compacted,
    Dropped,
    Hidden,
    Money,
    Purpose,
    Record,
    Rent,
    Shape,
    Summarized,
    Usage,
)

_KINDS = AccountRecord | Compacted | Hidden
_MAX_RECORDS = 40_000
"""The most records that one outline covers."""
_UNCOUNTED = Usage()


class RequestSize(msgspec.Struct, omit_defaults=True, gc=False):
    """The token counts and the cost of one request."""

    request: int
    context: int
    """Tokens. An estimate if none of the three counts is given."""
    cache_read: int = 0
    cache_write: int = 0
    fresh_input: int = 0
    cost: Money | None = None
    purpose: Purpose = "reply"

    @classmethod
    def of(cls, rent: Rent) -> Self:
        usage = rent.usage or _UNCOUNTED
        return cls(
            request=rent.attempt,
            context=rent.context,
            cache_read=usage.cache_read,
            cache_write=usage.cache_write,
            fresh_input=usage.fresh_input,
            cost=rent.cost,
            purpose=rent.purpose,
        )


class RequestMiss(msgspec.Struct):
    """A request that missed the cache, with the cause and the tokens that were paid for again."""

    request: int
    cause: Cause
    tokens: int


class Departure(msgspec.Struct):
    """A compaction or a `hidden` record, which took something out of the context."""

    seq: int
    """The seq of the compaction, or of the `hidden` record."""
    item: int
    """The last record that the compaction covered, or the one that was hidden."""


class Outline(msgspec.Struct):
    """The requests, cache misses, compactions and hidden items in a range of a session."""

    requests: list[RequestSize]
    misses: list[RequestMiss]
    compactions: list[Departure]
    hidden: list[Departure]
    through: int
    """The last record that it covers. Give it as `after` to read on, now or later."""
    more: bool

    def add(self, record: Record) -> None:
        match record:
            case Rent():
                self.requests.append(RequestSize.of(record))
            case Shape(miss=miss) if miss:
                self.misses.append(RequestMiss(record.attempt, miss.cause, miss.tokens))
            case Summarized() | Dropped():
                self.compactions.append(Departure(record.seq, record.cut.last))
            case Hidden():
                self.hidden.append(Departure(record.seq, record.item))
        self.through = record.seq


async def outline(journal: Journal, session: str, after: int) -> Outline:
    info = await find(journal, session)
    found = Outline(requests=[], misses=[], compactions=[], hidden=[], through=after, more=True)
    left = _MAX_RECORDS
    async for record in scan(journal, info.incarnation, _KINDS, after):
        found.add(record)
        if not (left := left - 1):
            return found
    found.through, found.more = max(found.through, info.seq), False
    return found
