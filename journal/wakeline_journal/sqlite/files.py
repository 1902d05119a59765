"""The files of an open SQLite journal: their locks, and the check that they are still in place."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from wakeline_journal.errors import StorageFailed
from wakeline_journal.sqlite import locks
from wakeline_journal.sqlite.locks import LockedFile

log = logging.getLogger("wakeline")

PATIENCE_SECONDS = 60
_WARN_SECONDS = 2
_HEADER_BYTES, _INDEX_HEADER_BYTES = 100, 136


class _Seen(NamedTuple):
    """The database file as it was before one write."""

    checkpoint: bytes
    modified: int
    size: int
    header: bytes

    def is_overwritten_since(self, before: "_Seen") -> bool:
        has_changed = (self.size, self.header) != (before.size, before.header)
        return has_changed and self.checkpoint == before.checkpoint


class JournalFiles:
    """The database file, its write-ahead log and the log's index."""

    def __init__(self, path: Path, *, writable: bool) -> None:
        self.closing = threading.Event()
        self.database = LockedFile(path, writable=writable)
        self._index: LockedFile | None = None
        self._identities = {path: self.database.opened_as}
        self._readers = 0
        self._counting = threading.Lock()
        self._last_seen: _Seen | None = None
        self._trouble: str | None = None

    def protect_log(self, open_log: Callable[[], object]) -> None:
        """Keep others from deleting the log or resetting its index, until `close`.

        The index is locked only after SQLite has opened it, since SQLite rebuilds an index that
        nobody has locked, and must do so after a power cut.
        """
        self.wait_for(lambda: self.database.try_share(locks.IN_USE))
        open_log()
        log_path, index_path = (Path(f"{self.database.path}-{end}") for end in ("wal", "shm"))
        if not index_path.exists():  # it is on read-only media, or was taken out of WAL mode
            return self.unprotect_log()
        index = self._index = LockedFile(index_path)
        self.wait_for(lambda: index.try_share(locks.INDEX_IN_USE))
        self._identities |= {log_path: log_path.stat(), index_path: index.opened_as}

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        self.wait_for(lambda: self.database.try_take(locks.WRITING))
        try:
            yield
        finally:
            self.database.release(locks.WRITING)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        index = self._index
        with self._counting:
            if index and not self._readers:
                self.wait_for(lambda: index.try_share(locks.READING))
            self._readers += 1
        try:
            yield
        finally:
            with self._counting:
                self._readers -= 1
                if index and not self._readers:
                    index.release(locks.READING)

    def wait_for(self, try_lock: Callable[[], bool]) -> None:
        wait = LockWait(self)
        while not try_lock():
            if not wait.pause():
                raise wait.failure()

    def check_in_place(self) -> os.stat_result:
        """Raises StorageFailed if the next process to open the path would not see our commits.

        It gives the status of the database file.
        """
        statuses = [self._status(path, identity) for path, identity in self._identities.items()]
        if self._trouble or statuses[0] is None:
            raise self._misplaced()
        return statuses[0]

    def check_before_writing(self) -> None:
        """`cp` over the database keeps its identity. But only a checkpoint may change that file,
        and each checkpoint shows in the index. The caller holds the lock for writing.
        """
        status, before = self.check_in_place(), self._last_seen
        index = self._index.read(_INDEX_HEADER_BYTES) if self._index else b""
        salt, copied, attempted = index[32:40], index[96:100], index[128:132]
        is_untouched = before and before.modified == status.st_mtime_ns
        header = before.header if before and is_untouched else self.database.read(_HEADER_BYTES)
        now = _Seen(salt + copied, status.st_mtime_ns, status.st_size, header)
        self._last_seen = now if copied == attempted else None  # or one is under way
        if before and self._last_seen and now.is_overwritten_since(before):
            self._trouble = f"{self.database.path.name} has been overwritten"
            raise self._misplaced()

    def _status(self, path: Path, identity: os.stat_result) -> os.stat_result | None:
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            self._trouble = self._trouble or f"{path.name} has been removed"
            return None
        if not os.path.samestat(status, identity):
            self._trouble = self._trouble or f"{path.name} has been replaced"
        return status

    def _misplaced(self) -> StorageFailed:
        return StorageFailed(
            f"cannot use journal {self.database.path}: {self._trouble} since it was opened;"
            " open the runtime again"
        )

    def unprotect_log(self) -> None:
        self.database.release(locks.IN_USE)
        if self._index:
            self._index.release(locks.INDEX_IN_USE)

    def close(self) -> None:
        self.database.close()
        if self._index:
            self._index.close()


class LockWait:
    """One wait for a lock that another process holds."""

    def __init__(self, files: JournalFiles) -> None:
        self._files = files
        self._began = time.monotonic()
        self._has_warned = False

    def pause(self) -> bool:
        """Sleep before the next try. False if it is time to give up."""
        waited = time.monotonic() - self._began
        if waited > _WARN_SECONDS and not self._has_warned:
            self._has_warned = True
            log.warning("waiting for another process to unlock %s", self._files.database.path)
        is_closing = self._files.closing.wait(min(0.001 + waited / 50, 0.05))
        return not is_closing and waited < PATIENCE_SECONDS

    def failure(self) -> StorageFailed:
        return StorageFailed(
            f"cannot use journal {self._files.database.path}: another process has kept it locked"
            f" for {time.monotonic() - self._began:.0f} s"
        )
