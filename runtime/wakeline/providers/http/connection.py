"""One HTTP/1.1 connection: requests go out as they are given, and llhttp parses the responses.

All the chunks of one read come out together. A client that steps through them one by one spends
more CPU on a streamed reply than the rest of the runtime does.
"""

import contextlib
from collections.abc import Mapping

import httptools
import trio

_MAX_HEAD_BYTES = 100_000


class Broken(Exception):
    """The connection failed or closed, or what came over it is not HTTP."""


class Response:
    """The parser calls its `on_` methods."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.pieces: list[bytes] = []
        self.is_whole = self.keeps_alive = False
        self._flaw = ""
        self._parser = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        """No data is the end of the connection. A flaw is raised after what came before it."""
        if not data:
            self.is_whole = bool(self.status) and self._ends_by_closing
            self._flaw = "the connection was closed"
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.keeps_alive, self._flaw = False, f"it is not valid HTTP ({error})"

    def check(self) -> None:
        if self._flaw:
            raise Broken(self._flaw)

    @property
    def _ends_by_closing(self) -> bool:
        return not self.headers.keys() & {"content-length", "transfer-encoding"}

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise Broken("a second response came")
        self.headers.clear()  # those of an interim response

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode().lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self.keeps_alive = status, self._parser.should_keep_alive()

    def on_body(self, data: bytes) -> None:
        self.pieces.append(data)

    def on_message_complete(self) -> None:
        self.is_whole = bool(self.status)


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
        self._response = Response()

    @property
    def can_be_kept(self) -> bool:
        return self._response.is_whole and self._response.keeps_alive

    @property
    def is_stale(self) -> bool:
        """An idle connection has nothing to say, but that it is closed."""
        return self._socket.is_readable()

    async def ask(self, request: bytes) -> Response:
        """Send a request, and wait for the head of its response."""
        response, size = Response(), 0
        self._response = response
        with contextlib.suppress(trio.BrokenResourceError):  # a server may refuse it half way
            await self.stream.send_all(request)
        while not response.status:
            if size > _MAX_HEAD_BYTES:
                raise Broken(f"its headers are over {_MAX_HEAD_BYTES:,} bytes")
            size += await self._receive()
        return response

    async def read(self) -> bytes:
        """More of the response's body, or nothing at its end."""
        response = self._response
        while not (response.pieces or response.is_whole):
            await self._receive()
        data = b"".join(response.pieces)
        response.pieces.clear()
        return data

    async def aclose(self) -> None:
        await trio.aclose_forcefully(self.stream)

    async def _receive(self) -> int:
        self._response.check()
        try:
            data = await self.stream.receive_some()
        except trio.BrokenResourceError as error:
            raise Broken(str(error.__cause__ or error)) from None
        self._response.feed(bytes(data))
        return len(data)
