"""The pipe that a watchdog waits on, which no fork of this process keeps open.

A watchdog learns of the runtime's death from the end of its pipe. A forked child, such as a worker
of a process pool, inherits every descriptor and would put off that end for as long as it lives.
"""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import BinaryIO

_write_ends: set[int] = set()
# Held during a fork, so that the set always matches the descriptors that the child inherits.
_lock = threading.RLock()


@contextlib.contextmanager
def open_watchdog_pipe() -> Iterator[tuple[BinaryIO, int]]:
    """The end to read from, which the caller may close early, and the end to write to."""
    with _lock:
        read_end, write_end = os.pipe()
        _write_ends.add(write_end)
    try:
        with os.fdopen(read_end, "rb", buffering=0) as reader:
            yield reader, write_end
    finally:
        with _lock:
            _write_ends.discard(write_end)
            os.close(write_end)


def _drop_pipes_in_child() -> None:
    try:
        while _write_ends:
            # The number stays taken, so that a later `close` of it cannot hit another file.
            os.close(write_end := _write_ends.pop())
            if (null := os.open(os.devnull, os.O_WRONLY)) != write_end:
                os.dup2(null, write_end, inheritable=False)
                os.close(null)
    finally:
        _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_drop_pipes_in_child
    )
