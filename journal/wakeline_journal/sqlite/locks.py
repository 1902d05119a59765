"""The locks that keep a SQLite journal safe, whatever else the process does with its files.

SQLite uses POSIX locks, which a process loses as soon as it closes any descriptor of the file. A
tool that greps the folder is enough. So each lock that matters is doubled here by an
open-file-description lock, which belongs to one descriptor. The two kinds conflict with each
other, so other programs' SQLite respects ours.

    Held                  Lock          Keeps others from
    while it is open      IN_USE        taking themselves for the last user, and deleting the log
    while it is open      INDEX_IN_USE  resetting the log's index
    during a read         READING       moving the log into the database, or restarting it
    during a write        LOG_WRITER    writing to the log
    around that           WRITING       competing for it (only Wakeline knows this one)
    from the first claim  owner_range   taking this owner's sessions
"""

import fcntl
import os
import re
import struct
import sys
from pathlib import Path
from typing import NamedTuple


class Range(NamedTuple):
    """A range of bytes in a file, to be locked."""

    start: int
    length: int = 1


# In the database file. SQLite's own bytes are given at sqlite.org/lockingv3.html.
IN_USE = Range(0x4000_0002, 510)
WRITING = Range(0x4000_0200)
_FIRST_OWNER = 0x8000_0000

# In the "-shm" file, as given at sqlite.org/walformat.html.
LOG_WRITER = Range(120)
READING = Range(123, 2)
INDEX_IN_USE = Range(128)

WHOLE_FILE = Range(0, 0)
_TOKEN = re.compile(r"[0-9a-f]{16}")

if sys.platform == "darwin":
    _SET, _GET = 90, 92  # F_OFD_SETLK and F_OFD_GETLK, which older Pythons do not name there
    _FLOCK, _TYPE_FIELD = struct.Struct("qqihh"), 3

    def _request(kind: int, span: Range) -> bytes:
        return _FLOCK.pack(span.start, span.length, 0, kind, os.SEEK_SET)

else:
    _SET, _GET = fcntl.F_OFD_SETLK, fcntl.F_OFD_GETLK
    _FLOCK, _TYPE_FIELD = struct.Struct("hhqqi0q"), 0

    def _request(kind: int, span: Range) -> bytes:
        return _FLOCK.pack(kind, os.SEEK_SET, span.start, span.length, 0)


def owner_range(token: str) -> Range | None:
    """The byte that an owner keeps locked while it lives. None if no owner has such a token."""
    return Range(_FIRST_OWNER + int(token[1:], 16)) if _TOKEN.fullmatch(token) else None


class LockedFile:
    """An open file, whose locks last until they are released or this is closed."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self.path = path
        self._file = path.open("r+b" if writable else "rb", buffering=0)
        self.opened_as = os.fstat(self._file.fileno())

    def try_share(self, span: Range) -> bool:
        return self._try(fcntl.F_RDLCK, span)

    def try_take(self, span: Range) -> bool:
        return self._try(fcntl.F_WRLCK, span)

    def release(self, span: Range) -> None:
        self._try(fcntl.F_UNLCK, span)

    def try_take_over(self, span: Range) -> bool:
        """Swap the POSIX lock that SQLite has taken for one of ours, which it conflicts with."""
        fcntl.lockf(self._file, fcntl.LOCK_UN, span.length, span.start)
        return self.try_take(span)

    def is_locked_by_another(self, span: Range) -> bool:
        answer = fcntl.fcntl(self._file, _GET, _request(fcntl.F_WRLCK, span))
        return bool(_FLOCK.unpack(answer)[_TYPE_FIELD] != fcntl.F_UNLCK)

    def read(self, size: int, offset: int = 0) -> bytes:
        return os.pread(self._file.fileno(), size, offset)

    def close(self) -> None:
        """In a forked child, this leaves the parent's locks as they are."""
        self._file.close()

    def _try(self, kind: int, span: Range) -> bool:
        try:
            fcntl.fcntl(self._file, _SET, _request(kind, span))
        except (BlockingIOError, PermissionError):
            return False
        return True
