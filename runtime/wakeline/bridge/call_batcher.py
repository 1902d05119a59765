"""Takes calls from one event loop to another."""

from collections.abc import Callable
from typing import TypeAlias

Callback: TypeAlias = Callable[[], object]
Soon: TypeAlias = Callable[[Callback], object]
"""Has a loop make a call."""


class CallBatcher:
    """Waking a thread costs more than most calls, so those of one turn of a loop go together."""

    def __init__(self, here: Soon, there: Soon) -> None:
        self._here = here
        self._there = there
        self._callbacks: list[Callback] = []

    def send(self, callback: Callback) -> None:
        """Only from the thread of the loop `here`."""
        self._callbacks.append(callback)
        if len(self._callbacks) == 1:
            self._here(self._flush)

    def _flush(self) -> None:
        callbacks, self._callbacks = self._callbacks, []
        self._there(lambda: [callback() for callback in callbacks])
