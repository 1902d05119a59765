"""Lets a forked child give up a descriptor that it shares with its parent."""

import contextlib
import os


def replace_with_null(descriptor: int) -> None:
    """It is not closed, since the library that owns it will close that number some day."""
    with contextlib.suppress(OSError), open(os.devnull, "rb") as null:  # noqa: PTH123
        os.dup2(null.fileno(), descriptor, inheritable=False)
