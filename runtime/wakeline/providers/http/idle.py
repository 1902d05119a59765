"""Keeps connections for the next call. Unlike a pool's, a free list's cost does not grow."""

from collections import deque

import trio

from wakeline.providers.http.connection import Connection
from wakeline.providers.http.endpoint import Endpoint

_KEEP_ALIVE = 30.0
"""Seconds. Middleboxes forget older connections without a word, and a call on one would hang."""

_IDLE = trio.lowlevel.RunVar[dict[Endpoint, deque[Connection]]]("idle connections")


async def take(endpoint: Endpoint) -> Connection | None:
    idle, oldest = _idle(endpoint), trio.current_time() - _KEEP_ALIVE
    while idle and idle[0].idle_since < oldest:
        await idle.popleft().aclose()
    while idle and idle[-1].is_stale:
        await idle.pop().aclose()
    return idle.pop() if idle else None


async def release(endpoint: Endpoint, connection: Connection) -> None:
    if connection.can_be_kept:
        connection.idle_since = trio.current_time()
        _idle(endpoint).append(connection)
    else:
        await connection.aclose()


async def close(endpoint: Endpoint) -> None:
    with trio.CancelScope(shield=True):
        for connection in _IDLE.get({}).pop(endpoint, ()):
            await connection.aclose()


def _idle(endpoint: Endpoint) -> deque[Connection]:
    try:
        return _IDLE.get()[endpoint]
    except LookupError:
        _IDLE.set(lists := _IDLE.get({}))
        return lists.setdefault(endpoint, deque())
