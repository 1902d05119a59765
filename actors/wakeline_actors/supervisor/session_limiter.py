"""The cap on active sessions. Subagents do not count, or their parents could starve them."""

import collections
import contextlib
from collections.abc import Iterator

import trio


class SessionLimiter:
    """A first-come, first-served semaphore with one slot for each active session."""

    def __init__(self, size: int | None) -> None:
        self.size = size
        self._taken: set[str] = set()
        self._children: set[str] = set()
        self._queue = collections.OrderedDict[str, trio.Event]()

    @property
    def taken(self) -> int:
        return len(self._taken)

    def has_room(self, session: str) -> bool:
        is_in = session in self._taken or session in self._children
        return is_in or self.size is None or len(self._taken) < self.size

    def take(self, session: str) -> None:
        """Take a slot without waiting, for a session that there is room for."""
        if session not in self._children:
            self._taken.add(session)

    async def wait_for(self, session: str) -> None:
        if self.has_room(session):
            return self.take(session)
        turn = self._queue[session] = trio.Event()
        await turn.wait()

    def leave(self, session: str) -> None:
        self._taken.discard(session)
        self._queue.pop(session, None)
        while self._queue and self.has_room(next(iter(self._queue))):
            self.admit(next(iter(self._queue)))

    def open_all(self) -> None:
        while self._queue:
            self._queue.popitem()[1].set()

    @contextlib.contextmanager
    def as_child(self, session: str) -> Iterator[None]:
        self._children.add(session)
        self.admit(session)
        try:
            yield
        finally:
            self._children.discard(session)

    def admit(self, session: str) -> None:
        """End a session's wait for a slot, whether or not there is room."""
        if session in self._queue:
            self.take(session)
            self._queue.pop(session).set()
