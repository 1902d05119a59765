"""A progress bar on stderr, for work at a terminal that turns out to be long."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

_DELAY_SECONDS = 0.5
_INTERVAL = 0.1


class ProgressBar:
    """A progress bar that appears after a short delay.

    Call it with how much is done, and how much there is in all.
    """

    def __init__(self, title: str, shown: bool) -> None:
        self._title = title
        self._next = time.monotonic() + _DELAY_SECONDS if shown else float("inf")
        self._bar: rich.progress.Progress | None = None

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + _INTERVAL
            bar = self._bar = self._bar or _start(self._title)
            bar.update(bar.task_ids[0], completed=done, total=total, refresh=True)

    def clear(self) -> None:
        """Erase the bar, so that something else can be printed. The next call draws it again."""
        if self._bar:
            self._bar.stop()
            self._bar = None


@contextlib.contextmanager
def progress_bar(title: str, *, shown: bool = True) -> Iterator[ProgressBar]:
    bar = ProgressBar(title, shown and sys.stderr.isatty())
    try:
        yield bar
    finally:
        bar.clear()


def _start(title: str) -> "rich.progress.Progress":
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(title)
    bar.start()
    return bar


@contextlib.contextmanager
def spinner(title: str) -> Iterator[None]:
    """Show a spinner during work that is one transaction, and so cannot report its progress."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(title):
        yield
