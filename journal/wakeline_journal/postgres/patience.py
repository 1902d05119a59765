"""Which of PostgreSQL's failures will pass, and for how long they are waited out."""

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
_CONTENTION = (
    psycopg.errors.DeadlockDetected,
    psycopg.errors.LockNotAvailable,
    psycopg.errors.SerializationFailure,
)
_DISCONNECTED = ("08", "57P", "53300", "25P03", "25P04")
"""SQLSTATEs: the connection's, a shutdown's, too many clients, and a transaction timed out."""


def is_disconnection(error: psycopg.Error) -> bool:
    if error.sqlstate is None:  # it came from libpq, not from the server
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_DISCONNECTED)


def is_contention(error: psycopg.Error) -> bool:
    return isinstance(error, _CONTENTION) or error.diag.constraint_name == "one_session_to_an_id"


class Patience:
    """An outage uses it up for all callers at once, or those in a queue would each wait anew."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._down_since = math.inf

    def persist(self, work: Callable[[], T]) -> T:
        """For a thread of Trio's. The second try is always made: a connection may be stale."""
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
                if not is_first and now - first_failure >= self._seconds:
                    raise
            else:
                self._down_since = math.inf
                return result
            trio.from_thread.check_cancelled()
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _note_outage(self, now: float) -> None:
        if self._down_since == math.inf:
            self._down_since = now
            log.warning("lost a connection to the journal; trying again for %g s", self._seconds)
