"""Group commit: one writer takes what all sessions have queued, and syncs once for it."""

import functools
import math
import os
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Protocol, TypeVar, runtime_checkable

import attrs
import trio

from wakeline_journal.errors import StorageFailed, WakelineError, check_not_forked
from wakeline_journal.storage import rows
from wakeline_journal.storage.database import Database, Sql
from wakeline_journal.storage.writes import Transaction

T = TypeVar("T")
_MAX_WRITES = 500
_TURNS = 3
STUCK_SECONDS = 1
"""How long a write may take before a caller who is cancelled leaves without its outcome."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.25


class Offload(Protocol):
    """Runs blocking work off the event loop."""

    def __call__(
        self,
        work: Callable[..., T],
        /,
        *args: Any,
        limiter: trio.CapacityLimiter,
        abandon_on_cancel: bool = False,
    ) -> Awaitable[T]: ...


@runtime_checkable
class RowLocks(Protocol):
    """A database in which someone else can lock one session, and leave the others free."""

    lock_patience: float
    """Seconds for which such a session's writes wait."""

    def try_lock(self, sql: Sql, ids: Collection[str]) -> tuple[list[rows.Row], set[str]]:
        """`rows.lock`, but it skips the rows that others have locked, and gives their ids."""

    def evict_stalled(self) -> None:
        """End the transactions of writers that have stopped, and so free their locks."""


@attrs.define
class _Write:
    """One queued write, with the task that waits for it and its outcome."""

    session: str
    change: Callable[[Transaction, Any], Any]
    argument: Any
    queued: float
    waiter: trio.lowlevel.Task | None = None
    is_done: bool = False
    result: Any = None
    error: Exception | None = None
    blocked_since: float = math.inf

    async def wait(self) -> None:
        self.waiter = trio.lowlevel.current_task()
        await trio.lowlevel.wait_task_rescheduled(self._stop_waiting)

    def finish(self) -> None:
        self.is_done = True
        if self.waiter:
            trio.lowlevel.reschedule(self.waiter)

    def _stop_waiting(self, _: object) -> trio.lowlevel.Abort:
        self.waiter = None
        return trio.lowlevel.Abort.SUCCEEDED


class Writer:
    """The queue of one journal's writes, and the task that commits them."""

    def __init__(self, database: Database, offload: Offload) -> None:
        self._database = database
        self._offload = offload
        self._row_locks = database if isinstance(database, RowLocks) else None
        self._queue: list[_Write] = []
        self._blocked: list[_Write] = []
        """Writes to sessions that were locked. They go first in every batch, and so keep order."""
        self._idle = trio.lowlevel.ParkingLot()
        self._process = os.getpid()
        self._closed = False
        self._running = trio.CancelScope(shield=True)
        self.turn = trio.CapacityLimiter(1)
        """Held by whoever uses the writing connection."""

    async def write(self, session: str, change: Callable[[Transaction, Any], T], value: Any) -> T:
        """Have `change` made in the next commit, and wait for it.

        A cancel is put off while the storage is quick, so that callers learn what they now own.
        """
        check_not_forked(self._process)
        if self._closed:
            raise StorageFailed(f"journal {self._database.location} is closed")
        write = _Write(session=session, change=change, argument=value, queued=trio.current_time())
        self._queue.append(write)
        if len(self._queue) == 1:
            self._idle.unpark_all()
        try:
            await write.wait()
        except trio.Cancelled:
            if not write.is_done:
                with trio.move_on_at(write.queued + STUCK_SECONDS, shield=True):
                    await write.wait()
            if not write.is_done:
                raise
        if write.error:
            raise write.error
        result: T = write.result
        return result

    async def run(self) -> None:
        """Commit until closed. There is no timer: each batch is what was queued during the last."""
        writes: list[_Write] = []
        with self._running:
            while self._queue or self._blocked or not self._closed:
                if not self._queue:
                    with trio.move_on_after(self._pause()):
                        await self._idle.park()
                writes = self._blocked + self._queue[:_MAX_WRITES]
                self._blocked, self._queue = [], self._queue[_MAX_WRITES:]
                if writes:
                    await self._settle(writes)
                if len(writes) + len(self._queue) > 1:
                    await _let_others_run()
        for write in *writes, *self._blocked, *self._queue:
            if not write.is_done:
                write.error = StorageFailed(f"journal {self._database.location} is closed")
                write.finish()

    def close(self) -> None:
        """What is queued is still committed, unless the storage is stuck."""
        self._closed = True
        self._running.deadline = trio.current_time() + STUCK_SECONDS
        self._idle.unpark_all()

    def _pause(self) -> float:
        """Seconds before blocked writes are retried: as long as the latest has waited so far."""
        if not self._blocked:
            return math.inf
        waited = trio.current_time() - self._blocked[-1].blocked_since
        return min(max(waited, _FIRST_PAUSE), _LONGEST_PAUSE)

    async def _settle(self, writes: list[_Write]) -> None:
        commit = functools.partial(self._commit, writes)
        try:
            busy = await self._offload(
                self._database.retrying, commit, limiter=self.turn, abandon_on_cancel=True
            )
        except Exception as error:
            busy = ()
            self._fail(writes, error)
        for write in writes:
            if write.session in busy and self._may_wait(write):
                self._blocked.append(write)
            else:
                write.finish()

    def _may_wait(self, write: _Write) -> bool:
        assert self._row_locks
        now, patience = trio.current_time(), self._row_locks.lock_patience
        write.blocked_since = min(write.blocked_since, now)
        if now - write.blocked_since < patience:
            return True
        write.error = StorageFailed(
            f"cannot write journal {self._database.location}: another transaction has kept"
            f" session {write.session!r} locked for {patience:g} s; end that transaction"
        )
        return False

    def _commit(self, writes: list[_Write]) -> Collection[str]:
        """Commit the writes. Returns the sessions that were left out because they are locked."""
        with self._database.writing() as sql:
            locked, busy = self._lock(sql, {write.session for write in writes})
            if busy:
                writes = [write for write in writes if write.session not in busy]
            transaction = Transaction(self._database, sql, locked)
            transaction.prefetch(write.argument for write in writes)
            for write in writes:
                try:
                    write.result, write.error = write.change(transaction, write.argument), None
                except WakelineError as refusal:
                    write.error = refusal
            transaction.finish()
        if busy and self._row_locks:
            self._row_locks.evict_stalled()
        return busy

    def _lock(self, sql: Sql, sessions: set[str]) -> tuple[list[rows.Row], Collection[str]]:
        if self._row_locks:
            return self._row_locks.try_lock(sql, sessions)
        return rows.lock(sql, self._database, sessions), ()

    def _fail(self, writes: list[_Write], cause: Exception) -> None:
        known = isinstance(cause, WakelineError)
        message = str(cause) if known else f"cannot write {self._database.location}: {cause!r}"
        for write in writes:
            write.error = StorageFailed(message)
            write.error.__cause__ = cause


async def _let_others_run() -> None:
    """Yield so that busy sessions can join the next commit.

    If they ran during the commit, they would compete with it for the GIL.
    """
    for _ in range(_TURNS):
        await trio.lowlevel.cancel_shielded_checkpoint()
