"""Tells live owners from dead ones, by leases on the database's clock.

A lease is renewed on a thread and a connection of its own, in a table that no commit locks, so
neither a busy event loop nor a long commit can let it lapse.
"""

import contextlib
import logging
import math
import secrets
import sys
import threading
import time

import psycopg

from wakeline_journal.postgres.pool import Pool
from wakeline_journal.storage.database import Sql

log = logging.getLogger("wakeline")

_RENEWALS_PER_LEASE = 4
_TRUSTED = 0.9
"""The share of a lease that its holder relies on, since two clocks never run at the same rate."""
_RENEW = """
INSERT INTO workers VALUES (%(token)s, clock_timestamp(), make_interval(secs => %(seconds)s))
ON CONFLICT (token) DO UPDATE SET renewed = excluded.renewed
"""
# Nobody could renew while the server was down, so its start counts as a renewal for all.
_LIVING = """
SELECT token FROM workers
WHERE greatest(renewed, pg_postmaster_start_time()) + lease > statement_timestamp()
"""


def now() -> float:
    """Monotonic seconds. On Linux, `time.monotonic` stands still while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.monotonic()


def living(sql: Sql) -> list[str]:
    return [token for (token,) in sql.execute(_LIVING)]


class Lease:
    """This worker's row in the `workers` table, and the thread that keeps renewing it."""

    def __init__(self, pool: Pool, seconds: float) -> None:
        self.token = secrets.token_hex(8)
        self._pool = pool
        self._seconds = seconds
        self._term = (-math.inf, -math.inf)
        """From when and until when everyone is certain to see us alive."""
        self._renewing = threading.Lock()
        self._closing = threading.Event()
        self._renewer: threading.Thread | None = None

    def has_held_since(self, moment: float) -> bool:
        """Whether the lease has been valid without a break from `moment` until now."""
        since, until = self._term
        return since <= moment and now() < until

    def ensure(self) -> None:
        """Take the lease, or take it again if it may have lapsed."""
        if self.has_held_since(now()):
            return
        with self._renewing:
            self._renew()
            if self._renewer is None:
                self._renewer = threading.Thread(
                    target=self._keep_renewing, name="wakeline lease", daemon=True
                )
                self._renewer.start()

    def stop(self) -> None:
        self._closing.set()
        if self._renewer:
            self._renewer.join()
        self._pool.close()

    def _renew(self) -> None:
        sent = now()
        with self._pool.connection() as connection:
            connection.run(_RENEW, {"token": self.token, "seconds": self._seconds})
        (since, until), seen = self._term, now()
        if seen >= until and self._renewer:
            log.warning("this worker's lease may have lapsed; it keeps what nobody has taken over")
        self._term = (since if seen < until else seen), sent + self._seconds * _TRUSTED

    def _keep_renewing(self) -> None:
        pause = interval = self._seconds / _RENEWALS_PER_LEASE
        while not self._closing.wait(pause):
            pause = min(interval, 0.25)
            with self._renewing, contextlib.suppress(psycopg.Error):
                self._renew()
                pause = interval
