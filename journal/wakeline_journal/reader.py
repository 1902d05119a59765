"""The one way to read a journal: a record, a stream, a scan by kinds, a family of sessions.

Find a session first, and then read by its `incarnation`. An id can be deleted and used again at any
moment, and a reader must never continue into the new session.
"""

import sys
from collections.abc import AsyncIterator, Callable, Mapping
from types import UnionType
from typing import Any, TypeAlias, TypeVar, overload

from wakeline_journal.errors import InvalidInput, UnknownSession
from wakeline_journal.names import checked_name
from wakeline_journal.protocol import PAGE, Journal
from wakeline_journal.records import (
    AccountRecord,
    AttemptEnded,
    Json,
    Kinds,
    ModelCalled,
    Record,
    classes_of,
    codec,
    name_of,
)
from wakeline_journal.records.codec import Entry
from wakeline_journal.session_info import Incarnation, SessionInfo, SessionRef

R = TypeVar("R", bound=Record)
Progress: TypeAlias = Callable[[int, int], None]
"""A callback that is given how much of some work is done, and how much there is in all."""

TEXT_PAGE = 200
"""A page for kinds that hold text, whose size has no small bound."""
_SESSION_PAGE = 500


def no_progress(done: int, total: int) -> None:
    """The progress of work that nobody watches."""


async def find(journal: Journal, session: SessionRef) -> SessionInfo:
    id = session.id if isinstance(session, Incarnation) else checked_name("a session id", session)
    info = await journal.info(id)
    if info is None or session not in (info.id, info.incarnation):
        raise UnknownSession(id)
    return info


async def page(
    journal: Journal, session: SessionRef, after: int, limit: int = PAGE
) -> list[Record]:
    """The next records. It stops short of `limit` where they are large."""
    return [entry.record for entry in await journal.read(session, after, limit)]


async def record_at(journal: Journal, session: SessionRef, seq: int) -> Record | None:
    """None if the session has no such record."""
    return next(iter(await page(journal, session, seq - 1, 1)), None) if seq > 0 else None


async def referenced(journal: Journal, session: Incarnation, seq: int, kind: type[R]) -> R:
    """A record that another one refers to, so that its absence is damage."""
    if not isinstance(record := await record_at(journal, session, seq), kind):
        raise codec.damaged(session.id, seq, f"it is not a {name_of(kind)}")
    return record


async def pages(
    journal: Journal,
    session: SessionRef,
    after: int = 0,
    until: int = sys.maxsize,
    *,
    skip: Kinds | None = None,
    size: int = PAGE,
) -> AsyncIterator[list[Entry]]:
    """The stream after one seq and up to another, with its bytes and its chain checked."""
    skipped = _names(skip) if skip else ()
    while after < until and (
        found := await journal.read(session, after, min(size, until - after), skipped)
    ):
        yield found
        after = found[-1].record.seq


async def records(
    journal: Journal, session: SessionRef, after: int = 0, until: int = sys.maxsize
) -> list[Record]:
    return [each.record async for found in pages(journal, session, after, until) for each in found]


@overload
def scan(
    journal: Journal, session: Incarnation, kinds: type[R], after: int = 0, *, size: int = PAGE
) -> AsyncIterator[R]: ...
@overload
def scan(
    journal: Journal, session: Incarnation, kinds: UnionType, after: int = 0, *, size: int = PAGE
) -> AsyncIterator[Any]: ...
async def scan(
    journal: Journal, session: Incarnation, kinds: Kinds, after: int = 0, *, size: int = PAGE
) -> AsyncIterator[Any]:
    """The records of some kinds. Each is checked, but a gap between them is not seen."""
    while found := await journal.select(session, _names(kinds), after, size):
        for entry in found:
            yield entry.record
        if len(found) < size:
            return
        after = found[-1].record.seq


async def attempt_at(journal: Journal, info: SessionInfo, seq: int) -> int:
    """The seq of a `model_called`, from its own, or that of its reply, failure, rent or shape."""
    record = await referenced(journal, info.incarnation, info.checked_seq(seq), Record)
    if isinstance(record, ModelCalled):
        return seq
    if isinstance(record, AttemptEnded | AccountRecord):
        return record.attempt
    later = [
        each.record.seq
        for each in await journal.select(info.incarnation, _names(ModelCalled), seq, 1)
    ]
    advice = f"the next is at {later[0]}" if later else "none follows it"
    raise InvalidInput(
        f"record {seq} of session {info.id!r} is a {record.kind}, not a request; {advice}"
    )


async def sessions(
    journal: Journal,
    parent: str | None = None,
    *,
    where: Mapping[str, Json] | None = None,
    roots: bool = False,
) -> AsyncIterator[SessionInfo]:
    """`Journal.sessions`, through all of its pages."""
    before = None
    while found := await journal.sessions(
        parent=parent, where=where, roots=roots, before=before, limit=_SESSION_PAGE
    ):
        for info in found:
            yield info
        if len(found) < _SESSION_PAGE:
            return
        before = found[-1].number


async def family(
    journal: Journal, root: SessionInfo, only: Callable[[SessionInfo], bool] = lambda child: True
) -> AsyncIterator[SessionInfo]:
    """A session with its subagents and theirs: each level before the next, and the newest first.

    A session's children are looked for only after it has been given, and `only` is asked then.
    """
    parents = [root]
    yield root
    for parent in parents:  # which grows
        async for child in sessions(journal, parent.id):
            if child.id != root.id and only(child):
                parents.append(child)
                yield child


def _names(kinds: Kinds) -> list[str]:
    return [name_of(kind) for kind in classes_of(kinds)]
