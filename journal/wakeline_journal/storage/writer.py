"""Group commit: one writer takes what all sessions have queued, and syncs once for it."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

import attrs
import trio

from wakeline_journal.errors import StorageFailed, WakelineError
from wakeline_journal.storage.database import Database
from wakeline_journal.storage.writes import Transaction

T = TypeVar("T")
_MAX_WRITES = 500


class Offload(Protocol):
    """Runs blocking work off the event loop."""

    def __call__(
        self, work: Callable[..., T], /, *args: Any, limiter: trio.CapacityLimiter
    ) -> Awaitable[T]: ...


@attrs.define
class _Write:
    session: str
    change: Callable[[Transaction, Any], Any]
    argument: Any
    task: trio.lowlevel.Task
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, database: Database, offload: Offload) -> None:
        self._database = database
        self._offload = offload
        self._queue: list[_Write] = []
        self._idle = trio.lowlevel.ParkingLot()
        self._closed = False
        self.turn = trio.CapacityLimiter(1)
        """Held by whoever uses the writing connection."""

    async def write(self, session: str, change: Callable[[Transaction, Any], T], value: Any) -> T:
        """Have `change` made in the next commit, and wait for it.

        The wait cannot be cancelled: a caller that left could not know what it now owns.
        """
        if self._closed:
            raise StorageFailed(f"journal {self._database.location} is closed")
        write = _Write(session, change, value, trio.lowlevel.current_task())
        self._queue.append(write)
        self._idle.unpark_all()
        await trio.lowlevel.wait_task_rescheduled(lambda _: trio.lowlevel.Abort.FAILED)
        if write.error:
            raise write.error
        result: T = write.result
        return result

    async def run(self) -> None:
        """Commit until closed. It waits for no timer: a batch is what came during the last."""
        with trio.CancelScope(shield=True):
            while self._queue or not self._closed:
                if not self._queue:
                    await self._idle.park()
                    continue
                writes, self._queue = self._queue[:_MAX_WRITES], self._queue[_MAX_WRITES:]
                commit = functools.partial(self._commit, writes)
                try:
                    await self._offload(self._database.retrying, commit, limiter=self.turn)
                except Exception as error:
                    self._fail(writes, error)
                for write in writes:
                    trio.lowlevel.reschedule(write.task)

    def close(self) -> None:
        self._closed = True
        self._idle.unpark_all()

    def _commit(self, writes: list[_Write]) -> None:
        with self._database.writing() as sql:
            transaction = Transaction(self._database, sql, {write.session for write in writes})
            transaction.foresee(write.argument for write in writes)
            for write in writes:
                try:
                    write.result, write.error = write.change(transaction, write.argument), None
                except WakelineError as refusal:
                    write.error = refusal
            transaction.finish()

    def _fail(self, writes: list[_Write], cause: Exception) -> None:
        known = isinstance(cause, WakelineError)
        message = str(cause) if known else f"cannot write {self._database.location}: {cause!r}"
        for write in writes:
            write.error = StorageFailed(message)
            write.error.__cause__ = cause
