"""Opens connections, and keeps those that work."""

import concurrent.futures
import contextlib
import functools
import os
import time
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import Int8Dumper

from wakeline_journal.errors import InvalidInput, StorageFailed
from wakeline_journal.postgres import forks, silence
from wakeline_journal.postgres.address import MALFORMED, Address
from wakeline_journal.postgres.connection import Connection
from wakeline_journal.postgres.retry import NoAnswer, RetryWindow

_DEFAULTS = {
    # Without these, a server that vanishes from the network is waited for for hours.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 5,
    "tcp_user_timeout": 15_000,
}
_MAX_CONNECT_SECONDS = 10
_CHECK_SECONDS = 0.1


class Connector:
    """A callable that opens and configures connections to the journal's server."""

    def __init__(self, address: Address, patience: RetryWindow, *, readonly: bool) -> None:
        try:
            given = conninfo_to_dict(address.conninfo)
        except (psycopg.Error, UnicodeError):
            given = None
        if given is None:  # raised out here, since libpq's error quotes the URL
            raise InvalidInput(MALFORMED)
        role = {"target_session_attrs": "any" if readonly else "read-write"}
        self.patience = patience
        self._parameters: dict[str, Any] = _DEFAULTS | role | given | {"client_encoding": "utf8"}
        self._address = address
        self._readonly = readonly
        self._pid = os.getpid()

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork of the one that opened the journal."""
        return os.getpid() != self._pid

    def __call__(self, *, cancellable: bool = False) -> Connection:
        """If it is `cancellable`, a wait ends when the Trio task behind it is cancelled."""
        if self.is_inherited:
            raise StorageFailed(
                f"journal {self._address.location} was opened before this process was forked;"
                " open it again in this process"
            )
        connection = self._open_interruptibly(cancellable=cancellable)
        # Otherwise a statement is prepared anew for each mix of its integers' sizes.
        connection.adapters.register_dumper(int, Int8Dumper)
        try:
            with connection.explaining_aborts():
                self._watch(connection, cancellable=cancellable)
                connection.configure(self._address, readonly=self._readonly)
                self._watch(connection, cancellable=cancellable)  # its process is known now
        except BaseException:
            connection.close()
            raise
        return connection

    def _watch(self, connection: Connection, *, cancellable: bool) -> None:
        info = connection.info
        same_server = {"host": info.host, "hostaddr": info.hostaddr, "port": info.port}
        probe = functools.partial(self._is_working, same_server, connection.find_backend)
        watch = silence.SilenceWatch(self.patience, probe, cancellable=cancellable)
        connection.check_silence = watch.check

    def _is_working(self, server: dict[str, Any], find_backend: str) -> bool:
        with contextlib.closing(self._open(server)) as probe:
            seconds = max(self._address.patience, _MAX_CONNECT_SECONDS)
            probe.check_silence = functools.partial(_limit_silence, seconds)
            [(is_working,)] = probe.execute(
                silence.IS_WORKING.format(backend=find_backend or "NULL")
            )
        return bool(is_working)

    def _open_interruptibly(self, *, cancellable: bool) -> Connection:
        """Nothing can interrupt psycopg while it connects, so it does that in another thread."""
        began, opening = time.monotonic(), silence.run_in_thread(lambda: self._open({}))
        try:
            while not concurrent.futures.wait([opening], _CHECK_SECONDS).done:
                if cancellable:
                    silence.check_cancelled()
                if self.patience.is_closing:
                    _limit_silence(self.patience.allowed_silence(began), began)
            return opening.result()
        except BaseException as error:
            opening.add_done_callback(_close_unwanted)
            if isinstance(error, psycopg.errors.ConnectionTimeout | NoAnswer):
                self.patience.note_silence(began)
            raise

    def _open(self, server: dict[str, Any]) -> Connection:
        allowed = round(self.patience.allowed_silence(time.monotonic()))
        timeout: dict[str, Any] = {"connect_timeout": min(allowed, _MAX_CONNECT_SECONDS)}
        connection = Connection.connect(
            autocommit=True,
            cursor_factory=psycopg.RawCursor,
            **(timeout | self._parameters | server),
        )
        forks.detach_on_fork(connection)
        return connection


def _close_unwanted(opening: concurrent.futures.Future[Connection]) -> None:
    if not opening.exception():
        opening.result().close()


def _limit_silence(seconds: float, since: float) -> None:
    if (silent := time.monotonic() - since) >= seconds:
        raise NoAnswer(silent)


class Pool:
    """A pool of idle connections. It holds as many as have been in use at once."""

    def __init__(self, connect: Connector, *, cancellable: bool = False) -> None:
        self._connect = connect
        self._cancellable = cancellable
        self._idle: list[Connection] = []
        self._is_closed = False

    @contextlib.contextmanager
    def connection(self) -> Iterator[Connection]:
        """Borrow a connection.

        If it fails or is left in a transaction, it is closed, which rolls the transaction back.
        """
        self._connect.patience.fail_if_given_up()
        connection = self._take() or self._connect(cancellable=self._cancellable)
        try:
            with connection.explaining_aborts():
                yield connection
            self._connect.patience.note_answer()
        except psycopg.Error:
            if connection.broken:
                self._close_idle()  # the others went the same way
            connection.close()
            raise
        finally:
            self._give_back(connection)

    def close(self) -> None:
        """A connection that is in use is closed when it comes back."""
        self._is_closed = True
        self._close_idle()

    def _give_back(self, connection: Connection) -> None:
        is_idle = connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE
        if is_idle and not connection.abort_reason:
            self._idle.append(connection)
        else:
            connection.close()
        if self._is_closed:
            self._close_idle()

    def _close_idle(self) -> None:
        while connection := self._take():
            connection.close()

    def _take(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None
