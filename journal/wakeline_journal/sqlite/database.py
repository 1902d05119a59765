"""Connections and transactions of a SQLite journal."""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import apsw

from wakeline_journal.errors import JournalDamaged, StorageFailed, UnsupportedFormat
from wakeline_journal.sqlite import schema
from wakeline_journal.sqlite.presence import Presence
from wakeline_journal.storage.database import Sql

log = logging.getLogger("wakeline")

T = TypeVar("T")
_BUSY_SECONDS = 60
_SCRUB_SECONDS = 1
_BACKUP_PAGES = 4096
_PRAGMAS = {
    "synchronous": "full",
    "fullfsync": True,  # on macOS, a plain fsync stops at the drive's cache
    "secure_delete": True,
    "cache_size": -1000,  # kB: a commit touches few pages, and the system caches the rest
    "trusted_schema": False,
    "journal_size_limit": 16_000_000,
}


class SqliteDatabase:
    def __init__(self, path: str | os.PathLike[str], *, readonly: bool = False) -> None:
        self._path = Path(path).expanduser().resolve()
        self._readonly = readonly
        self.location = str(self._path)
        self.files = tuple(
            Path(f"{self._path}{end}") for end in ("", "-wal", "-shm", "-journal", "-owners")
        )
        self._presence = Presence(self.files[-1])
        self.owner = self._presence.token
        self._log_is_stale = False
        self._readers: list[apsw.Connection] = []
        with self._explained("open"):
            if not readonly:
                self._make_file()
            self._writer = self._connect()
            try:
                self._prepare()
                self._version = self._writer.pragma("data_version")
            except BaseException:
                self._writer.close()
                raise

    @contextlib.contextmanager
    def writing(self) -> Iterator[Sql]:
        with self._explained("write"):
            try:
                self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer
                self._writer.execute("COMMIT")
            finally:
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")

    @contextlib.contextmanager
    def reading(self) -> Iterator[Sql]:
        with self._explained("read"):
            try:
                connection = self._readers.pop()
            except IndexError:
                connection = self._connect()
            try:
                with connection, contextlib.closing(connection.cursor()) as cursor:
                    yield cursor
            finally:
                self._readers.append(connection)

    def retrying(self, transact: Callable[[], T]) -> T:
        return transact()

    def lock(self, sql: Sql, query: str, ids: Sequence[str]) -> Iterable[Any]:
        return sql.execute(query, ids)

    def lock_blobs(self, sql: Sql, *, deleting: bool) -> None:
        """A writer has the whole file to itself."""

    def enlist(self, sql: Sql) -> None:
        self._presence.enlist()

    def is_alive(self, sql: Sql, owner: str) -> bool:
        return self._presence.is_alive(owner)

    def poll(self) -> bool:
        if self._log_is_stale:
            self._empty_log(0)
        with self._explained("read"):
            before, self._version = self._version, self._writer.pragma("data_version")
        return bool(before != self._version)

    def scrub(self) -> None:
        self._empty_log(_SCRUB_SECONDS)
        if self._log_is_stale:
            log.warning("deleted text stays in %s until a long read has ended", self.files[1])

    def check(self) -> list[str]:
        with self.reading() as sql:
            return [line for (line,) in sql.execute("PRAGMA integrity_check(10)") if line != "ok"]

    def _empty_log(self, patience: float) -> None:
        """It needs a moment with no reader. Nobody can write meanwhile, so it waits little."""
        with self._explained("scrub"):
            self._writer.set_busy_timeout(int(patience * 1000))
            try:
                self._writer.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
                self._log_is_stale = False
            except apsw.BusyError:
                self._log_is_stale = True
            finally:
                self._writer.set_busy_timeout(_BUSY_SECONDS * 1000)

    def backup(self, path: Path, progress: Callable[[int, int], None]) -> None:
        with self._explained(f"copy to {path} the"), contextlib.ExitStack() as undo:
            path.touch(mode=0o600, exist_ok=False)
            undo.callback(path.unlink)
            with (
                contextlib.closing(self._connect()) as source,
                contextlib.closing(apsw.Connection(str(path))) as copy,
                source,  # one view throughout, or each commit would start the copy again
            ):
                source.pragma("schema_version")
                with copy.backup("main", source, "main") as copying:
                    while not copying.step(_BACKUP_PAGES):
                        progress(copying.page_count - copying.remaining, copying.page_count)
            undo.pop_all()

    def close(self) -> None:
        for connection in *self._readers, self._writer:
            connection.close(force=True)
        self._presence.close()

    def _make_file(self) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Never open a file that exists: closing it would drop this process's locks on it.
        with contextlib.suppress(FileExistsError):
            self._path.touch(mode=0o600, exist_ok=False)

    def _connect(self) -> apsw.Connection:
        self._path.stat()  # names a missing file better than SQLite does
        flags = apsw.SQLITE_OPEN_READONLY if self._readonly else apsw.SQLITE_OPEN_READWRITE
        # On read-only media SQLite cannot make the files that it shares with writers.
        sealed = not os.access(self._path.parent, os.W_OK) and not self.files[1].exists()
        uri = self._path.as_uri() + "?immutable=1" * (sealed and self._readonly)
        connection = apsw.Connection(uri, flags=flags | apsw.SQLITE_OPEN_URI)
        connection.set_busy_timeout(_BUSY_SECONDS * 1000)
        return connection

    def _prepare(self) -> None:
        blank = schema.is_blank(self._writer, self.location)
        if self._readonly:
            if blank:
                raise UnsupportedFormat(f"{self.location} is empty, not a Wakeline journal")
            return
        for name, value in _PRAGMAS.items():
            self._writer.pragma(name, value)
        self._use_wal()
        if blank:
            with self.writing():
                if schema.is_blank(self._writer, self.location):
                    schema.create(self._writer)

    def _use_wal(self) -> None:
        # When processes start together, this pragma fails at once instead of waiting its turn.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._writer.pragma("journal_mode", "wal")
                return
            except apsw.BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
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
