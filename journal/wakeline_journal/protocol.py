"""The Journal protocol, and the values that cross it."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import attrs

from wakeline_journal.errors import SessionMismatch
from wakeline_journal.records import mail
from wakeline_journal.records.calls import DecisionRequested
from wakeline_journal.records.codec import Entry
from wakeline_journal.records.content import Digest, Json, Tally, Value
from wakeline_journal.records.record import Record
from wakeline_journal.records.session import SessionOpened

MAX_QUEUED = 1000
"""Messages that may wait for one session."""
PAGE = 2000
"""The most records that one read gives."""


class Status(StrEnum):
    """Where a session stands: in a run, or as its last run left it."""

    NEW = "new"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    FAILED = "failed"
    LIMIT = "limit"


class Overview(Value, frozen=True):
    """What an owner last said about its session, so that others need not fold it."""

    status: Status = Status.NEW
    title: str = ""
    run: str | None = None
    """The delivery id that opened the present run, or will open the next."""
    queued: int = 0
    pending: tuple[DecisionRequested, ...] = ()
    settled: int = 0
    """The seq of the last `run_waiting` or `run_ended`."""
    reply: int = 0
    """The seq of the present run's last reply."""
    run_tally: Tally = Tally()
    tally: Tally = Tally()
    """Of its own attempts: neither its subagents' nor those that a fork inherited."""
    forked_at: int = 0
    cursors: dict[str, int] | None = None
    """How far each subscriber has read. This alone cannot be rebuilt from the records."""


@attrs.frozen
class SessionInfo:
    id: str
    number: int
    """Rises with each new session, and is never reused. Listings are paged by it."""
    agent: str
    context: dict[str, Json]
    parent: str | None
    """For a subagent, the session that called it."""
    created: float
    updated: float
    seq: int
    unread: int
    """Deliveries in the inbox."""
    due: float | None
    """When the session next needs an owner: 0 for now, None for not until there is mail."""
    owned: bool
    """Whether a live runtime is working on it."""
    overview: Overview

    @property
    def status(self) -> Status:
        return Status.RUNNING if self.unread else self.overview.status

    def expect(self, agents: Collection[str], context: Mapping[str, Json] | None) -> None:
        """Refuse a caller who takes the session for another agent's, or another tenant's."""
        if agents and self.agent not in agents:
            named = " or ".join(map(repr, agents))
            raise SessionMismatch(f"session {self.id!r} has agent {self.agent!r}, not {named}")
        if context is not None and context != self.context:
            raise SessionMismatch(f"session {self.id!r} was opened with another context")


@attrs.frozen
class Mail:
    """A record that waits in a session's inbox."""

    position: int
    key: str
    record: Record


@attrs.define
class Delivery:
    session: str
    key: str
    """Unique in the session for ever. A second delivery with this key stores nothing."""
    record: Record
    fingerprint: bytes
    """Of the content. A second delivery with the same key must have the same one."""
    time: float
    blobs: Mapping[Digest, bytes] = attrs.field(factory=dict)
    opening: SessionOpened | None = None
    """The first record, should the session not exist yet."""
    agents: Collection[str] = ()
    context: Mapping[str, Json] | None = None
    """With `agents`, what the sender takes the session to be. A mismatch is refused."""
    claim_for: Collection[str] = ()
    """Claim the session as well, if it has one of these agents and no live owner."""
    parent: str | None = None
    """A subagent's session takes mail from its parent alone."""

    @classmethod
    def of(cls, session: str, record: Record, time: float, **more: Any) -> "Delivery":
        key = mail.key_of(record)
        assert key, f"a {record.kind} is not mail"
        return cls(session, key, record, mail.fingerprint_of(record), time, **more)


@attrs.frozen
class Draft:
    """A session that is to be written whole. Nobody sees it until a batch publishes it."""

    agent: str
    context: dict[str, Json]
    created: float


@attrs.define
class Claim:
    """The right to append to a session, until it is released or claimed again."""

    session: str
    number: int
    epoch: int
    agent: str
    seq: int
    hash: bytes
    overview: Overview
    mail: list[Mail]
    mailed: int
    """The position of the latest mail."""
    opened: Record | None = None
    """The session's only record, if the same transaction made it."""

    @property
    def tenure(self) -> tuple[int, int]:
        """Greater for any later claim under the same id."""
        return self.number, self.epoch


@attrs.define
class Receipt:
    agent: str
    duplicate: bool
    after: int
    """The delivery's record has, or will have, a seq above this."""
    claim: Claim | None = None
    ours: bool = False
    """Whether we hold the session, by this claim or by an earlier one."""
    holder: str | None = None
    """The journal's token for whoever holds it, dead or alive."""


@attrs.frozen
class Snapshot:
    """An owner's state after record `seq`. A cache: without it, the records are read."""

    seq: int
    data: bytes


@attrs.define
class Batch:
    """What an owner commits at once: all of it, or none."""

    claim: Claim
    after: int
    """The seq that the owner takes to be the last."""
    entries: list[Entry]
    overview: Overview
    blobs: dict[Digest, bytes] = attrs.field(factory=dict)
    drained: Sequence[tuple[str, int]] = ()
    """The key of each mail that these entries take from the inbox, and the seq that it got."""
    snapshot: Snapshot | None = None
    release: bool = False
    """Let go of the session, unless its inbox holds something."""
    due: float | None = None
    """When it will need an owner again, if it is released."""
    # The rest is for a draft.
    delivered: list[tuple[str, bytes, int]] = attrs.field(factory=list)
    """The key, fingerprint and seq of deliveries that it is to remember."""
    mail: list[Record] = attrs.field(factory=list)
    """What it is to have in its inbox."""
    publish: str | None = None
    """The id under which it appears, and is released. Raises SessionExists if that is taken."""
    parent: str | None = None


@attrs.frozen
class Appended:
    released: bool
    mailed: int
    """The position of the latest mail."""


class Moved(Value, frozen=True, tag=True):
    """A session has new records, or has been deleted."""


class Piece(Value, frozen=True, tag=True):
    """Text of a reply that is still being written."""

    head: int
    """The session's last seq when this was sent."""
    attempt: int
    start: int
    """How many characters of the reply come before it."""
    text: str


class Report(Value, frozen=True, tag=True):
    """A tool's word of its progress."""

    head: int
    call: int
    text: str


News: TypeAlias = Moved | Piece | Report


class Relay(Protocol):
    """Carries news of a session to listeners in other runtimes. Any of it may be lost."""

    def follow(self, session: str, *, live: bool, afresh: bool = False) -> None:
        """Get Moved for the next few seconds and, if `live`, the rest of its news.

        `afresh` asks for the present reply from its start.
        """

    async def receive(self) -> list[tuple[str, News]]:
        """News of the sessions that we follow, waiting for some."""

    async def until_followed(self) -> None:
        """Wait until another runtime follows any session live."""

    def audience(self, session: str) -> int:
        """0 if no other runtime follows it live. It changes whenever one asks afresh."""

    def send(self, session: str, news: Piece | Report) -> None: ...


class Journal(Protocol):
    """Streams of records. A write returns once it is on disk, and cannot be cancelled.

    Any method may raise StorageFailed. `wakeline.testing` has the conformance suite.
    """

    @property
    def location(self) -> str:
        """For messages. It holds no password."""

    @property
    def files(self) -> tuple[Path, ...]: ...

    @property
    def secrets(self) -> tuple[str, ...]:
        """What it takes to connect, to be masked."""

    @property
    def relay(self) -> Relay | None: ...

    async def deliver(self, delivery: Delivery) -> Receipt:
        """Put a record into a session's inbox. Anyone may."""

    async def claim(self, session: str, *, again: bool = True) -> Claim | None:
        """Become the owner, under a new epoch. None if another live owner has the session.

        Without `again`, it is also None if we have it ourselves.
        """

    async def draft(self, draft: Draft) -> Claim:
        """Begin a session with no records, under an id of the journal's choosing."""

    async def delete(self, sessions: Collection[str]) -> list[str]:
        """Delete these and their descendants, and leave none of their text in `files`.

        It gives the ids that were deleted. Their owners can record nothing more.
        """

    async def check(self) -> list[str]:
        """Damage below the records, as to an index, which could hide a whole session."""

    async def backup(self, path: Path, progress: Callable[[int, int], None]) -> None:
        """Copy the journal, as it is at one moment, to a file that does not exist yet."""

    async def append(self, batch: Batch) -> Appended:
        """Raises OwnershipLost unless the batch has the present epoch and the right `after`.

        It also does if the batch was stored, but the session was lost before this could return.
        """

    async def abandon(self, session: str) -> None:
        """Let go of a session, if it is ours, whatever it holds. It stays unfinished."""

    async def info(self, session: str) -> SessionInfo | None: ...

    async def read(self, session: str, after: int = 0, limit: int = PAGE) -> list[Entry]:
        """The next entries, with their chain checked; none only at the end of the stream.

        It stops short of a record that cannot be read, and raises if that one comes first.
        """

    async def select(
        self, session: str, kinds: Collection[str], after: int = 0, limit: int = PAGE
    ) -> list[Entry]:
        """`read`, of some kinds only. Each entry is checked, but a gap between them is not seen."""

    async def inbox(self, session: str) -> list[Mail]: ...

    async def delivered(self, session: str, key: str) -> bool: ...

    async def blob(self, digest: Digest) -> bytes:
        """Raises JournalDamaged unless the bytes are there and match."""

    async def snapshot(self, session: str) -> Snapshot | None: ...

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

        A subagent with work to do is its parent's to resume, and is given only if it is `among`.
        """

    async def heads(self, sessions: Collection[str]) -> dict[str, int]:
        """The last seq of each of these sessions that exists."""

    async def overtaken(self, sessions: Collection[str]) -> dict[str, int]:
        """The present epoch of each of these sessions of which we are not the last owner."""

    async def mailed(self) -> list[str]:
        """Sessions with unread mail of which we are, or last were, the owner."""

    async def changed(self) -> None:
        """Wait until someone else may have committed since this last returned."""


async def read_all(journal: Journal, session: str, after: int = 0) -> AsyncIterator[list[Entry]]:
    """The rest of a stream, a page at a time."""
    while page := await journal.read(session, after):
        yield page
        after = page[-1].record.seq
