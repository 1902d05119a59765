"""Reads only the records and sessions that a report needs, a page at a time."""

from collections.abc import AsyncIterator, Collection, Mapping
from typing import TypeVar

from wakeline.names import checked_name
from wakeline_journal.errors import InvalidInput, UnknownSession
from wakeline_journal.protocol import PAGE, Journal
from wakeline_journal.records import codec
from wakeline_journal.records import Rent, Shape
from wakeline_journal.records import ModelCalled, ModelFailed, ModelReturned
from wakeline_journal.records import Json
from wakeline_journal.records import Record
from wakeline_journal.session_info import Incarnation
from wakeline_journal.session_info import SessionInfo
from wakeline_journal.session_info import SessionRef

Kind = TypeVar("Kind", bound=Record)
REPLY_PAGE = 200
"""For kinds that hold text, whose size has no small bound."""
_SESSION_PAGE = 500


async def find(journal: Journal, session: SessionRef) -> SessionInfo:
    """Read on by its `incarnation`: it may be deleted meanwhile, and its id taken by another."""
    id = session.id if isinstance(session, Incarnation) else session
    info = await journal.info(checked_name("a session id", id))
    if info is None or session not in (info.id, info.incarnation):
        raise UnknownSession(id)
    return info


async def select(
    journal: Journal, session: Incarnation, kinds: Collection[str], after: int = 0, page: int = PAGE
) -> AsyncIterator[Record]:
    while entries := await journal.select(session, kinds, after, page):
        for entry in entries:
            yield entry.record
        if len(entries) < page:
            return
        after = entries[-1].record.seq


async def record_at(journal: Journal, session: Incarnation, seq: int, kind: type[Kind]) -> Kind:
    """A record that another one refers to."""
    found = await journal.read(session, seq - 1, 1)
    if not (found and isinstance(record := found[0].record, kind)):
        raise codec.damaged(session.id, seq, f"it is not a {kind.__struct_config__.tag}")
    return record


async def attempt_at(journal: Journal, info: SessionInfo, seq: int) -> int:
    """The seq of a `model_called`, from its own, or that of its reply, failure, rent or shape."""
    [(record, _, _)] = await journal.read(info.incarnation, info.checked_seq(seq) - 1, 1)
    match record:
        case ModelCalled():
            return seq
        case ModelReturned() | ModelFailed() | Rent() | Shape():
            return record.attempt
    later = await journal.select(info.incarnation, ["model_called"], seq, 1)
    advice = f"the next is at {later[0].record.seq}" if later else "none follows it"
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
    while page := await journal.sessions(
        parent=parent, where=where, roots=roots, before=before, limit=_SESSION_PAGE
    ):
        for info in page:
            yield info
        before = page[-1].number


async def family(journal: Journal, session: str) -> AsyncIterator[SessionInfo]:
    """A session, with its subagents and theirs."""
    waiting = [await find(journal, session)]
    while waiting:
        yield (info := waiting.pop())
        waiting += [child async for child in sessions(journal, info.id) if child.id != session]
