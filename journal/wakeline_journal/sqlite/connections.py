"""The connections of an open SQLite journal: one for writing, and one for each reader."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import apsw

from wakeline_journal.errors import RuntimeClosed, StorageFailed
from wakeline_journal.sqlite import forks, locks
from wakeline_journal.sqlite.files import JournalFiles, LockWait

PRAGMAS: dict[str, str | int] = {
    "synchronous": "full",
    "fullfsync": True,  # on macOS, a plain fsync stops at the drive's cache
    "secure_delete": True,
    "cache_size": -1000,  # kB: a commit touches few pages, and the system caches the rest
    "trusted_schema": False,
    "journal_size_limit": 16_000_000,
}


class Connections:
    """The connections to one SQLite file.

    Each is opened on demand, since a fork closes them all.
    """

    def __init__(self, path: Path, *, readonly: bool) -> None:
        self._path = path
        self._readonly = readonly
        self._writer: apsw.Connection | None = None
        self._readers: list[apsw.Connection] = []
        self._in_use: list[apsw.Connection] = []
        self._users = 0
        self._user_left = threading.Condition()
        with forks.gate:
            self.files = JournalFiles(path, writable=not readonly)
            forks.gate.journals.add(self)

    @contextlib.contextmanager
    def writer(self, *, locked: bool = True) -> Iterator[apsw.Connection]:
        """One thread uses it at a time. Without the lock for writing, it must only read."""
        if locked and self._readonly:
            raise StorageFailed(f"cannot write journal {self._path}: it was opened readonly")
        lock = self.files.writing() if locked else contextlib.nullcontext()
        with self._unless_closing(), lock, forks.gate:
            if self._writer is None:
                self._writer = self._connect(PRAGMAS)
            yield self._writer

    @contextlib.contextmanager
    def reader(self) -> Iterator[apsw.Connection]:
        with self._unless_closing(), forks.gate, self.files.reading():
            try:
                connection = self._readers.pop()
            except IndexError:
                connection = self._connect({})
            self._in_use.append(connection)
            try:
                yield connection
            finally:
                self._in_use.remove(connection)
                self._readers.append(connection)

    def wait_when_busy(self, connection: apsw.Connection) -> None:
        """Have SQLite wait for other programs' locks as we wait for our own."""
        wait = LockWait(self.files)

        def pause(earlier_pauses: int) -> bool:
            nonlocal wait
            wait = wait if earlier_pauses else LockWait(self.files)
            return wait.pause()

        connection.set_busy_handler(pause)

    def close(self) -> None:
        """Threads whose callers have left may still be at work, so they are stopped first."""
        with self._user_left:
            self.files.closing.set()
            for connection in list(self._in_use):
                connection.interrupt()
            self._user_left.wait_for(lambda: not self._users)
        with forks.gate, contextlib.closing(self.files):
            forks.gate.journals.discard(self)
            # The last user moves the log into the database and deletes it, as it closes.
            if not self._readonly and self.files.database.try_take(locks.WRITING):
                self.files.unprotect_log()
            self._close_all()

    def before_fork(self) -> None:
        self._close_all()

    def after_fork_in_child(self) -> None:
        self.files.close()  # or the child would keep a dead parent's sessions owned

    @contextlib.contextmanager
    def _unless_closing(self) -> Iterator[None]:
        with self._user_left:
            if self.files.closing.is_set():
                raise RuntimeClosed
            self._users += 1
        try:
            yield
        finally:
            with self._user_left:
                self._users -= 1
                self._user_left.notify()

    def _connect(self, pragmas: dict[str, str | int]) -> apsw.Connection:
        self.files.check_in_place()
        flags = apsw.SQLITE_OPEN_READONLY if self._readonly else apsw.SQLITE_OPEN_READWRITE
        uri = self._path.as_uri() + ("?immutable=1" if self._is_on_readonly_media() else "")
        connection = apsw.Connection(uri, flags=flags | apsw.SQLITE_OPEN_URI)
        self.wait_when_busy(connection)
        with contextlib.ExitStack() as undo:
            undo.callback(connection.close)
            for name, value in pragmas.items():
                connection.pragma(name, value)
            undo.pop_all()
        return connection

    def _is_on_readonly_media(self) -> bool:
        """There SQLite cannot make the files that it shares with writers."""
        has_log = Path(f"{self._path}-wal").exists()
        return self._readonly and not has_log and not os.access(self._path.parent, os.W_OK)

    def _close_all(self) -> None:
        while self._readers:
            self._readers.pop().close(force=True)
        if self._writer:
            self._writer.close(force=True)
            self._writer = None
