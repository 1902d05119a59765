"""Which of PostgreSQL's failures are transient, and for how long they are retried."""

import logging
import math
import random
import time
from collections.abc import Callable
from typing import TypeVar

import psycopg
import trio

log = logging.getLogger("wakeline")

T = TypeVar("T")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.5
MIN_SILENCE_SECONDS = 2
"""A server gets at least this long to answer, however little of the retry window is left."""
_GIVEN_UP_SECONDS = 0.25
_CONTENTION = (
    psycopg.errors.DeadlockDetected,
    psycopg.errors.LockNotAvailable,
    psycopg.errors.SerializationFailure,
)
_DISCONNECTED = ("08", "57P", "53300", "25P03", "25P04")
"""SQLSTATEs: the connection's, a shutdown's, too many clients, and a transaction timed out."""


class NoAnswer(psycopg.OperationalError):
    """The connection is open, but nothing comes over it."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"the server has not answered for {seconds:.0f} s")


def is_disconnection(error: psycopg.Error) -> bool:
    if error.sqlstate is None:  # it came from libpq, not from the server
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_DISCONNECTED)


def is_contention(error: psycopg.Error) -> bool:
    return isinstance(error, _CONTENTION) or error.diag.constraint_name == "one_session_to_an_id"


class RetryWindow:
    """The time for which failures are retried during an outage.

    All callers share it, or those in a queue would each wait for the whole time again.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._down_since = math.inf
        self._last_silence: float | None = None
        """When a wait for a silent server last ran out, if it has not answered since."""
        self.is_closing = False

    def begin_closing(self) -> None:
        """Stop retrying, since nothing that is left to do is worth a long wait."""
        self._seconds, self.is_closing = 0, True

    def allowed_silence(self, since: float) -> float:
        """Seconds for which to wait for a server that has been silent since that time."""
        return max(min(since, self._down_since) + self._seconds - since, MIN_SILENCE_SECONDS)

    def note_silence(self, since: float) -> None:
        self._note_outage(since)
        self._down_since, self._last_silence = min(self._down_since, since), time.monotonic()

    def note_answer(self) -> None:
        if self._last_silence is not None:
            self._down_since, self._last_silence = math.inf, None

    def fail_if_given_up(self) -> None:
        """Fail at once a caller that queued behind a wait that used up the retry window."""
        if self._has_given_up():
            raise NoAnswer(max(time.monotonic() - self._down_since, 0))

    def persist(self, work: Callable[[], T]) -> T:
        """Call `work`, and retry transient failures.

        It must run in one of Trio's threads. A lost connection always gets a second try, since it
        may only have been stale.
        """
        first_failure, pause = math.inf, _FIRST_PAUSE
        while True:
            try:
                result = work()
            except psycopg.Error as error:
                now, is_first = time.monotonic(), first_failure == math.inf
                if is_disconnection(error):
                    self._note_outage(now)
                elif not is_contention(error):
                    raise
                first_failure = min(first_failure, self._down_since, now)
                is_spent = now - first_failure >= self._seconds
                if (is_spent and not is_first) or self._has_given_up():
                    raise
            else:
                self._down_since = math.inf
                return result
            trio.from_thread.check_cancelled()
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _has_given_up(self) -> bool:
        now, last = time.monotonic(), self._last_silence
        is_recent = last is not None and now - last < _GIVEN_UP_SECONDS
        return is_recent and now - self._down_since >= self._seconds

    def _note_outage(self, now: float) -> None:
        if self._down_since == math.inf:
            self._down_since = now
            log.warning("lost a connection to the journal; trying again for %g s", self._seconds)
