"""Threads for users' plain functions.

Each function has a pool of its own, so one that hangs holds up no other. It has one for each level
of nesting too, so a tool that waits for a session can never starve that session of threads.
"""

import contextvars
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import attrs
import trio

T = TypeVar("T")

MAX_THREADS = 256
"""Calls of one function that run at once. The rest wait their turn."""
MAX_ABANDONED = 1024
"""Threads of one function that outlive their calls, before its further calls are refused."""

_nesting = contextvars.ContextVar("wakeline thread nesting", default=0)


@attrs.define
class _Pool:
    """The threads of one function at one level of nesting."""

    limiter: trio.CapacityLimiter = attrs.field(factory=lambda: trio.CapacityLimiter(MAX_THREADS))
    calls: int = 0
    abandoned: "list[threading.Lock]" = attrs.field(factory=list)
    """For each thread that a cancel or a time-out left running, a lock that it holds meanwhile."""

    def count_abandoned(self) -> int:
        self.abandoned = [running for running in self.abandoned if running.locked()]
        return len(self.abandoned)


_pools = trio.lowlevel.RunVar[dict[tuple[int, int], _Pool]]("wakeline thread pools")


async def run_in_thread(function: Callable[..., Any], call: Callable[[], T]) -> T:
    """Make a `call` of `function`. A cancel abandons the thread, and frees its place."""
    pools, key = _all_pools(), (_identity(function), _nesting.get())
    pool = pools.get(key) or pools.setdefault(key, _Pool())
    pool.calls += 1
    try:
        try:
            pool.limiter.acquire_nowait()
        except trio.WouldBlock:
            await pool.limiter.acquire()
        try:
            return await _run(pool, call)
        finally:
            pool.limiter.release()
    finally:
        pool.calls -= 1
        if not (pool.calls or pool.count_abandoned()):
            del pools[key]


async def _run(pool: _Pool, call: Callable[[], T]) -> T:
    if len(pool.abandoned) >= MAX_ABANDONED and pool.count_abandoned() >= MAX_ABANDONED:
        raise RuntimeError(
            f"it was not run, since {MAX_ABANDONED:,} of its earlier calls timed out or were"
            " cancelled, and have still not returned"
        )
    running = threading.Lock()

    def work() -> T:
        _nesting.set(_nesting.get() + 1)  # a run sees the variables of whoever sent its message
        with running:
            return call()

    # Trio would keep a shared limiter's token for as long as an abandoned thread runs.
    unlimited = trio.CapacityLimiter(1)
    try:
        return await trio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=unlimited)
    except trio.Cancelled:
        pool.abandoned.append(running)
        raise


def _all_pools() -> dict[tuple[int, int], _Pool]:
    try:
        return _pools.get()
    except LookupError:
        _pools.set({})
        return _pools.get()


def _identity(function: Callable[..., Any]) -> int:
    """The same for each wrapper of a function, and each binding of a method."""
    inner = inspect.unwrap(function)
    return id(getattr(inner, "__func__", inner))
