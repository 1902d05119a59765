"""What each exit code means."""

from enum import IntEnum


class Exit(IntEnum):
    """The exit codes of the `wakeline` command."""

    OK = 0
    ERROR = 1
    USAGE = 2
    WAITING = 3
    FAILED = 4
    LIMIT = 5
    CANCELLED = 6
    # As shells report the signals: 128 and the signal's number.
    INTERRUPTED = 130
    PIPE_CLOSED = 141
    TERMINATED = 143
