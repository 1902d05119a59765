"""Puts the sessions of an export into a journal, byte for byte."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterable

import attrs
import trio

from wakeline.keeping.export_reader import Blob, ExportReader, Item, Unread
from wakeline.keeping.export_writer import Heading
from wakeline_actors.core.state import SessionState
from wakeline_actors.session.offline_writer import OfflineWriter, open_new_session
from wakeline_actors.session.replay import apply_stored
from wakeline_journal import reader
from wakeline_journal.errors import InvalidInput, JournalDamaged, UnknownSession
from wakeline_journal.protocol import Journal
from wakeline_journal.records import CancelRequested, Digest, InputReceived, Record
from wakeline_journal.records.codec import Entry
from wakeline_journal.records.mail import key_of
from wakeline_journal.write_types import Draft

log = logging.getLogger("wakeline")

_BETWEEN_CHECKPOINTS = 1000


@attrs.frozen
class Destination:
    """Where an exported session is to go."""

    id: str
    parent: str | None
    as_fork: bool = False
    """True if the journal already has the original.

    A second copy would repeat its calls, and its cost would be counted twice.
    """


async def place(
    journal: Journal, lines: Iterable[tuple[int, str]], id: str | None
) -> dict[str, Destination]:
    """Check a whole export, and say where its sessions go, by their ids there. Nothing is written.

    `id` renames the one at the top.
    """
    export, found = ExportReader(lines), dict[str, tuple[Heading, str]]()
    for heading in export.sessions():
        if heading.session in found:
            raise InvalidInput(f"the export holds session {heading.session!r} twice")
        found[heading.session] = heading, await _check(heading, export.items(heading))
    parents = {name: heading.parent for name, (heading, _) in found.items()}
    tops = [name for name, parent in parents.items() if parent not in found]
    if id is not None and len(tops) != 1:
        raise InvalidInput(f"the export holds {len(tops):,} sessions, so one id cannot name them")
    if id in found.keys() - tops:
        raise InvalidInput(f"{id!r} is the id of a subagent in the export; choose another")
    present = await _nonces(journal, {heading.created for heading, _ in found.values()})
    duplicates = {top for top in tops if found[top][1] in present}
    names: dict[str | None, str] = {tops[0]: id} if id else {}
    destinations = {n: Destination(names.get(n, n), names.get(up, up)) for n, up in parents.items()}
    gone = duplicates
    while gone := {name for name, parent in parents.items() if parent in gone}:
        destinations = {name: each for name, each in destinations.items() if name not in gone}
    return destinations | {
        n: Destination(destinations[n].id, None, as_fork=True) for n in duplicates
    }


async def _check(heading: Heading, items: Iterable[Item]) -> str:
    """Fold a session's records, and give its nonce, which no other session has."""
    state = SessionState()
    for item in items:
        if isinstance(item, Entry):
            try:
                apply_stored(state, item.record, heading.session)
            except JournalDamaged as error:
                raise InvalidInput(f"in the export, {str(error).partition('; see')[0]}") from None
            if state.seq % _BETWEEN_CHECKPOINTS == 1:
                await trio.lowlevel.checkpoint()
    return state.nonce


async def _nonces(journal: Journal, times: set[float]) -> set[str]:
    """The nonces of the journal's sessions that were created at these times, whatever their ids."""
    nonces = set[str]()
    async for info in reader.sessions(journal):
        if info.created in times:
            # The export may be meant to replace one that is damaged, or is being deleted.
            with contextlib.suppress(JournalDamaged, UnknownSession):
                first = await reader.record_at(
                    journal, info.incarnation, info.overview.forked_at or 1
                )
                nonces.add(getattr(first, "nonce", ""))
    return nonces


async def restore(
    journal: Journal,
    lines: Iterable[tuple[int, str]],
    destinations: dict[str, Destination],
    *,
    wake: bool,
    now: float,
) -> AsyncIterator[str]:
    """Write each session that has a destination, and yield its id once it is stored."""
    export, passed = ExportReader(lines), dict[Digest, bytes]()
    for heading in export.sessions():
        items = export.items(heading)
        if destination := destinations.get(heading.session):
            await _Restorer(
                journal=journal, heading=heading, destination=destination, at_hand=passed
            ).run(items, wake, now)
            yield destination.id
        else:
            log.warning(
                "left out the subagent %r: its parent is imported as a fork", heading.session
            )
            passed |= {item.blob: item.base64 for item in items if isinstance(item, Blob)}


@attrs.define
class _Restorer:
    """Writes one exported session, with its blobs and its unread mail, into a journal."""

    _journal: Journal
    _heading: Heading
    _destination: Destination
    _at_hand: dict[Digest, bytes]
    """Blobs that have been read, and are not in the journal yet."""
    _kept: set[Digest] = attrs.field(factory=set)

    async def run(self, items: Iterable[Item], wake: bool, now: float) -> None:
        heading, destination = self._heading, self._destination
        draft = Draft(heading.agent, heading.context, heading.created)
        cursors, due = (None, None) if destination.as_fork else (heading.cursors, heading.due)
        opening = open_new_session(
            self._journal, destination.id, draft, due=due if wake else None, cursors=cursors
        )
        async with opening as writer:
            for item in items:
                await self._take(writer, item)
            writer.state.parent = destination.parent
            writer.advance(now)
            if destination.as_fork:
                writer.branch_off(heading.session, writer.state.agent)
            elif self._has_masked_calls(writer):
                self._cancel_run(writer)

    async def _take(self, writer: OfflineWriter, item: Item) -> None:
        match item:
            case Blob():
                self._at_hand[item.blob] = item.base64
            case Unread(record) if not self._destination.as_fork:
                if self._has_masked_calls(writer) and not isinstance(record, InputReceived):
                    return
                await self._keep_blobs(writer, record)
                writer.post(record)
            case Entry(record):
                await self._keep_blobs(writer, record)
                writer.copy(item)
                await writer.pace()
                if record.seq % _BETWEEN_CHECKPOINTS == 1:
                    await trio.lowlevel.checkpoint()

    async def _keep_blobs(self, writer: OfflineWriter, record: Record) -> None:
        for digest in set(record.blobs()) - self._kept:
            data = self._at_hand.pop(digest, None)
            writer.keep({digest: await self._journal.blob(digest) if data is None else data})
            self._kept.add(digest)

    def _has_masked_calls(self, writer: OfflineWriter) -> bool:
        return self._heading.redacted and bool(writer.state.calls)

    def _cancel_run(self, writer: OfflineWriter) -> None:
        """Cancel the open run of a redacted session.

        Otherwise a real tool could run with a mask for an argument, under the original's approval.
        """
        assert writer.state.run
        cancel = CancelRequested(writer.state.run.opener)
        if key_of(cancel) not in map(key_of, writer.delivered):
            writer.write(cancel)
        log.warning("session %r was redacted, so its open calls will not run", self._destination.id)
