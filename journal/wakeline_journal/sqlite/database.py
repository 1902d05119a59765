"""Transactions of a SQLite journal."""

import contextlib
import logging
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import apsw

from wakeline_journal.errors import JournalDamaged, RuntimeClosed, StorageFailed, UnsupportedFormat
from wakeline_journal.records.codec import FORMAT
from wakeline_journal.sqlite import locks, schema
from wakeline_journal.sqlite.connections import Connections
from wakeline_journal.storage.database import Sql

log = logging.getLogger("wakeline")
T = TypeVar("T")

_SCRUB_SECONDS = 1
_BACKUP_PAGES = 4096


class SqliteDatabase:
    """The `Database` protocol over one file."""

    def __init__(self, path: str | os.PathLike[str], *, readonly: bool = False) -> None:
        self._path = Path(path).expanduser().resolve()
        self.location = str(self._path)
        self.files = tuple(Path(f"{self._path}{end}") for end in ("", "-wal", "-shm", "-journal"))
        self.owner = secrets.token_hex(8)
        self._is_enlisted = False
        self._log_is_stale = False
        self._last_poll: object = None
        with self._explained("open"), contextlib.ExitStack() as undo:
            if not readonly:
                self._make_file()
            self._connections = Connections(self._path, readonly=readonly)
            self._files = self._connections.files
            undo.callback(self._connections.close)
            self.format = self._prepare_to_read() if readonly else self._prepare_to_write()
            self.poll()
            undo.pop_all()

    @contextlib.contextmanager
    def writing(self) -> Iterator[Sql]:
        with self._explained("write"), self._connections.writer() as sql, self._transaction(sql):
            yield sql

    @contextlib.contextmanager
    def reading(self) -> Iterator[Sql]:
        with (
            self._explained("read"),
            self._connections.reader() as connection,
            connection,
            contextlib.closing(connection.cursor()) as cursor,
        ):
            yield cursor

    def retrying(self, transact: Callable[[], T]) -> T:
        return transact()

    def lock(self, sql: Sql, query: str, ids: Sequence[str]) -> Iterable[Any]:
        return sql.execute(query, ids)

    def lock_blobs(self, sql: Sql, *, deleting: bool) -> None:
        """A writer has the whole file to itself."""

    def enlist(self, sql: Sql) -> None:
        if not self._is_enlisted and (span := locks.owner_range(self.owner)):
            self._is_enlisted = self._files.database.try_share(span)

    def is_alive(self, sql: Sql, owner: str) -> bool:
        if owner == self.owner:
            return self._is_enlisted
        if self.format == 1 and owner in schema.format_1_workers(self._path):
            return True
        span = locks.owner_range(owner)
        return span is not None and self._files.database.is_locked_by_another(span)

    def poll(self) -> bool:
        if self._log_is_stale:
            self._empty_log(0)
        with self._explained("read"), self._connections.writer(locked=False) as connection:
            # Each connection counts versions in its own way, and a fork brings a new one.
            before, self._last_poll = (
                self._last_poll,
                (connection, connection.pragma("data_version")),
            )
        return before != self._last_poll

    def scrub(self) -> None:
        self._empty_log(_SCRUB_SECONDS)
        if self._log_is_stale:
            log.warning("deleted text stays in %s until a long read has ended", self.files[1])

    def check(self) -> list[str]:
        with self.reading() as sql:
            return [line for (line,) in sql.execute("PRAGMA integrity_check(10)") if line != "ok"]

    def backup(self, path: Path, progress: Callable[[int, int], None]) -> None:
        with self._explained(f"copy to {path} the"), contextlib.ExitStack() as undo:
            path.touch(mode=0o600, exist_ok=False)
            undo.callback(path.unlink)
            with (
                self._connections.reader() as source,
                contextlib.closing(apsw.Connection(str(path))) as copy,
                source,  # one view throughout, or each commit would start the copy again
            ):
                source.pragma("schema_version")
                with copy.backup("main", source, "main") as copying:
                    while not copying.step(_BACKUP_PAGES):
                        if self._files.closing.is_set():
                            raise StorageFailed(f"journal {self.location} was closed in mid-copy")
                        progress(copying.page_count - copying.remaining, copying.page_count)
            undo.pop_all()

    def close(self) -> None:
        self._connections.close()

    @contextlib.contextmanager
    def _transaction(self, connection: apsw.Connection) -> Iterator[None]:
        execute = connection.execute
        try:
            self._files.begin(lambda: execute("BEGIN IMMEDIATE"), lambda: execute("ROLLBACK"))
            yield
            execute("COMMIT")
        finally:
            try:
                if connection.in_transaction:
                    execute("ROLLBACK")
            finally:
                self._files.end()

    def _empty_log(self, patience: float) -> None:
        """Truncate the write-ahead log, which needs a moment with no reader.

        Nobody can write meanwhile, so it waits only briefly.
        """
        with self._explained("scrub"), self._connections.writer() as connection:
            connection.set_busy_timeout(int(patience * 1000))
            try:
                connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
                self._log_is_stale = False
            except apsw.BusyError:
                self._log_is_stale = True
            finally:
                self._connections.wait_when_busy(connection)

    def _make_file(self) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            self._path.touch(mode=0o600, exist_ok=False)

    def _prepare_to_read(self) -> int:
        with self._connections.writer(locked=False) as connection:
            if not schema.stored_format(connection, self.location):
                raise UnsupportedFormat(f"{self.location} is empty, not a Wakeline journal")
            self._files.protect_log(lambda: connection.pragma("schema_version"))
            return schema.stored_format(connection, self.location)

    def _prepare_to_write(self) -> int:
        with self._connections.writer() as connection:
            found = schema.stored_format(connection, self.location)
            self._files.wait_for(lambda: _try_to_use_log(connection))
            self._files.protect_log(lambda: connection.pragma("schema_version"))
            if found != FORMAT:
                with self._transaction(connection):
                    schema.bring_up_to_date(connection, self._path)
        return FORMAT

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except apsw.InterruptError:
            raise RuntimeClosed from None
        except apsw.NotADBError:
            raise UnsupportedFormat(f"{self.location} is not a Wakeline journal") from None
        except (apsw.CorruptError, UnicodeDecodeError) as error:
            raise JournalDamaged(f"journal {self.location} is damaged: {error}") from error
        except apsw.IOError as error:
            cause = f"{error} (is the disk full, or the file at a size limit?)"
            raise StorageFailed(f"cannot {verb} journal {self.location}: {cause}") from error
        except (apsw.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise StorageFailed(f"cannot {verb} journal {self.location}: {cause}") from error


def _try_to_use_log(connection: apsw.Connection) -> bool:
    """While another process reads the file, this pragma fails at once instead of waiting."""
    try:
        connection.pragma("journal_mode", "wal")
    except apsw.BusyError:
        return False
    return True
