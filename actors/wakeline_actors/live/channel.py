"""What a runtime knows of one session, for whoever listens.

Listeners pull from it, so a slow one holds no queue: it falls back on the journal.
"""

import collections
import contextvars
from collections.abc import Callable

import attrs
import trio

from wakeline_actors.live.events import Progress
from wakeline_journal.records import (
    CancelRequested,
    CompactionEnded,
    Decided,
    Hidden,
    InputHeld,
    InputRefused,
    Record,
    RunEnded,
    RunWaiting,
    classes_of,
)
from wakeline_journal.records.codec import Entry
from wakeline_journal.session_info import Incarnation, SessionRef

_RECENT = 128
_PROGRESS = 256
_SETTLING = frozenset(
    classes_of(
        RunEnded
        | RunWaiting
        | InputRefused
        | InputHeld
        | CancelRequested
        | Decided
        | Hidden
        | CompactionEnded
    )
)
"""The records that may end somebody's wait for a result."""


@attrs.define
class Draft:
    """The text so far of a reply that is still being streamed."""

    attempt: int
    pieces: list[str] = attrs.field(factory=list)
    open_at: int | None = None
    """If another runtime writes it, the one seq at which it is known to be unfinished."""
    relayed: int = 0
    """Characters that have come from that runtime."""


class Channel:
    """One session's recent records, live text and progress, for this runtime's listeners."""

    def __init__(self, session: str) -> None:
        self.session = session
        self.number = 0
        """The session's number, once it is known."""
        self.head = 0
        """The highest seq known to be durable."""
        self.owned = False
        """Whether this runtime owns the session, and so knows its head for certain."""
        self.waiters = 0
        """Callers who want the session run, should it lose its owner."""
        self.is_watched = False
        """Whether anybody in this runtime has asked for its live text."""
        self.trouble: Exception | None = None
        self.contexts: dict[str, contextvars.Context] = {}
        """The context variables of each message's sender, until its run begins."""
        self.draft: Draft | None = None
        self.progress = collections.deque[tuple[int, int, Progress]](maxlen=_PROGRESS)
        """Each with a rising number, and the head at its time."""
        self.wakers = list[Callable[[], object]]()
        """Each is called once, at the next news. Any thread may add one while a draft is open."""
        self._recent: list[Record] = []
        self._live_waiters = trio.lowlevel.ParkingLot()
        self._result_waiters = trio.lowlevel.ParkingLot()

    @property
    def ref(self) -> SessionRef:
        return Incarnation(self.session, self.number) if self.number else self.session

    @property
    def is_awaited(self) -> bool:
        return bool(self._live_waiters or self._result_waiters)

    @property
    def is_awaited_live(self) -> bool:
        return bool(self._live_waiters)

    def after(self, seq: int) -> list[Record]:
        """The records after `seq`, if they are still at hand."""
        skip = seq + 1 - self._recent[0].seq if self._recent else -1
        return self._recent[skip:] if skip >= 0 else []

    async def wait(self, *, eager: bool) -> None:
        """Wait for anything at all or, unless `eager`, for what may be a result."""
        await (self._live_waiters if eager else self._result_waiters).park()

    def publish(self, entries: list[Entry]) -> None:
        if not entries:
            return
        records, recent = [entry.record for entry in entries], self._recent
        if recent and recent[-1].seq + 1 != records[0].seq:
            recent.clear()
        del recent[:-_RECENT]
        recent += records
        self.head = max(self.head, records[-1].seq)
        self.notify_live()
        if self._result_waiters and not _SETTLING.isdisjoint(map(type, records)):
            self._result_waiters.unpark_all()

    def advance(self, head: int) -> None:
        """The journal has records up to `head` that did not come through here."""
        if head > self.head:
            self.head = head
            self.notify_live()
            self._result_waiters.unpark_all()

    def write(self, text: str) -> None:
        if self.draft:
            self.draft.pieces.append(text)
            self.notify_live()

    def close_draft(self) -> None:
        self.draft = None
        self.notify_live()

    def report(self, progress: Progress, head: int | None = None) -> None:
        number = self.progress[-1][0] + 1 if self.progress else 1
        self.progress.append((number, head or self.head, progress))
        self.notify_live()

    def fail(self, error: Exception) -> None:
        """Raise an error in all who wait now."""
        self.trouble = error
        self.notify_live()
        self._result_waiters.unpark_all()

    def notify_live(self) -> None:
        """Wake the listeners who wait for anything at all."""
        if self._live_waiters:
            self._live_waiters.unpark_all()
        while self.wakers:
            self.wakers.pop()()
