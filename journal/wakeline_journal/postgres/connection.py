"""A connection that applies the journal's settings, and never waits for an answer without bound.

A dedicated connection has one server process to itself, so its settings are made once. Behind a
pooler, each transaction may run in a different process, which other programs use too. There, each
transaction makes the settings for itself, and nothing outlives it. A bare `execute` outside a
transaction gets no settings, so use `run`, `transaction` or a `Pipeline`.
"""

import contextlib
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import psycopg
import trio
from psycopg.abc import PQGen

from wakeline_journal.postgres.address import Address

T = TypeVar("T")
SilenceCheck = Callable[[float], None]
"""Takes the time at which the server was last heard from, and raises to give up on it."""

READ_WRITE = "ISOLATION LEVEL READ COMMITTED READ WRITE"
_SETTINGS = """
SELECT set_config('search_path', '"{schema}", pg_temp', {local}),
    set_config('lock_timeout', '{stall:.0f}', {local}),
    set_config('idle_in_transaction_session_timeout', '{stall:.0f}', {local}),
    set_config('synchronous_commit', CASE current_setting('synchronous_commit')
        WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, {local}),
    -- A plan is kept, and one made while the tables were small would scan them when they are not.
    set_config('enable_seqscan', 'off', {local}),
    set_config('jit', 'off', {local})
"""
_SESSION_DEFAULTS = """,
    set_config('default_transaction_read_only', '{readonly}', false),
    set_config('default_transaction_isolation', 'read committed', false)
"""
# It is not given on connecting, since PgBouncer would then leave it for clients that have no name.
_DEFAULT_NAME = ", set_config('application_name', 'wakeline', {local})"
_HOLDER_OF_LOCK = """
SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND (classid, objid, objsubid) = ({}, {}, 1)
"""


class Connection(psycopg.Connection[tuple[Any, ...]]):
    """A psycopg connection that applies the journal's settings and gives up on a silent server."""

    check_silence: SilenceCheck
    """It is called about ten times a second, for as long as nothing comes from the server."""
    abort_reason: BaseException | None = None
    """Why we gave up on this connection, if we did."""
    local_settings = ""
    """Behind a pooler, the statement with which every transaction begins."""
    find_backend = ""
    """A query with which another connection can find the server process that works for this one."""

    @property
    def is_pooled(self) -> bool:
        return bool(self.local_settings)

    def configure(self, address: Address, *, readonly: bool) -> None:
        # A pooler makes up the process id that it announces, since it has no one process to name.
        [(pid,)] = self.execute("SELECT pg_backend_pid()")
        mode = address.pool_mode or ("session" if pid == self.info.backend_pid else "transaction")
        values = {"schema": address.schema, "stall": address.stall * 1000, "readonly": readonly}
        is_named = any(name.endswith("application_name") for name in self.info.get_parameters())
        settings = _SETTINGS if is_named else _SETTINGS + _DEFAULT_NAME
        if mode == "session":
            self.find_backend = f"SELECT {pid}"
            self.execute((settings + _SESSION_DEFAULTS).format(local=False, **values))
            return
        self.prepare_threshold = None
        # This lock excludes nobody. It shows in pg_locks which process has our transaction.
        key = secrets.randbits(63)
        self.find_backend = _HOLDER_OF_LOCK.format(*divmod(key, 2**32))
        self.local_settings = (
            f"{settings.format(local=True, **values)}, pg_advisory_xact_lock_shared({key})"
        )

    def run(self, statement: str, parameters: dict[str, Any] | None = None) -> list[Any]:
        """Run a statement as a transaction of its own, and give its rows.

        It is sent as one message, so a worker that freezes cannot leave the transaction open.
        Parameters are written as `%(name)s`.
        """
        if self.is_pooled:
            statement = f"SET TRANSACTION {READ_WRITE}; {self.local_settings}; {statement}"
        cursor = psycopg.ClientCursor(self).execute(statement, parameters)
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.description else []

    @contextlib.contextmanager
    def transaction(self, *args: Any, **options: Any) -> Iterator[psycopg.Transaction]:
        with super().transaction(*args, **options) as transaction:
            if self.is_pooled:
                self.execute(f"SET TRANSACTION {READ_WRITE}; {self.local_settings}")
            yield transaction

    def wait(self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        """Every exchange that psycopg has with the server goes through here."""
        return super().wait(self._watched(gen), *args, **options)

    def _watched(self, exchange: PQGen[T]) -> PQGen[T]:
        silent_since = None
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    silent_since = None
                else:
                    silent_since = silent_since or time.monotonic()
                    self._abort_if_hopeless(silent_since)
                wanted = exchange.send(ready)
        except StopIteration as done:
            result: T = done.value
            return result

    def _abort_if_hopeless(self, silent_since: float) -> None:
        try:
            self.check_silence(silent_since)
        except (psycopg.Error, trio.Cancelled) as reason:
            self.abort_reason = reason
            # Raising here would make psycopg wait again as it cleans up. With the socket shut down,
            # it fails at once, as it does for any lost connection.
            with (
                contextlib.suppress(OSError),
                socket.fromfd(self.fileno(), socket.AF_INET, socket.SOCK_STREAM) as duplicate,
            ):
                duplicate.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def explaining_aborts(self) -> Iterator[None]:
        """If we gave up on the connection, raise our reason and not the error that followed."""
        try:
            yield
        except psycopg.Error:
            if self.abort_reason:
                raise self.abort_reason from None
            raise
