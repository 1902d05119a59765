"""What the process has of file descriptors: its limit, how many are open, and running out."""

import errno
import os
import resource
import sys

_EXHAUSTED = errno.EMFILE, errno.ENFILE


class OutOfDescriptors(Exception):
    """A connection could not be opened for lack of a file descriptor. Nothing was sent."""


def limit() -> int:
    """The soft limit, as `ulimit -n` shows it. A program may change it at any time."""
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft


def lowest_free() -> int:
    """The number that the next descriptor would get. At least that many are open."""
    try:
        descriptor = os.open(os.devnull, os.O_RDONLY)
    except OSError as error:
        return limit() if is_exhaustion(error) else 0
    os.close(descriptor)
    return descriptor


def are_exhausted() -> bool:
    """Whether there are fewer than the two that a connection needs while it is being opened."""
    try:
        for descriptor in os.pipe():
            os.close(descriptor)
    except OSError as error:
        return is_exhaustion(error)
    return False


def count_open() -> int:
    """It takes about a millisecond for each thousand descriptors."""
    try:
        return len(os.listdir("/dev/fd"))  # noqa: PTH208
    except OSError:
        return lowest_free()


def is_exhaustion(error: BaseException) -> bool:
    """Whether the error is that the process or the system has none left."""
    return isinstance(error, OSError) and error.errno in _EXHAUSTED
