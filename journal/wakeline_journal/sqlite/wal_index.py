"""The header of the write-ahead log's index, as given at sqlite.org/walformat.html."""

import struct
from typing import NamedTuple, Self

SIZE = 136
_LAYOUT = struct.Struct("=8xI2xHI12x8s56xI28xI4x")
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES, _SALT_IN_FRAME = 32, 24, 8


class IndexHeader(NamedTuple):
    """What has been committed to the log, and how much of that is in the database file."""

    commits: int
    page_size: int
    frames: int
    salt: bytes
    """It changes whenever the log is restarted, and every frame repeats it."""
    copied: int
    copying: int
    """What the latest checkpoint set out to copy."""

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls._make(_LAYOUT.unpack(data.ljust(SIZE, b"\0")))

    @property
    def last_commit(self) -> tuple[int, int, bytes]:
        return self.commits, self.frames, self.salt

    @property
    def checkpoint(self) -> tuple[bytes, int] | None:
        """It changes whenever SQLite changes the database file. None while it is doing so."""
        return (self.salt, self.copied) if self.copied == self.copying else None

    @property
    def last_salt_at(self) -> int:
        """Where in the log the last frame has its salt."""
        frame_size = _FRAME_HEADER_BYTES + (65536 if self.page_size == 1 else self.page_size)
        return _LOG_HEADER_BYTES + (self.frames - 1) * frame_size + _SALT_IN_FRAME
