"""Writes out all that a journal holds of some sessions, as JSON Lines."""

import contextlib
from collections.abc import AsyncIterator, Collection, Iterable

import attrs
import msgspec

from wakeline.debugging.walking import Progress, state_at, unwatched
from wakeline.keeping.lines import hashed_line, json_line, record_line
from wakeline.keeping.redacting import Redactor
from wakeline.reports import reading
from wakeline_actors.cleaning import NO_SECRETS, Secrets
from wakeline_actors.session.state import Stage
from wakeline_journal.errors import UnknownSession
from wakeline_journal.protocol import Journal, read_all
from wakeline_journal.records import codec
from wakeline_journal.records.content import Digest, Json
from wakeline_journal.records.mail import key_of
from wakeline_journal.records.record import Record
from wakeline_journal.standing import Incarnation, SessionInfo, Status
from wakeline_journal.writing import Mail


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
class _Standing:
    """A session's head and inbox at one moment, so that no message is in both or in neither."""

    info: SessionInfo
    inbox: list[Mail]


async def export(
    journal: Journal,
    session: str | None = None,
    *,
    tree: bool = False,
    redact: bool = False,
    without: Collection[str] = (),
    secrets: Secrets = NO_SECRETS,
    progress: Progress = unwatched,
) -> AsyncIterator[bytes]:
    """The lines of one session or, with none named, of the whole journal.

    Subagents come before their parent: all of them with `tree`, and always those whose calls are
    open. `redact` masks what looks like a secret, and `secrets` too. The whole journal goes
    `without` some sessions, and the rest of their families.
    """
    if session is None:
        standings = await _everything(journal, without)
    else:
        standings = await _family(journal, session, tree)
        if not standings:
            raise UnknownSession(session)
    redactor = Redactor(journal, secrets) if redact else None
    if redactor:
        await redactor.survey(_records(journal, standings))
    writer = _Writer(journal, redactor)
    done, total = 0, sum(standing.info.seq for standing in standings)
    for standing in standings:
        async for line in writer.lines(standing, more=standing is not standings[-1]):
            progress(done + writer.seq, total)
            yield line
        done += standing.info.seq


async def _records(
    journal: Journal, standings: list[_Standing]
) -> AsyncIterator[tuple[Record, Incarnation]]:
    for standing in standings:
        session = standing.info.incarnation
        async for page in read_all(journal, session, until=standing.info.seq):
            for entry in page:
                yield entry.record, session
        for mail in standing.inbox:
            yield mail.record, session


async def _everything(journal: Journal, without: Collection[str]) -> list[_Standing]:
    parents = {info.id: info.parent async for info in reading.sessions(journal)}
    roots = [id for id, parent in reversed(parents.items()) if parent not in parents]
    for session in without:
        while (parent := parents.pop(session, None)) is not None:
            session = parent
    kept = [root for root in roots if root in parents]
    return [each for root in kept for each in await _family(journal, root, tree=True)]


async def _family(journal: Journal, session: str, tree: bool) -> list[_Standing]:
    """The parent's moment is taken first, so that no child is behind what it knows of them."""
    standing = await _standing(journal, session)
    if standing is None:
        return []
    children = [child.id async for child in reading.sessions(journal, session)][::-1]
    if children and not tree:
        working = await _open_children(journal, standing.info)
        children = [child for child in children if child in working]
    below = [await _family(journal, child, tree) for child in children if child != session]
    return [*(each for family in below for each in family), standing]


async def _open_children(journal: Journal, info: SessionInfo) -> set[str]:
    """Without one of these, a resumed parent would start it afresh, and repeat its effects."""
    if info.overview.status not in (Status.RUNNING, Status.WAITING):
        return set()
    calls = (await state_at(journal, info, info.seq)).calls
    return {call.child.session for call in calls if call.child and call.stage is not Stage.DONE}


async def _standing(journal: Journal, session: str) -> _Standing | None:
    while info := await journal.info(session):
        if not info.unread:
            return _Standing(info, [])
        with contextlib.suppress(UnknownSession):  # it was deleted just now
            inbox = await journal.inbox(info.incarnation)
            if (await reading.find(journal, info.incarnation)).seq == info.seq:
                return _Standing(info, inbox)
    return None


class _Writer:
    """Gives each blob once, before its first use in any session."""

    def __init__(self, journal: Journal, redactor: Redactor | None) -> None:
        self.seq = 0
        self._journal = journal
        self._redactor = redactor
        self._written: set[Digest] = set()

    async def lines(self, standing: _Standing, *, more: bool) -> AsyncIterator[bytes]:
        session, redactor = standing.info.incarnation, self._redactor
        link, self.seq = codec.GENESIS, 0
        yield hashed_line(codec.encode(self._heading(standing, more)))
        async for page in read_all(self._journal, session, until=standing.info.seq):
            for entry in page:
                if redactor:
                    masked = await redactor.record(entry.record, session)
                    entry = codec.seal(masked, masked.seq, masked.time, link)
                for digest in self._first_uses(entry.record):
                    yield await self._blob_line(digest, session)
                self.seq, link = entry.record.seq, entry.hash
                yield record_line(entry)
        for mail in standing.inbox:
            record = await redactor.record(mail.record, session) if redactor else mail.record
            for digest in self._first_uses(record):
                yield await self._blob_line(digest, session)
            yield hashed_line(codec.encode({"mail": key_of(record), "record": record}))

    def _heading(self, standing: _Standing, more: bool) -> Heading:
        info = standing.info
        heading = Heading(
            codec.FORMAT,
            info.id,
            info.seq,
            len(standing.inbox),
            info.overview.cursors or {},
            info.agent,
            info.context,
            info.created,
            info.parent,
            info.due,
            self._redactor is not None,
            more,
        )
        if self._redactor is None:
            return heading
        return msgspec.structs.replace(self._redactor.value(heading), cursors=heading.cursors)

    def _first_uses(self, record: Record) -> Iterable[Digest]:
        fresh = [digest for digest in dict.fromkeys(record.blobs()) if digest not in self._written]
        self._written.update(fresh)
        return fresh

    async def _blob_line(self, digest: Digest, session: Incarnation) -> bytes:
        redactor = self._redactor
        data = redactor.blob(digest) if redactor else await self._journal.blob(digest, session)
        return json_line(codec.encode({"blob": digest, "base64": data}))
