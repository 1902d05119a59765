"""One HTTP/1.1 connection: a request goes out as it is given, and its response comes back."""

import contextlib
from collections.abc import Mapping

import trio

from wakeline.providers.http.response import Parser, Response


class Broken(Exception):
    """The connection failed or closed, or what came over it is not HTTP."""


def head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    """Less the blank line that ends it. Nothing here may hold a line break."""
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {text}" for name, text in headers.items())]
    return "\r\n".join([*lines, ""]).encode("ascii")


class Connection:
    def __init__(self, stream: trio.SocketStream) -> None:
        self.stream: trio.abc.Stream = stream
        """Replaced by each layer of TLS."""
        self.idle_since = 0.0
        self._socket = stream.socket
        self._parser = Parser()

    @property
    def response(self) -> Response:
        return self._parser.response

    @property
    def can_be_kept(self) -> bool:
        return self.response.is_whole and self.response.keeps_alive

    @property
    def is_stale(self) -> bool:
        """An idle connection has nothing to say, but that it is closed."""
        return self._socket.is_readable()

    def start_over(self) -> None:
        """A proxy's answer to CONNECT has no end that the parser would know."""
        self._parser.close()
        self._parser = Parser()

    async def ask(self, request: bytes) -> Response:
        """Send a request, and wait for the head of its response."""
        response = self._parser.response = Response()
        with contextlib.suppress(trio.BrokenResourceError):  # a server may refuse it half way
            await self.stream.send_all(request)
        while not response.status:
            await self._receive()
        return response

    async def read(self) -> bytes:
        """More of the response's body, or nothing at its end."""
        response = self.response
        while not (response.pieces or response.is_whole):
            await self._receive()
        data = b"".join(response.pieces)
        response.pieces.clear()
        return data

    async def aclose(self) -> None:
        self._parser.close()
        await trio.aclose_forcefully(self.stream)

    async def _receive(self) -> None:
        if self.response.flaw:
            raise Broken(self.response.flaw)
        try:
            self._parser.feed(bytes(await self.stream.receive_some()))
        except trio.BrokenResourceError as error:
            raise Broken(str(error.__cause__ or error)) from None
