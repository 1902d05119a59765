"""Transactions of a PostgreSQL journal.

Every writer takes its locks in one order, so that none waits for another in a circle: the ids of
sessions that do not exist, the rows of those that do, and the blobs, each sorted. A group commit
does not wait for rows at all: it leaves their sessions out.
"""

import contextlib
import itertools
import shlex
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import psycopg

from wakeline_journal.errors import InvalidInput, JournalDamaged, StorageFailed, WakelineError
from wakeline_journal.postgres import lease, schema
from wakeline_journal.postgres.address import Address
from wakeline_journal.postgres.connection import READ_WRITE
from wakeline_journal.postgres.pool import Connector, Pool
from wakeline_journal.postgres.retry import RetryWindow
from wakeline_journal.postgres.statements import Pipeline
from wakeline_journal.storage import rows
from wakeline_journal.storage.database import Sql

T = TypeVar("T")

# A session that does not exist has no row to lock. Ids share 1,024 locks, as a server has few.
_LOCK_NEW_IDS = f"""
SELECT pg_advisory_xact_lock({schema.LOCKS}, key) FROM (
    SELECT DISTINCT hashtext(new) & 1023 AS key FROM unnest(?::text[]) new
    WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE id = new) ORDER BY key
) keys
"""
# Each transaction begins by numbering itself in its writer's row. So whoever then locks that row
# has waited for the transaction to end, and sees how. A transaction id would not do: after a
# crash, the server may give it out again.
_MARK = """
INSERT INTO commits VALUES (?, ?, now())
ON CONFLICT (writer) DO UPDATE SET number = excluded.number, at = excluded.at
"""
_LAST_MARK = """
INSERT INTO commits VALUES (%(owner)s, 0, now())
ON CONFLICT (writer) DO UPDATE SET at = excluded.at RETURNING number
"""
# The server's own time-out covers a client that stops between two exchanges, but not in one.
_EVICT_STALLED = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE usename = current_user AND datname = current_database()
    AND wait_event IN ('ClientRead', 'ClientWrite')
    AND state_change < clock_timestamp() - make_interval(secs => %(seconds)s)
    AND pid IN (
        SELECT pid FROM pg_locks WHERE relation = 'commits'::regclass AND mode = 'RowExclusiveLock'
    )
"""
_EVICTION_SECONDS = 0.25
_FORGET_LONG_DEAD = """
WITH workers AS (DELETE FROM workers WHERE token IN (
    SELECT token FROM workers WHERE renewed < now() - interval '1 day' FOR UPDATE SKIP LOCKED
))
DELETE FROM commits WHERE writer IN (
    SELECT writer FROM commits WHERE at < now() - interval '1 week' FOR UPDATE SKIP LOCKED
)
"""
_LEAVE = """
WITH _ AS (DELETE FROM workers WHERE token = %(owner)s) DELETE FROM commits WHERE writer = %(owner)s
"""
# It changes whenever a transaction that wrote anything ends, and reading it touches no table.
_SNAPSHOT = "SELECT pg_catalog.txid_current_snapshot()::text"


class PostgresDatabase:
    """The `Database` protocol over one schema of a PostgreSQL database."""

    files: tuple[Path, ...] = ()

    def __init__(self, address: Address, *, readonly: bool = False) -> None:
        self.address = address
        self.location = address.location
        self._retry_window = RetryWindow(address.patience)
        self.connect = Connector(address, self._retry_window, readonly=readonly)
        self.readers = Pool(self.connect, cancellable=True)
        self.lease = lease.Lease(Pool(self.connect), address.lease)
        self.owner = self.lease.token
        self.lock_patience = max(address.patience, address.lease)  # it outlasts a stalled writer
        self._readonly = readonly
        self._writer = Pool(self.connect)
        self._numbers = itertools.count(1)
        self._has_written = False
        self._next_eviction = 0.0
        self._snapshot = ""
        with self._explained("open"):
            # This is not retried, so that a wrong address fails at once.
            with self.readers.connection() as first:
                self.is_pooled = first.is_pooled
            try:
                self.format, self.channel = self._retry_window.persist(self._prepare)
            except BaseException:
                self.readers.close()
                raise

    @contextlib.contextmanager
    def writing(self) -> Iterator[Sql]:
        if self._readonly:
            raise StorageFailed(f"cannot write journal {self.location}: it was opened readonly")
        number, committing, self._has_written = next(self._numbers), False, True
        if self.is_pooled:
            # Inside the transaction, this would wait for a second connection of the pooler's while
            # it held one. Workers that all did so could wait for each other.
            self.lease.ensure()
        try:
            with self._writer.connection() as connection:
                sql = Pipeline(connection, f"BEGIN {READ_WRITE}")
                sql.post(_MARK, (self.owner, number))
                yield sql
                committing = True
                sql.commit()
        except psycopg.Error as error:
            self._evict_if_blocked(error)
            if not (committing and self._last_commit() == number):
                raise

    @contextlib.contextmanager
    def reading(self) -> Iterator[Sql]:
        with self.readers.connection() as connection:
            sql = Pipeline(connection, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            try:
                yield sql
            except WakelineError:
                sql.commit()  # the connection is as good as ever
                raise
            sql.commit()

    def retrying(self, transact: Callable[[], T]) -> T:
        with self._explained("use"):
            return self._retry_window.persist(transact)

    def lock(self, sql: Sql, query: str, ids: Sequence[str]) -> Iterable[Any]:
        cast(Pipeline, sql).post(_LOCK_NEW_IDS, (list(ids),))
        return sql.execute(f"{query} ORDER BY id FOR UPDATE", ids)

    def try_lock(self, sql: Sql, ids: Collection[str]) -> tuple[list[rows.Row], set[str]]:
        cast(Pipeline, sql).post(_LOCK_NEW_IDS, (list(ids),))
        query = f"{rows.SELECT} WHERE id = ANY(?) FOR UPDATE SKIP LOCKED"
        locked = [rows.Row(*values) for values in sql.execute(query, (list(ids),))]
        rest = list({*ids} - {row.id for row in locked})
        busy = sql.execute("SELECT id FROM sessions WHERE id = ANY(?)", (rest,)) if rest else ()
        return locked, {id for (id,) in busy}

    def evict_stalled(self) -> None:
        if (now := time.monotonic()) >= self._next_eviction:
            self._next_eviction = now + _EVICTION_SECONDS
            with contextlib.suppress(psycopg.Error), self._writer.connection() as connection:
                connection.run(_EVICT_STALLED, {"seconds": self.address.stall})

    def lock_blobs(self, sql: Sql, *, deleting: bool) -> None:
        function = "pg_advisory_xact_lock" if deleting else "pg_advisory_xact_lock_shared"
        cast(Pipeline, sql).post(f"SELECT {function}({schema.LOCKS}, {schema.BLOB_LOCK})")

    def enlist(self, sql: Sql) -> None:
        self.lease.ensure()

    def is_alive(self, sql: Sql, owner: str) -> bool:
        if owner == self.owner:
            return True
        alive = cast(Pipeline, sql).alive
        if owner not in alive:
            alive |= {owner: False} | dict.fromkeys(lease.living(sql), True)
        return alive[owner]

    def poll(self) -> bool:
        try:
            with self.readers.connection() as connection:
                [(snapshot,)] = connection.execute(_SNAPSHOT)
        except psycopg.Error:
            return True  # the read that follows waits out the failure, or reports it
        last, self._snapshot = self._snapshot, snapshot
        return bool(snapshot != last)

    def scrub(self) -> None:
        """Deleted rows leave the server's files in its own time, by vacuum and reuse."""

    def check(self) -> list[str]:
        return []  # its files are the server's to check

    def backup(self, path: Path, progress: Callable[[int, int], None]) -> None:
        url, name = shlex.quote(self.address.for_libpq), self.address.schema
        raise InvalidInput(
            "a PostgreSQL journal is backed up with pg_dump:"
            f" pg_dump --format=custom --schema={name} --file={shlex.quote(str(path))} {url}"
        )

    def close(self) -> None:
        if self.connect.is_inherited:
            return  # the lease and the sessions are the parent's
        self._retry_window.begin_closing()
        self.lease.stop()
        if self._has_written:
            # Should this fail, our sessions are free once the lease has lapsed.
            with contextlib.suppress(psycopg.Error):
                self._retry_window.persist(self._leave)
        self._writer.close()
        self.readers.close()

    def _prepare(self) -> tuple[int, str]:
        with self.readers.connection() as connection:
            prepared = schema.prepare(connection, self.address, readonly=self._readonly)
            if not self._readonly:
                connection.run(_FORGET_LONG_DEAD)
        return prepared

    def _leave(self) -> None:
        with self._writer.connection() as connection:
            connection.run(_LEAVE, {"owner": self.owner})

    def _last_commit(self) -> int:
        def look_up() -> int:
            try:
                with self._writer.connection() as connection:
                    [(number,)] = connection.run(_LAST_MARK, {"owner": self.owner})
            except psycopg.Error as error:
                self._evict_if_blocked(error)
                raise
            return int(number)

        with self._explained("learn whether a commit reached"):
            return self._retry_window.persist(look_up)

    def _evict_if_blocked(self, error: psycopg.Error) -> None:
        if isinstance(error, psycopg.errors.LockNotAvailable):
            self.evict_stalled()

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (psycopg.errors.DataCorrupted, psycopg.errors.IndexCorrupted) as error:
            raise JournalDamaged(f"journal {self.location} is damaged: {error}") from error
        except psycopg.Error as error:
            cause = error.diag.message_primary or " ".join(str(error).split())
            raise StorageFailed(f"cannot {verb} journal {self.location}: {cause}") from error
