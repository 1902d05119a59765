"""One request in full: what the model saw, what changed since the last, and what the cache did."""

import msgspec
import trio

from wakeline import debugging, reports
from wakeline.debugging.requests import rebuild_requests
from wakeline.inspector.parts import BodyPart, parts_of
from wakeline_journal.errors import InvalidInput
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import find, records, referenced
from wakeline_journal.records import ModelCalled, Record
from wakeline_journal.session_info import Incarnation

_LOOK_BACK = 64
"""How many records are read at a time in the search for the previous request."""


class PartChange(msgspec.Struct):
    """One part that differs between two requests, with its diff."""

    part: str
    change: str
    diff: str


class Comparison(msgspec.Struct):
    """How a request differs from the earlier one at seq `against`."""

    against: int
    kept: int
    """How many messages the two have in common, from the first on."""
    extends: bool
    changes: list[PartChange]


class RequestView(msgspec.Struct):
    """All that the inspector shows of one request."""

    called: ModelCalled
    caveat: str | None
    """Why these may not be the bytes that were sent. None if they are."""
    cache: reports.Explanation | None
    """None until the tracer has judged the attempt."""
    comparison: Comparison | None
    """None for the first request."""
    parts: list[BodyPart]


async def view_request(journal: Journal, session: str, seq: int) -> RequestView:
    info = await find(journal, session)
    found = info.incarnation
    named = await referenced(journal, found, info.checked_seq(seq), Record)
    seq = getattr(named, "attempt", seq)
    try:
        cache = await reports.explain(journal, found, seq)
    except InvalidInput:
        cache = None
    against = (cache and cache.against) or await _request_before(journal, found, seq)
    now, *before = await rebuild_requests(journal, found, [seq, against] if against else [seq])
    view = RequestView(called=now.called, caveat=now.caveat, cache=cache, comparison=None, parts=[])
    if now.body:
        view.parts = await trio.to_thread.run_sync(parts_of, now.body)
        if before and before[0].body:
            view.comparison = await trio.to_thread.run_sync(_compare, before[0], now)
    return view


def _compare(was: debugging.Rebuilt, now: debugging.Rebuilt) -> Comparison:
    found = debugging.diff_bodies(was.body, now.body)
    changes = [PartChange(each.part, each.change, each.diff) for each in found.changes]
    return Comparison(
        against=was.called.seq, kept=found.kept, extends=found.extends, changes=changes
    )


async def _request_before(journal: Journal, session: Incarnation, seq: int) -> int | None:
    for last in range(seq - 1, 0, -_LOOK_BACK):
        before = await records(journal, session, max(0, last - _LOOK_BACK), last)
        if earlier := [record.seq for record in before if isinstance(record, ModelCalled)]:
            return earlier[-1]
    return None
