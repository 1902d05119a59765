"""Tells whether a connection that libcurl is about to use again has anything unread.

That would be a close or a surplus response, and under TLS libcurl overlooks both. It names the
connection only by its addresses, so the sockets are remembered by those.
"""

import select
from typing import TypeAlias

Addresses: TypeAlias = tuple[str, str, int, int]
"""The remote and the local host, and then their ports."""


class KeptConnections:
    """The sockets of one multi handle. An entry goes when its descriptor is used for another."""

    def __init__(self) -> None:
        self._socket_at: dict[Addresses, int] = {}
        self._addresses_of: dict[int, Addresses] = {}

    def add(self, addresses: Addresses, socket: int) -> None:
        if (old := self._addresses_of.get(socket)) and self._socket_at.get(old) == socket:
            del self._socket_at[old]
        self._socket_at[addresses], self._addresses_of[socket] = socket, addresses

    def is_stale(self, addresses: Addresses) -> bool:
        if (socket := self._socket_at.get(addresses)) is None:
            return True
        poll = select.poll()
        poll.register(socket, select.POLLIN)
        return bool(poll.poll(0))
