"""Puts the sessions of an export into a journal, byte for byte."""

from collections.abc import AsyncIterator, Iterable

import attrs
import msgspec
import trio

from wakeline.keeping.export_reader import Blob, ExportReader, Item, Unread
from wakeline.keeping.exporting import Heading
from wakeline_actors.session.branching import branch_off
from wakeline_actors.session.loading import apply_stored
from wakeline_actors.session.scribe import Scribe, open_new_session
from wakeline_actors.session.state import SessionState
from wakeline_journal.errors import InvalidInput, JournalDamaged
from wakeline_journal.protocol import Journal
from wakeline_journal.records.codec import Entry
from wakeline_journal.records.content import Digest
from wakeline_journal.records.mail import key_of
from wakeline_journal.records.record import Record
from wakeline_journal.records.session import Forked, InputReceived
from wakeline_journal.writing import Draft

_BETWEEN_CHECKPOINTS = 1000


@attrs.frozen
class Placing:
    """Where an exported session is to go."""

    id: str
    parent: str | None
    as_fork: bool = False
    """The journal has the original. Two of one session would repeat its calls, and its bill."""


async def place(
    journal: Journal, lines: Iterable[tuple[int, str]], id: str | None
) -> dict[str, Placing]:
    """Check a whole export, and say where its sessions go, by their ids there. Nothing is written.

    `id` renames the one at the top.
    """
    reader, found = ExportReader(lines), dict[str, tuple[str | None, str]]()
    for heading in reader.sessions():
        if heading.session in found:
            raise InvalidInput(f"the export holds session {heading.session!r} twice")
        found[heading.session] = heading.parent, await _check(heading, reader.items(heading))
    if id is None:
        return {name: Placing(name, parent) for name, (parent, _) in found.items()}
    tops = [name for name, (parent, _) in found.items() if parent not in found]
    if len(tops) != 1:
        raise InvalidInput(f"the export holds {len(tops):,} sessions, so one id cannot name them")
    [top] = tops
    if id in found.keys() - {top}:
        raise InvalidInput(f"{id!r} is the id of a subagent in the export; choose another")
    if await _first_nonce(journal, top) == found[top][1]:
        return {top: Placing(id, None, as_fork=True)}
    names: dict[str | None, str] = {top: id}
    return {n: Placing(names.get(n, n), names.get(up, up)) for n, (up, _) in found.items()}


async def _check(heading: Heading, items: Iterable[Item]) -> str:
    """Fold a session's records, and give the nonce that it was opened with."""
    state, nonce = SessionState(), ""
    for item in items:
        if isinstance(item, Entry):
            try:
                apply_stored(state, item.record, heading.session)
            except JournalDamaged as error:
                raise InvalidInput(f"in the export, {str(error).partition('; see')[0]}") from None
            nonce = nonce or state.nonce
            if state.seq % _BETWEEN_CHECKPOINTS == 1:
                await trio.lowlevel.checkpoint()
    return nonce


async def _first_nonce(journal: Journal, session: str) -> str | None:
    if await journal.info(session) is None:
        return None
    [(opened, _, _)] = await journal.read(session, 0, 1)
    return getattr(opened, "nonce", None)


async def restore(
    journal: Journal,
    lines: Iterable[tuple[int, str]],
    placings: dict[str, Placing],
    *,
    wake: bool,
    now: float,
) -> AsyncIterator[str]:
    """Write each session that has a placing, and give its id once it is there."""
    reader, passed = ExportReader(lines), dict[Digest, bytes]()
    for heading in reader.sessions():
        items = reader.items(heading)
        if placing := placings.get(heading.session):
            await _Restorer(journal, heading, placing, passed).run(items, wake, now)
            yield placing.id
        else:
            passed |= {item.blob: item.base64 for item in items if isinstance(item, Blob)}


@attrs.define
class _Restorer:
    _journal: Journal
    _heading: Heading
    _placing: Placing
    _at_hand: dict[Digest, bytes]
    """Blobs that have been read, and are not in the journal yet."""
    _kept: set[Digest] = attrs.field(factory=set)
    _delivered: list[Record] = attrs.field(factory=list)
    """Since the last fork, which forgot the ids before it."""

    async def run(self, items: Iterable[Item], wake: bool, now: float) -> None:
        heading, placing = self._heading, self._placing
        draft = Draft(heading.agent, heading.context, heading.created)
        cursors, due = (None, None) if placing.as_fork else (heading.cursors, heading.due)
        opening = open_new_session(
            self._journal, placing.id, draft, due=due if wake else None, cursors=cursors
        )
        async with opening as scribe:
            for item in items:
                await self._take(scribe, item)
            scribe.state.parent = placing.parent
            if placing.as_fork:
                branch_off(scribe, heading.session, scribe.state.agent, now)
            else:
                for record in self._delivered:
                    scribe.remember(record)

    async def _take(self, scribe: Scribe, item: Item) -> None:
        match item:
            case Blob():
                self._at_hand[item.blob] = item.base64
            case Unread(record) if not self._placing.as_fork:
                await self._keep_blobs(scribe, record)
                scribe.post(record)
            case Entry(record):
                await self._keep_blobs(scribe, record)
                scribe.copy(item)
                self._note_delivery(record)
                await scribe.pace()
                if record.seq % _BETWEEN_CHECKPOINTS == 1:
                    await trio.lowlevel.checkpoint()

    async def _keep_blobs(self, scribe: Scribe, record: Record) -> None:
        for digest in set(record.blobs()) - self._kept:
            data = self._at_hand.pop(digest, None)
            scribe.keep({digest: await self._journal.blob(digest) if data is None else data})
            self._kept.add(digest)

    def _note_delivery(self, record: Record) -> None:
        if isinstance(record, Forked):
            self._delivered.clear()
        elif isinstance(record, InputReceived):  # only its id is remembered
            self._delivered.append(msgspec.structs.replace(record, text=""))
        elif key_of(record):
            self._delivered.append(record)
