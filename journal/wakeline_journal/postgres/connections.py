"""Opens connections with the settings that the journal relies on, and keeps those that work."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import Int8Dumper

from wakeline_journal.errors import InvalidInput
from wakeline_journal.postgres.address import MALFORMED, Address

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

_DEFAULTS = {
    "fallback_application_name": "wakeline",
    "connect_timeout": 10,
    # Without these, a server that vanishes from the network is waited for for hours.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 5,
    "tcp_user_timeout": 15_000,
}
_CONFIGURE = """
SELECT set_config('search_path', quote_ident($1), false),
    set_config('default_transaction_read_only', $2, false),
    set_config('default_transaction_isolation', 'read committed', false),
    set_config('lock_timeout', $3, false),
    set_config('idle_in_transaction_session_timeout', $3, false),
    set_config('synchronous_commit', CASE current_setting('synchronous_commit')
        WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false),
    -- A plan is kept, and one made while the tables were small would scan them when they are not.
    set_config('enable_seqscan', 'off', false),
    set_config('jit', 'off', false)
"""


class Connector:
    def __init__(self, address: Address, *, readonly: bool) -> None:
        try:
            given = conninfo_to_dict(address.conninfo)
        except (psycopg.Error, UnicodeError):
            given = None
        if given is None:  # raised out here, since libpq's error quotes the URL
            raise InvalidInput(MALFORMED)
        role = {"target_session_attrs": "any" if readonly else "read-write"}
        self._parameters: dict[str, Any] = _DEFAULTS | role | given | {"client_encoding": "utf8"}
        self._settings = address.schema, "on" if readonly else "off", f"{address.stall * 1000:.0f}"

    def __call__(self) -> Connection:
        connection = psycopg.connect(
            autocommit=True, cursor_factory=psycopg.RawCursor, **self._parameters
        )
        # Otherwise a statement is prepared anew for each mix of its integers' sizes.
        connection.adapters.register_dumper(int, Int8Dumper)
        try:
            connection.execute(_CONFIGURE, self._settings)
        except BaseException:
            connection.close()
            raise
        return connection


class Pool:
    """It holds as many connections as have been in use at once."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._idle: list[Connection] = []

    @contextlib.contextmanager
    def connection(self) -> Iterator[Connection]:
        """One that is left in mid-transaction, or that failed, is closed, and so rolls back."""
        connection = self._take() or self._connect()
        try:
            yield connection
        except psycopg.Error:
            if connection.broken:
                self.close()  # the others went the same way
            connection.close()
            raise
        finally:
            if connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                self._idle.append(connection)
            else:
                connection.close()

    def close(self) -> None:
        while connection := self._take():
            connection.close()

    def _take(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None
