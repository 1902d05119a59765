"""Writes a session that no actor runs: a fork, an import, or one amendment."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import TypeVar, cast

import msgspec
import trio

from wakeline_actors.core.builders import ending_of_fork
from wakeline_actors.core.compaction.triggers import COMPACTOR
from wakeline_actors.core.state import SessionState
from wakeline_actors.session.blueprint import new_nonce
from wakeline_actors.session.replay import EVERYONE, apply_stored, overview, take_snapshot
from wakeline_actors.subscribers.meter.meter import Meter
from wakeline_actors.subscribers.tracer.tracer import Tracer
from wakeline_journal.errors import OwnershipLost, StorageFailed, WakelineError
from wakeline_journal.protocol import Journal
from wakeline_journal.records import (
    CancelRequested,
    Decided,
    Digest,
    Forked,
    InputReceived,
    InputRefused,
    Record,
    RetryRequested,
    RunOpener,
    RunStarted,
    Steered,
    codec,
    mail,
)
from wakeline_journal.records.codec import Entry
from wakeline_journal.session_info import Incarnation
from wakeline_journal.write_types import Batch, Claim, Draft

R = TypeVar("R", bound=Record)

_BATCH_BYTES = 4_000_000
_CLEAN_UP_SECONDS = 2
NOT_RUN = "This call was not run in this branch; the parent may have run it."


class DeliveredIds:
    """Collects the records of a stream that came as mail, so that their ids stay used."""

    def __init__(self) -> None:
        self._records: dict[str | None, Record] = {}
        self._queued: dict[int, RunOpener] = {}

    def __iter__(self) -> Iterator[Record]:
        return iter(self._records.values())

    def take(self, record: Record) -> None:
        match record:
            case Forked():
                self._forget_queued()
            case RunStarted() | Steered():
                self._queued.pop(record.input, None)
            case InputReceived():  # only its id is remembered
                record = self._queued[record.seq] = msgspec.structs.replace(record, text="")
            case RetryRequested():
                self._queued[record.seq] = record
        if key := mail.key_of(record):
            self._records[key] = record

    def keep_queued(self) -> None:
        """For a fork that replaces its parent, which may have run the messages that are queued."""
        self._queued.clear()

    def _forget_queued(self) -> None:
        """A fork drops the messages that had not run, so their senders may send them again."""
        while self._queued:
            _, said = self._queued.popitem()
            for record in said, CancelRequested(said.id):
                self._records.pop(mail.key_of(record), None)


class OfflineWriter:
    """Appends to a session that no actor runs. It is also the meter's and the tracer's view."""

    def __init__(self, journal: Journal, claim: Claim, state: SessionState, name: str) -> None:
        self.id = name
        self.state = state
        self.hash = claim.hash
        self.time = 0.0
        """The time of the next record."""
        self._kept: set[Digest] = set()
        self._journal = journal
        self._claim = claim
        self._batch = self._new_batch()
        self._size = 0
        self.delivered = DeliveredIds()
        """A new session counts these as delivered, so that their ids stay used."""

    def advance(self, time: float | None) -> None:
        """Move the clock on. It never goes back, whatever an imported conversation's times do."""
        self.time = max(self.time, round(time or 0.0, 3))

    def write(self, record: R, blobs: Mapping[Digest, bytes] | None = None) -> R:
        entry = codec.seal(record, self.state.seq + 1, self.time, self.hash)
        self.keep(blobs or {})
        self.copy(entry)
        return cast(R, entry.record)

    def copy(self, entry: Entry) -> None:
        """Take the next entry as it is. Raises JournalDamaged if it cannot follow the others."""
        apply_stored(self.state, entry.record, self.id)
        self.hash = entry.hash
        self.delivered.take(entry.record)
        self._batch.entries.append(entry)
        self._size += len(entry.body)

    def keep(self, blobs: Mapping[Digest, bytes]) -> None:
        self._kept.update(blobs)
        self._batch.blobs.update(blobs)
        self._size += sum(map(len, blobs.values()))

    async def keep_from(self, source: Incarnation, record: Record) -> None:
        """Keep the blobs of a record that is copied from another session."""
        for digest in set(record.blobs()) - self._kept:
            self.keep({digest: await self._journal.blob(digest, source)})
            await self.pace()

    def branch_off(self, parent: str, agent: str, why: str = NOT_RUN) -> None:
        """Make a copy of another session's records a session of its own, with nothing to run."""
        self.write(Forked(parent, agent, new_nonce()))
        for record in ending_of_fork(self.state, why):
            self.write(record)

    def post(self, record: Record) -> None:
        """Leave a record in the inbox, unread."""
        self._batch.mail.append(record)

    async def pace(self) -> None:
        """Commit the batch if it is large. Call this as you write, so that memory stays bounded."""
        if self._size > _BATCH_BYTES:
            await self._journal.append(self._batch)
            self._batch, self._size = self._new_batch(), 0

    async def finish(self, cursors: dict[str, int], due: float | None, *, new: bool) -> bool:
        """Commit the rest and release the session. Returns False if mail keeps it claimed."""
        batch, state = self._batch, self.state
        batch.overview, batch.cursors = overview(state), cursors
        batch.release, batch.due = True, due
        if new:
            batch.publish, batch.parent = self.id, state.parent
            batch.delivered = [_as_delivered(record) for record in self.delivered]
            state.snapshot_at = state.seq
            batch.snapshot = take_snapshot(state) if state.conversation.generation else None
        return (await self._journal.append(batch)).released

    def _new_batch(self) -> Batch:
        return Batch(
            claim=self._claim,
            after=self.state.seq,
            entries=[],
            overview=self._claim.overview,
            blobs={},
        )


@contextlib.asynccontextmanager
async def open_new_session(
    journal: Journal,
    session: str,
    draft: Draft,
    *,
    due: float | None = None,
    cursors: dict[str, int] | None = None,
) -> AsyncIterator[OfflineWriter]:
    """The session appears, whole, when the block ends; if it fails, nothing does.

    Unless it is given a `due` time it is inert: nothing resumes it until someone names it.
    Unless it is given their `cursors`, subscribers see only what is appended later.
    """
    claim = await journal.draft(draft)
    try:
        writer = OfflineWriter(journal=journal, claim=claim, state=SessionState(), name=session)
        yield writer
        await writer.finish(_cursors(writer.state) if cursors is None else cursors, due, new=True)
    except BaseException as error:
        with trio.move_on_after(_CLEAN_UP_SECONDS, shield=True), contextlib.suppress(WakelineError):
            await journal.delete([claim.session])
        if isinstance(error, OwnershipLost):
            raise StorageFailed(f"this runtime stalled while it wrote {session!r}") from error
        raise


def _cursors(state: SessionState) -> dict[str, int]:
    """Cursors at the last record, except for built-in subscribers that have work outstanding."""
    cursors = {EVERYONE: state.seq}
    if owed := [*state.unmetered, *state.untraced]:
        cursors |= dict.fromkeys((Meter.name, Tracer.name), min(owed))
    if request := state.compacting.request:
        cursors[COMPACTOR] = request.seq - 1
    return cursors


def _as_delivered(record: Record) -> tuple[str, bytes, int]:
    """Its key, fingerprint and seq. What a hook may have changed has no known fingerprint."""
    is_hooked = isinstance(record, Decided) and record.hooked
    is_message = isinstance(record, InputReceived | InputRefused)
    fingerprint = mail.ANY_CONTENT if is_hooked or is_message else mail.fingerprint_of(record)
    return mail.key_of(record) or "", fingerprint, record.seq
