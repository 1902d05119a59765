"""One HTTP/1.1 connection: a request goes out as it is given, and its response comes back."""

import ssl
from collections.abc import Mapping

import trio

from wakeline.providers.http.limiter import LIMITER
from wakeline.providers.http.response import Parser, Response
from wakeline.providers.http.tls import TlsStream

_BUFFERED_BYTES = 64_000
"""A request of this size fits in the sockets' buffers, whether or not the server reads it."""


class Broken(Exception):
    """The connection failed or closed, or what came over it is not HTTP."""


def head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    """Less the blank line that ends it. Nothing here may hold a line break."""
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {text}" for name, text in headers.items())]
    return "\r\n".join([*lines, ""]).encode("ascii")


def reason(error: BaseException) -> str:
    """The words of the first cause, which Trio wraps in errors that may have none."""
    inner = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return reason(inner) if inner else str(error) or "the connection was closed"


class Connection:
    def __init__(self, stream: trio.SocketStream) -> None:
        self.idle_since = 0.0
        self._stream: trio.SocketStream | TlsStream = stream
        self._socket = stream.socket
        self._parser = Parser()
        self._is_sent = False
        LIMITER.connections.add(self)

    @property
    def response(self) -> Response:
        return self._parser.response

    @property
    def can_be_kept(self) -> bool:
        has_ended = isinstance(self._stream, TlsStream) and self._stream.has_ended
        response = self.response
        return self._is_sent and response.is_whole and response.keeps_alive and not has_ended

    @property
    def is_stale(self) -> bool:
        """An idle connection has nothing to say, but that it is closed."""
        return self._socket.is_readable()

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        self._parser.close()  # a proxy's answer to CONNECT has no end that it would know
        self._parser = Parser()
        self._stream = TlsStream(self._stream, context, host)
        await self._stream.shake_hands()

    async def ask(self, head: bytes, body: bytes = b"") -> Response:
        """Send a request, and wait for the head of its response."""
        response = self._parser.response = Response()
        self._is_sent = False
        if len(head) + len(body) <= _BUFFERED_BYTES:
            await self._send(head + body)
            await self._receive_head()
        else:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._send, head, body)  # apart, to spare a copy
                await self._receive_head()
                if response.status != 200 or response.is_whole:
                    nursery.cancel_scope.cancel()  # the server may never read the rest
        if not response.status:
            raise Broken(response.flaw)
        return response

    async def read(self) -> bytes:
        """More of the response's body, or nothing at its end."""
        response = self.response
        while not (response.pieces or response.is_whole):
            if response.flaw:
                raise Broken(response.flaw)
            await self._receive()
        data = b"".join(response.pieces)
        response.pieces.clear()
        return data

    def close(self) -> None:
        self._parser.close()
        self._socket.close()
        LIMITER.connections.discard(self)

    async def _send(self, *parts: bytes) -> None:
        try:
            for part in parts:
                await self._stream.send_all(part)
        except (trio.BrokenResourceError, ssl.SSLError):
            return  # the server may have said why, and reading will tell
        self._is_sent = True

    async def _receive_head(self) -> None:
        response = self.response
        while not (response.status or response.flaw):
            await self._receive()

    async def _receive(self) -> None:
        try:
            self._parser.feed(await self._stream.receive_some())
        except (trio.BrokenResourceError, ssl.SSLError) as error:
            self._parser.fail(reason(error))
