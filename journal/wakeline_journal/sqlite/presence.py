"""Tells live owners from dead ones, by a lock that the system drops when a process ends.

Each owner holds an empty SQLite file exclusively. SQLite's locks work on every platform, tell
two owners in one process apart, and are not inherited by a child process.
"""

import re
import secrets
from pathlib import Path

import apsw

_TOKEN = re.compile(r"[0-9a-f]{16}")


class Presence:
    def __init__(self, folder: Path) -> None:
        self.token = secrets.token_hex(8)
        self._folder = folder
        self._lock: apsw.Connection | None = None

    def enlist(self) -> None:
        """Take our lock, and clear away those of the dead.

        The caller holds the journal's write lock, so nobody is between making a file and
        locking it.
        """
        if self._lock:
            return
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for file in self._folder.iterdir():
            if _TOKEN.fullmatch(file.name) and not self.is_alive(file.name):
                file.unlink(missing_ok=True)
        file = self._folder / self.token
        file.touch(mode=0o600)
        lock = apsw.Connection(str(file))
        lock.pragma("journal_mode", "memory")
        lock.execute("BEGIN EXCLUSIVE")
        self._lock = lock

    def is_alive(self, token: str) -> bool:
        if token == self.token:
            return self._lock is not None
        if not _TOKEN.fullmatch(token):  # it comes from the journal, and is about to be a path
            return False
        try:
            probe = apsw.Connection(str(self._folder / token), flags=apsw.SQLITE_OPEN_READONLY)
        except apsw.CantOpenError:
            # Running out of descriptors looks the same as a missing file, and proves no death.
            return (self._folder / token).exists()
        try:
            probe.pragma("schema_version")
        except apsw.BusyError:
            return True
        finally:
            probe.close()
        return False

    def close(self) -> None:
        if self._lock:
            self._lock.close()
            (self._folder / self.token).unlink(missing_ok=True)
            self._lock = None
