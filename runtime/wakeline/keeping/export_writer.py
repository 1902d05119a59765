"""Writes out all that a journal holds of some sessions, as JSON Lines."""

import contextlib
import itertools
import tempfile
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from typing import IO, NamedTuple

import attrs
import msgspec

from wakeline.bridge.journals import on_any_loop
from wakeline.keeping.lines import hashed_line, json_line, record_line
from wakeline.keeping.redactor import Redactor
from wakeline_actors.core.state import Stage
from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.replay import state_at
from wakeline_journal import reader
from wakeline_journal.errors import UnknownSession
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import Progress, no_progress, pages
from wakeline_journal.records import Digest, Json, Record, codec
from wakeline_journal.records.mail import key_of
from wakeline_journal.session_info import Incarnation, SessionInfo, Status
from wakeline_journal.write_types import Mail

_SPOOL_BYTES = 16_000_000


class Heading(msgspec.Struct, frozen=True, omit_defaults=True):
    """The line before each session's records."""

    wakeline: int
    """The version of the format."""
    session: str
    records: int
    unread: int
    cursors: dict[str, int]
    agent: str
    context: dict[str, Json]
    created: float
    parent: str | None = None
    due: float | None = None
    redacted: bool = False
    more: bool = False
    """Whether another session follows, so that an export cannot be cut short unnoticed."""


@attrs.frozen
class _SessionHead:
    """A session's head and inbox at one moment, so that no message is in both or in neither."""

    info: SessionInfo
    inbox: list[Mail]
    cursors: dict[str, int]


class _Spooled(NamedTuple):
    """The lines of one family of sessions, held in a temporary file until they can be written."""

    file: IO[bytes]
    sizes: list[tuple[_SessionHead, int]]
    """Each session, with the number of its lines in the file."""


@on_any_loop
async def export(
    journal: Journal,
    session: str | None = None,
    *,
    tree: bool = False,
    redact: bool = False,
    without: Collection[str] = (),
    secrets: Secrets | Iterable[str] = (),
    progress: Progress = no_progress,
) -> AsyncIterator[bytes]:
    """The lines of one session or, with none named, of the whole journal.

    Subagents come before their parent: all of them with `tree`, and always those whose calls are
    open. `redact` masks what looks like a secret, and `secrets` too. The whole journal goes
    `without` some sessions, and the rest of their families. So does it without a family that is
    deleted before its turn has ended.
    """
    if session is None:
        families = await _everything(journal, without)
    elif not (families := [await _family(journal, session, tree)])[0]:
        raise UnknownSession(session)
    redactor = Redactor(journal, Secrets.of(secrets)) if redact else None
    if redactor:
        await redactor.survey([_records(journal, family) for family in families])
    total = sum(head.info.seq for family in families for head in family)
    writer = _ExportWriter(journal, redactor, lambda done: progress(done, total))
    lines = writer.surviving(families) if session is None else writer.family(families[0])
    async for line in lines:
        yield line


async def _records(
    journal: Journal, heads: list[_SessionHead]
) -> AsyncIterator[tuple[Record, Incarnation]]:
    for head in heads:
        session = head.info.incarnation
        async for page in pages(journal, session, until=head.info.seq):
            for entry in page:
                yield entry.record, session
        for mail in head.inbox:
            yield mail.record, session


async def _everything(journal: Journal, without: Collection[str]) -> list[list[_SessionHead]]:
    parents = {info.id: info.parent async for info in reader.sessions(journal)}
    roots = [id for id, parent in reversed(parents.items()) if parent not in parents]
    for session in without:
        while (parent := parents.pop(session, None)) is not None:
            session = parent
    families = [await _family(journal, root, tree=True) for root in roots if root in parents]
    return [family for family in families if family]


async def _family(journal: Journal, session: str, tree: bool) -> list[_SessionHead]:
    """A session and its subagents, children first.

    A parent is read before its children, so that no child is older than the parent's records of it.
    """
    found, wanted = list[_SessionHead](), set[str]()
    if root := await journal.info(session):
        async for info in reader.family(journal, root, lambda child: tree or child.id in wanted):
            if head := await _read_head(journal, info.incarnation):
                found.append(head)
                wanted.update(() if tree else await _open_children(journal, head.info))
    return found[::-1] if found and found[0].info.id == session else []


async def _open_children(journal: Journal, info: SessionInfo) -> set[str]:
    """The subagent sessions of a session's open calls.

    If an export lacked one, the resumed parent would start it afresh, and repeat its effects.
    """
    if info.overview.status not in (Status.RUNNING, Status.WAITING):
        return set()
    calls = (await state_at(journal, info, info.seq)).calls
    return {call.child.session for call in calls if call.child and call.stage is not Stage.DONE}


async def _read_head(journal: Journal, session: Incarnation) -> _SessionHead | None:
    with contextlib.suppress(UnknownSession):  # it was deleted just now
        while True:
            info = await reader.find(journal, session)
            inbox = await journal.inbox(session) if info.unread else []
            cursors = await journal.cursors(session)
            if not info.unread or (await reader.find(journal, session)).seq == info.seq:
                return _SessionHead(
                    info, inbox, {n: min(at, info.seq) for n, at in cursors.items()}
                )
    return None


class _ExportWriter:
    """Produces the lines of an export.

    Each blob is written once, before its first use in any session.
    """

    def __init__(
        self, journal: Journal, redactor: Redactor | None, progress: Callable[[int], None]
    ) -> None:
        self._journal = journal
        self._redactor = redactor
        self._progress = progress
        self._records = 0
        self._written: dict[Digest, None] = {}

    async def family(self, family: list[_SessionHead]) -> AsyncIterator[bytes]:
        for head in family:
            yield self._heading(head, more=head is not family[-1])
            async for line in self._body(head):
                yield line

    async def surviving(self, families: list[list[_SessionHead]]) -> AsyncIterator[bytes]:
        """Yield the lines of each family that is not deleted while it is being read.

        A line cannot be taken back, and a heading says whether another session follows. So a family
        is spooled until both it and the next one have been read whole.
        """
        ready: _Spooled | None = None
        for family in families:
            if spooled := await self._spool(family):
                for line in self._unspool(ready, more=True) if ready else ():
                    yield line
                ready = spooled
        for line in self._unspool(ready, more=False) if ready else ():
            yield line

    async def _spool(self, family: list[_SessionHead]) -> _Spooled | None:
        """Write a family's lines to a temporary file. Returns None if it is deleted meanwhile."""
        known, sizes = len(self._written), list[tuple[_SessionHead, int]]()
        with contextlib.ExitStack() as undo:
            file = undo.enter_context(tempfile.SpooledTemporaryFile(_SPOOL_BYTES))
            try:
                for head in family:
                    lines = [file.write(line) async for line in self._body(head)]
                    sizes.append((head, len(lines)))
            except UnknownSession:
                unwritten = {self._written.popitem()[0] for _ in range(known, len(self._written))}
                if self._redactor:
                    self._redactor.forget(unwritten)
                return None
            undo.pop_all()
        return _Spooled(file, sizes)

    def _unspool(self, spooled: _Spooled, *, more: bool) -> Iterator[bytes]:
        with spooled.file as file:
            file.seek(0)
            for head, lines in spooled.sizes:
                yield self._heading(head, more=more or head is not spooled.sizes[-1][0])
                yield from itertools.islice(file, lines)

    async def _body(self, head: _SessionHead) -> AsyncIterator[bytes]:
        session, redactor, link = head.info.incarnation, self._redactor, codec.GENESIS
        async for page in pages(self._journal, session, until=head.info.seq):
            for entry in page:
                if redactor:
                    masked = await redactor.record(entry.record, session)
                    entry = codec.seal(masked, masked.seq, masked.time, link)
                for digest in self._first_uses(entry.record):
                    yield await self._blob_line(digest, session)
                self._records, link = self._records + 1, entry.hash
                self._progress(self._records)
                yield record_line(entry)
        for mail in head.inbox:
            record = await redactor.record(mail.record, session) if redactor else mail.record
            for digest in self._first_uses(record):
                yield await self._blob_line(digest, session)
            yield hashed_line(codec.encode({"mail": key_of(record), "record": record}))

    def _heading(self, head: _SessionHead, *, more: bool) -> bytes:
        info = head.info
        heading = Heading(
            wakeline=codec.FORMAT,
            session=info.id,
            records=info.seq,
            unread=len(head.inbox),
            cursors=head.cursors,
            agent=info.agent,
            context=info.context,
            created=info.created,
            parent=info.parent,
            due=info.due,
            redacted=self._redactor is not None,
            more=more,
        )
        if self._redactor:
            masked = self._redactor.value(heading)
            heading = msgspec.structs.replace(masked, cursors=heading.cursors)
        return hashed_line(codec.encode(heading))

    def _first_uses(self, record: Record) -> Iterable[Digest]:
        fresh = [digest for digest in dict.fromkeys(record.blobs()) if digest not in self._written]
        self._written.update(dict.fromkeys(fresh))
        return fresh

    async def _blob_line(self, digest: Digest, session: Incarnation) -> bytes:
        redactor = self._redactor
        data = redactor.blob(digest) if redactor else await self._journal.blob(digest, session)
        return json_line(codec.encode({"blob": digest, "base64": data}))
