"""Tells a server that has stopped answering from one that is working on a long statement.

TCP's keep-alives cannot: a frozen pooler or proxy has a kernel that still acknowledges them. So
halfway through the time allowed, a second connection asks the server what the first one's process
is doing. If it is at work, the time starts again.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import trio

from wakeline_journal.postgres.retry import NoAnswer, RetryWindow

T = TypeVar("T")

MIN_PROBE_SECONDS = 1

# A commit that waits for a lost synchronous replica would wait for ever, so that is not work.
IS_WORKING = """
SELECT count(*) > 0 FROM pg_stat_activity WHERE pid IN ({backend})
    AND wait_event_type IS DISTINCT FROM 'Client' AND wait_event IS DISTINCT FROM 'SyncRep'
"""


class SilenceWatch:
    """Decides when to give up on one connection."""

    def __init__(
        self, patience: RetryWindow, is_working: Callable[[], bool], *, cancellable: bool
    ) -> None:
        self._retry_window = patience
        self._is_working = is_working
        self._cancellable = cancellable
        self._probe: Future[bool] | None = None
        self._probed_at = self._working_at = -math.inf

    def check(self, silent_since: float) -> None:
        if self._cancellable:
            check_cancelled()
        now, since = time.monotonic(), max(silent_since, self._working_at)
        allowed = self._retry_window.allowed_silence(since)
        if self._probe is None or self._probed_at < since:
            if now - since >= allowed / 2:
                self._probe, self._probed_at = run_in_thread(self._is_working), now
            return
        answered = self._probe.done() and not self._probe.exception()
        if answered and self._probe.result():
            self._probe, self._working_at = None, now
        elif now - since >= allowed and (answered or now - self._probed_at >= MIN_PROBE_SECONDS):
            if not answered:  # otherwise only this connection is lost, and another may do
                self._retry_window.note_silence(since)
            raise NoAnswer(now - since)


def check_cancelled() -> None:
    """Raise Cancelled if this thread works for a Trio task that has been cancelled."""
    with contextlib.suppress(RuntimeError):  # it is not one of Trio's threads
        trio.from_thread.check_cancelled()


def run_in_thread(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread does not hold up the program's exit."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="wakeline connect", daemon=True).start()
    return future
