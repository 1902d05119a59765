"""How the reader of a response takes its bytes, and says how soon it wants more."""

import enum
from collections.abc import Callable
from typing import TypeAlias


class Pace(enum.Enum):
    AT_ONCE = enum.auto()
    BATCHED = enum.auto()
    """More may wait up to 50 ms, to share a wake-up with other streams."""
    DONE = enum.auto()


Receiver: TypeAlias = Callable[[bytes], Pace]
