"""How the mock answers a request, whichever version of HTTP carried it."""

from collections.abc import Callable
from typing import Protocol, TypeAlias


class Response(Protocol):
    def send(self, events: bytes, is_last: bool) -> None:
        """Send a part of an event stream in one write. The headers go with the first."""

    def send_not_found(self) -> None: ...


Respond: TypeAlias = Callable[[bytes, bytes, Response], None]
"""Takes a request's path and body."""
