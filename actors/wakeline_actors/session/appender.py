"""The one way into a session's stream. Appending is instant; only `commit` waits for the disk."""

import collections
from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar

import trio

from wakeline_actors.core.fold import apply
from wakeline_actors.core.state import SessionState
from wakeline_actors.session.replay import overview, take_snapshot
from wakeline_journal.errors import OwnershipLost, RuntimeClosed, UnknownSession
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Digest, Record, codec
from wakeline_journal.records.codec import Entry
from wakeline_journal.write_types import Appended, Batch, Claim

R = TypeVar("R", bound=Record)
_SNAPSHOT_AFTER = 500
"""How many records must follow the last snapshot before a new generation gets another."""


class Log(Protocol):
    """What an effect may do to its session's stream."""

    @property
    def state(self) -> SessionState:
        """The state after the last record that was appended."""

    def now(self) -> float: ...

    def append(self, record: R, blobs: Mapping[Digest, bytes] | None = None) -> R: ...

    async def commit(self) -> None: ...

    async def confirm(self) -> None: ...

    async def blob(self, digest: Digest) -> bytes: ...


class Watcher(Protocol):
    """The callbacks through which an appender reports to its actor."""

    def appended(self, record: Record) -> None:
        """Sees each record in order, before it is durable. It may append."""

    def committed(self, entries: list[Entry], mailed: int | None) -> None:
        """`mailed` is the position of the latest mail, or None if the session was released."""

    def cursors(self) -> dict[str, int]: ...


class Appender:
    """The `Log` of a session that this runtime owns."""

    def __init__(
        self,
        journal: Journal,
        claim: Claim,
        state: SessionState,
        clock: Callable[[], float],
        watcher: Watcher,
    ) -> None:
        assert state.seq == claim.seq
        self.state = state
        self.durable = claim.seq
        self.hash = claim.hash
        self._journal = journal
        self._claim = claim
        self._clock = clock
        self._watcher = watcher
        self._entries: list[Entry] = []
        self._blobs: dict[Digest, bytes] = {}
        self._drained: list[tuple[str, int]] = []
        self._unseen = collections.deque[Record]()
        self._writing = False
        self._turn = trio.lowlevel.ParkingLot()
        self._closed: Exception | None = None
        self._shields_commits = True
        self._commit_scope: trio.CancelScope | None = None

    def now(self) -> float:
        return self._clock()

    def append(
        self, record: R, blobs: Mapping[Digest, bytes] | None = None, *, mail: str | None = None
    ) -> R:
        """Fold a record in and queue it. `mail` is the key of the delivery that it drains."""
        if self._closed:
            raise self._closed
        entry = codec.seal(record, self.state.seq + 1, round(self._clock(), 3), self.hash)
        apply(self.state, entry.record)
        self.hash = entry.hash
        self._entries.append(entry)
        if blobs:
            self._blobs.update(blobs)
        if mail:
            self._drained.append((mail, self.state.seq))
        self._notify_watcher(entry.record)
        return entry.record  # type: ignore[return-value]

    def _notify_watcher(self, record: Record) -> None:
        unseen = self._unseen
        unseen.append(record)
        if len(unseen) == 1:  # otherwise the watcher is appending, and the loop below is running
            while unseen:
                self._watcher.appended(unseen[0])
                unseen.popleft()

    async def blob(self, digest: Digest) -> bytes:
        await self.commit()
        try:
            return await self._journal.blob(digest, self._claim.incarnation)
        except UnknownSession as deleted:
            self._closed = deleted  # so that no caller can take it for a failure to record
            raise

    async def commit(self) -> None:
        """Return once everything appended so far is on disk."""
        wanted = self.state.seq
        while self.durable < wanted:
            if self._writing:
                await self._turn.park()
            else:
                await self._write()

    async def confirm(self) -> None:
        """Commit, even if there is nothing new, to learn whether the session is still ours."""
        while self._writing:
            await self._turn.park()
        await self._write()

    async def release(self, due: float | None) -> bool:
        """Commit, and release the session. Returns False if there is mail to read first."""
        while self._writing:
            await self._turn.park()
        appended = await self._write(release=True, due=due)
        if appended.released:
            self._closed = self._ended()
        return appended.released

    def allow_cancel(self) -> None:
        """Stop shielding commits.

        A commit survives the cancel of a run, but it must not outlast the closing of the runtime.
        """
        self._shields_commits = False
        if self._commit_scope:
            self._commit_scope.shield = False

    def close(self) -> None:
        """Refuse further appends.

        Dropping the watcher breaks a reference cycle, so the session is freed at once and not by
        the cycle collector.
        """
        self._closed = self._closed or self._ended()
        del self._watcher

    def _ended(self) -> OwnershipLost:
        return OwnershipLost(f"session {self._claim.session!r} has been released")

    async def _write(self, *, release: bool = False, due: float | None = None) -> Appended:
        if self._closed:
            raise self._closed
        entries, state = self._entries, self.state
        summary = overview(state)
        batch = Batch(
            claim=self._claim,
            after=self.durable,
            entries=entries,
            overview=summary,
            blobs=self._blobs,
            drained=self._drained,
        )
        batch.cursors, batch.release, batch.due = self._watcher.cursors(), release, due
        if state.conversation.changed_at > state.snapshot_at + _SNAPSHOT_AFTER:
            state.snapshot_at = state.seq
            batch.snapshot = take_snapshot(state)
        self._entries, self._blobs, self._drained = [], {}, []
        self._writing = True
        try:
            with trio.CancelScope(shield=self._shields_commits) as self._commit_scope:
                appended = await self._journal.append(batch)
        except BaseException as error:
            # It may or may not be on disk: only a reload can tell.
            self._closed = error if isinstance(error, Exception) else RuntimeClosed()
            raise
        finally:
            self._writing = False
            if self._turn:
                self._turn.unpark_all()
        self.durable += len(entries)
        self._watcher.committed(entries, None if appended.released else appended.mailed)
        return appended
