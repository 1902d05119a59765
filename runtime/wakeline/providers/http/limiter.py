"""Makes model requests wait their turn while the process is near its limit on file descriptors.

The limit belongs to the process, so one limiter serves every model, runtime and thread. It knows
nothing of HTTP. The client tells it of each socket that it opens, keeps no more idle ones than
`spare`, and raises OutOfDescriptors if it cannot open one all the same.
"""

import logging
import os
import stat
import threading
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from wakeline.providers.http import descriptors

log = logging.getLogger("wakeline")
T = TypeVar("T")

_SHARE = 3 / 4
"""Requests wait once this much of the limit is open. The rest is for the journal and others."""
_LEAST_SHARE = 1 / 64
"""Requests may always use this much, so that they go on however many descriptors others hold."""
_RECOUNT_SECONDS = 0.1
_RETRY_SECONDS = 0.25
_WARN_EVERY_SECONDS = 60.0


class ConnectionLimiter:
    """A first-come, first-served semaphore across threads, sized by the free descriptors."""

    def __init__(self) -> None:
        self._sockets: dict[int, int] = {}
        """The inode of each, by its descriptor. Nothing tells when one is closed."""
        self.reset()

    def reset(self) -> None:
        """Forget all requests. Those of a forked child's parent will never end in the child."""
        self.closers = set[Callable[[], None]]()
        """Each gives up some idle connections, soon. Any thread may call them."""
        self._lock = threading.Lock()
        self._waiting = OrderedDict[trio.Event, trio.lowlevel.TrioToken]()
        self._running = self._capacity = self._limit = 0
        self._next_count = self._next_warning = 0.0

    @property
    def spare(self) -> int:
        """How many idle connections there is room for, beside the running requests' own."""
        return self._capacity - self._running

    @property
    def is_crowded(self) -> bool:
        return len(self._sockets) >= self._capacity

    def add_socket(self, descriptor: int) -> None:
        self._sockets[descriptor] = os.fstat(descriptor).st_ino

    def open_sockets(self) -> list[int]:
        """Those of the client that are still open, whether in use or idle."""
        for descriptor, inode in self._sockets.copy().items():
            if _socket_inode(descriptor) != inode:
                self._sockets.pop(descriptor, None)
        return list(self._sockets)

    def close_idle(self, but: Callable[[], None] | None = None) -> None:
        for close in self.closers - {but}:
            close()

    async def run(self, request: Callable[[], Awaitable[T]]) -> T:
        """Make the request in its turn, and again for as long as it finds no descriptor."""
        await self._acquire()
        try:
            while True:
                try:
                    return await request()
                except descriptors.OutOfDescriptors:
                    self._warn()
                self.close_idle()
                await trio.sleep(_RETRY_SECONDS)
                with self._lock:
                    self._update_capacity()
        finally:
            self._release()

    async def _acquire(self) -> None:
        with self._lock:
            self._admit_waiting()
            if self._running < self._capacity:
                self._running += 1
                return
            turn = trio.Event()
            self._waiting[turn] = trio.lowlevel.current_trio_token()
        try:
            await turn.wait()
        except BaseException:
            with self._lock:
                was_admitted = self._waiting.pop(turn, None) is None
            if was_admitted:
                self._release()
            raise

    def _release(self) -> None:
        with self._lock:
            self._running -= 1
            if self._waiting:
                self._admit_waiting()

    def _admit_waiting(self) -> None:
        self._update_capacity()
        while self._waiting and self._running < self._capacity:
            turn, token = self._waiting.popitem(last=False)
            self._running += 1
            token.run_sync_soon(turn.set)

    def _update_capacity(self) -> None:
        limit, start = descriptors.limit(), time.monotonic()
        if limit == self._limit and start < self._next_count:
            return
        others = max(0, descriptors.count_open() - len(self.open_sockets()))
        self._capacity = max(int(limit * _SHARE) - others, int(limit * _LEAST_SHARE), 1)
        # However many descriptors there are, counting them takes at most 1% of the time.
        pause = max(_RECOUNT_SECONDS, 100 * (time.monotonic() - start))
        self._limit, self._next_count = limit, start + pause

    def _warn(self) -> None:
        if (now := time.monotonic()) >= self._next_warning:
            self._next_warning = now + _WARN_EVERY_SECONDS
            log.warning("model calls are waiting for a free file descriptor; raise `ulimit -n`")


def _socket_inode(descriptor: int) -> int | None:
    try:
        found = os.fstat(descriptor)
    except OSError:
        return None
    return found.st_ino if stat.S_ISSOCK(found.st_mode) else None


LIMITER = ConnectionLimiter()
os.register_at_fork(after_in_child=LIMITER.reset)
