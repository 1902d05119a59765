"""Takes calls from one event loop to another."""

from collections.abc import Callable
from typing import TypeAlias

Errand: TypeAlias = Callable[[], object]
Soon: TypeAlias = Callable[[Errand], object]
"""Has a loop make a call."""


class Courier:
    """Waking a thread costs more than most calls, so those of one turn of a loop go together."""

    def __init__(self, here: Soon, there: Soon) -> None:
        self._here = here
        self._there = there
        self._errands: list[Errand] = []

    def send(self, errand: Errand) -> None:
        """Only from the thread of the loop `here`."""
        self._errands.append(errand)
        if len(self._errands) == 1:
            self._here(self._set_off)

    def _set_off(self) -> None:
        errands, self._errands = self._errands, []
        self._there(lambda: [errand() for errand in errands])
