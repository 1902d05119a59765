"""Keeps connections for the next call. Unlike a pool's, a free list's cost does not grow."""

import contextlib
import weakref
from collections import defaultdict, deque

import trio

from wakeline.providers.http.connection import Connection
from wakeline.providers.http.endpoint import Endpoint

_KEEP_ALIVE = 30.0
"""Seconds. Middleboxes forget older connections without a word, and a call on one would hang."""
_SWEEP_EVERY = 5.0

_ALL_IDLE = weakref.WeakKeyDictionary[Connection, bool]()
"""Of every Trio run. Whoever removes a connection from here owns it, so no lock is needed."""


def close_idle(keep: int = 0) -> None:
    """Give up idle connections, of any model and any thread, until only `keep` are left."""
    with contextlib.suppress(KeyError):  # another thread has taken the last one
        while len(_ALL_IDLE) > max(keep, 0):
            _ALL_IDLE.popitem()[0].close()


def _close_if_idle(connection: Connection) -> None:
    if _ALL_IDLE.pop(connection, False):
        connection.close()


class Idle:
    """The connections of one Trio run. Any model's call closes those that have grown old."""

    def __init__(self) -> None:
        self._lists = defaultdict[Endpoint, deque[Connection]](deque)
        self._next_sweep = trio.current_time()

    def take(self, endpoint: Endpoint) -> Connection | None:
        if (now := trio.current_time()) >= self._next_sweep:
            self._sweep(now)
        connections = self._lists[endpoint]
        while connections:
            connection = connections.pop()
            if not _ALL_IDLE.pop(connection, False):
                continue  # `close_idle` has closed it
            if now - connection.idle_since <= _KEEP_ALIVE and not connection.is_stale:
                return connection
            connection.close()
        return None

    def release(self, endpoint: Endpoint, connection: Connection) -> None:
        if connection.can_be_kept:
            connection.idle_since = trio.current_time()
            self._lists[endpoint].append(connection)
            _ALL_IDLE[connection] = True
        else:
            connection.close()

    def close(self, endpoint: Endpoint) -> None:
        for connection in self._lists.pop(endpoint, ()):
            _close_if_idle(connection)

    def _sweep(self, now: float) -> None:
        self._next_sweep = now + _SWEEP_EVERY
        for endpoint, connections in list(self._lists.items()):
            while connections and now - connections[0].idle_since > _KEEP_ALIVE:
                _close_if_idle(connections.popleft())
            if not connections:
                del self._lists[endpoint]


_IDLE = trio.lowlevel.RunVar[Idle]("idle connections")


def idle_connections() -> Idle:
    try:
        return _IDLE.get()
    except LookupError:
        _IDLE.set(idle := Idle())
        return idle
