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
from wakeline_journal.sqlite import locks, wal_index
from wakeline_journal.sqlite.locks import LockedFile
from wakeline_journal.sqlite.wal_index import IndexHeader

log = logging.getLogger("wakeline")

PATIENCE_SECONDS = 60
_WARN_SECONDS = 2
_HEADER_BYTES = 100


class _Seen(NamedTuple):
    """The database file as it was before one write."""

    checkpoint: object
    modified: int
    contents: tuple[int, bytes]


class JournalFiles:
    """The database file, its write-ahead log and the log's index."""

    def __init__(self, path: Path, *, writable: bool) -> None:
        self.closing = threading.Event()
        self.database = LockedFile(path, writable=writable)
        self._writable = writable
        self._index: LockedFile | None = None
        self._log: LockedFile | None = None
        self._identities = {path: self.database.opened_as}
        self._readers = 0
        self._counting = threading.Lock()
        self._last_seen: _Seen | None = None
        self._problem: str | None = None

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
        index = self._index = LockedFile(index_path, writable=self._writable)
        self.wait_for(lambda: index.try_share(locks.INDEX_IN_USE))
        self._log = LockedFile(log_path)
        self._identities |= {log_path: self._log.opened_as, index_path: index.opened_as}

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        self.wait_for(lambda: self.database.try_take(locks.WRITING))
        try:
            if index := self._index:  # SQLite would wait too, but a fork would wait for it
                self.wait_for(lambda: not index.is_locked_by_another(locks.LOG_WRITER))
            yield
        finally:
            self.database.release(locks.WRITING)

    def begin(self, begin: Callable[[], object], roll_back: Callable[[], object]) -> None:
        """Begin a transaction, and swap SQLite's lock on the log for ours. `end` must follow.

        Another program may commit during the swap, which shows in the index.
        """
        assert self._index, "a journal that can be written has a log"
        index, wait = self._index, None
        while True:
            before = self._read_index()
            begin()
            if index.try_take_over(locks.LOG_WRITER):
                if (now := self._read_index()).last_commit == before.last_commit:
                    return self._check_before_writing(now)
                self.end()
            roll_back()
            if not (wait := wait or LockWait(self)).pause():
                raise wait.failure()

    def end(self) -> None:
        if self._index:
            self._index.release(locks.LOG_WRITER)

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
        if self._problem or statuses[0] is None:
            raise self._misplaced()
        return statuses[0]

    def _check_before_writing(self, index: IndexHeader) -> None:
        """`cp` over a file keeps its identity, so the contents are checked against the index."""
        status = self.check_in_place()
        assert self._log
        if index.frames and self._log.read(len(index.salt), index.last_salt_at) != index.salt:
            self._problem = f"{self._log.path.name} has been overwritten"
        elif self._has_changed_outside_checkpoints(status, index):
            self._problem = f"{self.database.path.name} has been overwritten"
        if self._problem:
            raise self._misplaced()

    def _has_changed_outside_checkpoints(self, status: os.stat_result, index: IndexHeader) -> bool:
        before = self._last_seen
        if before and (before.checkpoint, before.modified) == (
            index.checkpoint,
            status.st_mtime_ns,
        ):
            return False
        contents = status.st_size, self.database.read(_HEADER_BYTES)
        is_settled = index.checkpoint and index.checkpoint == self._read_index().checkpoint
        self._last_seen = (
            _Seen(index.checkpoint, status.st_mtime_ns, contents) if is_settled else None
        )
        if not (before and is_settled):
            return False
        return before.checkpoint == index.checkpoint and before.contents != contents

    def _read_index(self) -> IndexHeader:
        assert self._index
        return IndexHeader.of(self._index.read(wal_index.SIZE))

    def _status(self, path: Path, identity: os.stat_result) -> os.stat_result | None:
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            self._problem = self._problem or f"{path.name} has been removed"
            return None
        if not os.path.samestat(status, identity):
            self._problem = self._problem or f"{path.name} has been replaced"
        return status

    def _misplaced(self) -> StorageFailed:
        return StorageFailed(
            f"cannot use journal {self.database.path}: {self._problem} since it was opened;"
            " open the runtime again"
        )

    def unprotect_log(self) -> None:
        self.database.release(locks.IN_USE)
        if self._index:
            self._index.release(locks.INDEX_IN_USE)

    def close(self) -> None:
        for file in filter(None, (self.database, self._index, self._log)):
            file.close()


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
