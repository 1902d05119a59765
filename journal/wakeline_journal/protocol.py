"""The Journal protocol."""

import math
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Protocol

from wakeline_journal.records import Digest, Json
from wakeline_journal.records.codec import Entry
from wakeline_journal.relay import Relay
from wakeline_journal.session_info import Head, SessionInfo, SessionRef, Status
from wakeline_journal.write_types import (
    Appended,
    Batch,
    Claim,
    Delivery,
    Draft,
    Mail,
    Receipt,
    Snapshot,
)

MAX_QUEUED = 1000
"""Messages that may wait for one session."""
PAGE = 2000
"""The most records that one read gives."""


class Journal(Protocol):
    """Streams of records. A write returns once it is on disk.

    A write that is cancelled still returns as usual if the storage answers within a second.
    Otherwise it raises Cancelled, and may yet be made.

    Any method may raise StorageFailed. `wakeline.testing` has the conformance suite.
    """

    @property
    def location(self) -> str:
        """Where the journal is, for messages. It holds no password."""

    @property
    def files(self) -> tuple[Path, ...]: ...

    @property
    def secrets(self) -> tuple[str, ...]:
        """The credentials that it connects with, which must be masked."""

    @property
    def relay(self) -> Relay | None: ...

    def assurance(self) -> Callable[[], bool] | None:
        """Return a check that our ownership cannot have lapsed since this call.

        Any thread may call the check. The result is None if the backend never takes a live owner
        for dead.
        """

    async def deliver(self, delivery: Delivery) -> Receipt:
        """Put a record into a session's inbox. Anyone may."""

    async def claim(self, session: str, *, again: bool = True) -> Claim | None:
        """Become the owner, under a new epoch. None if another live owner has the session.

        Without `again`, it is also None if we have it ourselves.
        """

    async def draft(self, draft: Draft) -> Claim:
        """Begin a session with no records, under an id of the journal's choosing."""

    async def delete(
        self, sessions: Collection[SessionRef], *, idle_since: float | None = None
    ) -> list[str]:
        """Delete these and their descendants, and leave none of their text in `files`.

        It gives the ids that were deleted. Their owners can record nothing more. With
        `idle_since`, only those go of which `SessionInfo.is_idle_since` holds at that moment.
        """

    async def check(self) -> list[str]:
        """Damage below the records, as to an index, which could hide a whole session."""

    async def backup(
        self, path: str | Path, progress: Callable[[int, int], None] = lambda done, total: None
    ) -> None:
        """Copy the journal, as it is at one moment, to a file that does not exist yet."""

    async def append(self, batch: Batch) -> Appended:
        """Raises OwnershipLost unless the batch has the present epoch and the right `after`.

        It also does if the batch was stored, but the session was lost before this could return.
        """

    async def abandon(self, session: str) -> None:
        """Release a session if it is ours, whatever its inbox holds. It stays unfinished."""

    async def info(self, session: str) -> SessionInfo | None: ...

    async def read(
        self, session: SessionRef, after: int = 0, limit: int = PAGE, skip: Collection[str] = ()
    ) -> list[Entry]:
        """The next entries, with their chain checked; none only at the end of the stream.

        It stops short of a record that cannot be read, and raises if that one comes first.
        Records of the kinds to `skip` must be there, but are neither checked nor given.
        """

    async def select(
        self, session: SessionRef, kinds: Collection[str], after: int = 0, limit: int = PAGE
    ) -> list[Entry]:
        """`read`, of some kinds only. Each entry is checked, but a gap between them is not seen."""

    async def inbox(self, session: SessionRef) -> list[Mail]: ...

    async def cursors(self, session: SessionRef) -> dict[str, int]:
        """How far each subscriber had read at the last commit."""

    async def delivered(self, session: str, key: str) -> bool: ...

    async def blob(self, digest: Digest, of: SessionRef | None = None) -> bytes:
        """Raises JournalDamaged unless the bytes are there and match.

        If they went with the session that they are `of`, it raises UnknownSession instead.
        """

    async def snapshot(self, session: SessionRef) -> Snapshot | None: ...

    async def sessions(
        self,
        *,
        where: Mapping[str, Json] | None = None,
        status: Status | None = None,
        pending: bool = False,
        parent: str | None = None,
        roots: bool = False,
        search: str = "",
        before: int | None = None,
        limit: int = 100,
    ) -> list[SessionInfo]:
        """Newest first, from below the number `before`.

        `where` matches keys of the context. `pending` keeps those that wait for a decision.
        `parent` keeps its children, and `roots` leaves all children out. `search` is looked for
        in the id, the agent and the title.
        """

    async def claimable(
        self, agents: Collection[str], now: float, limit: int, among: Collection[str] | None = None
    ) -> list[str]:
        """Unfinished sessions of these agents that have no live owner.

        A subagent with work to do is for its parent's run to resume. While that is open, it is
        given only if it is `among`.
        """

    async def heads(self, sessions: Collection[str]) -> dict[str, Head]:
        """The number and last seq of each of these sessions that exists."""

    async def overtaken(self, sessions: Collection[str]) -> dict[str, int]:
        """The present epoch of each of these sessions of which we are not the last owner."""

    async def mailed(self, now: float = math.inf) -> list[str]:
        """Sessions with unread mail that is due, of which we are, or last were, the owner."""

    async def changed(self) -> None:
        """Wait until someone else may have committed since this last returned."""
