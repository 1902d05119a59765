"""How the tasks of one session wake each other, and learn that the runtime is stopping."""

import contextlib
from collections.abc import Callable, Iterator

import trio


class Signals:
    """A flag for stopping, and a condition variable over the session's state."""

    def __init__(self) -> None:
        self.stopping = False
        self._waits: list[trio.CancelScope] = []
        self._waiters = trio.lowlevel.ParkingLot()

    def stop(self) -> None:
        self.stopping = True
        for scope in self._waits:
            scope.cancel()
        self.notify()

    @contextlib.contextmanager
    def until_stopped(self) -> Iterator[None]:
        """For work that a shutdown cuts off at once, since nothing is lost by doing it again."""
        with trio.CancelScope() as scope, self.cut_off_by_stop(scope):
            yield

    @contextlib.contextmanager
    def cut_off_by_stop(self, scope: trio.CancelScope) -> Iterator[None]:
        """Like `until_stopped`, but for a scope that the caller has already entered."""
        if self.stopping:
            scope.cancel()
        self._waits.append(scope)
        try:
            yield
        finally:
            self._waits.remove(scope)

    def notify(self) -> None:
        """Have the parts that wait look at the state again."""
        if self._waiters:
            self._waiters.unpark_all()

    async def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._waiters.park()
