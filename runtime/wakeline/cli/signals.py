"""Turns Ctrl-C and SIGTERM into orderly stops. Each signal cancels one more nested block."""

import contextlib
import signal
from collections.abc import AsyncIterator, Iterator

import attrs
import trio

from wakeline.cli.exits import Exit
from wakeline_journal.scopes import open_service_nursery


@attrs.define
class SignalHandler:
    """Cancels the innermost `stoppable` block each time that SIGINT or SIGTERM arrives."""

    exit: Exit | None = None
    """The code that stands for the latest signal."""
    _scopes: dict[trio.CancelScope, bool] = attrs.field(factory=dict)

    @contextlib.contextmanager
    def stoppable(self, *, by_ctrl_c_only: bool = False) -> Iterator[trio.CancelScope]:
        """A signal cancels the innermost of these blocks."""
        with trio.CancelScope() as scope:
            self._scopes[scope] = by_ctrl_c_only
            try:
                yield scope
            finally:
                del self._scopes[scope]

    async def take(self, received: AsyncIterator[int]) -> None:
        async for number in received:
            self.exit = Exit(128 + number)
            for scope, by_ctrl_c_only in reversed(self._scopes.items()):
                if not scope.cancel_called and (number == signal.SIGINT or not by_ctrl_c_only):
                    scope.cancel()
                    break


@contextlib.asynccontextmanager
async def open_signals() -> AsyncIterator[SignalHandler]:
    signals = SignalHandler()
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as received:
        async with open_service_nursery() as nursery:
            nursery.start_soon(signals.take, received)
            yield signals
