"""One HTTP exchange, under deadlines. Every way in which it can fail becomes a ModelError."""

import ssl
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import aclosing, suppress
from typing import TypeAlias, cast

import httpcore2
import trio

from wakeline.providers.http.connections import Connection, Connections
from wakeline.providers.http.endpoint import Endpoint
from wakeline.providers.wire.failures import MAX_ERROR_BYTES, http_failure
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records.content import Fault, Usage

Receiver: TypeAlias = Callable[[bytes], bool]
"""Takes the next bytes of a response, and says whether it now has all that it needs."""

MAX_RESPONSE_BYTES = 256_000_000
"""Streams take about 300 bytes a token, so this is twice the longest reply of any model."""

_LONGEST_REPLY = 7200.0
"""Seconds. Without it, a server that only sends keep-alives would hold a session for ever."""
_CONNECT_TIMEOUT = 15.0
_ERROR_TIMEOUT = 5.0
_LINGER = 0.5
"""Seconds to wait, after the last event, for the end that lets a connection be used again."""

_BROKEN = (
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
    httpcore2.TimeoutException,
)


class Transport:
    def __init__(self, endpoint: Endpoint, first_byte_timeout: float, idle_timeout: float) -> None:
        self._endpoint = endpoint
        self._first_byte_timeout = first_byte_timeout
        self._idle_timeout = idle_timeout
        self._connections = Connections(endpoint)
        self._urls: dict[str, httpcore2.URL] = {}
        headers = {"host": endpoint.authority, **endpoint.headers}
        self._headers = [(name.encode(), value.encode()) for name, value in headers.items()]

    async def exchange(self, path: str, body: bytes | None, receive: Receiver) -> None:
        """POST the body, or GET without one. A redirect is a failure, so that keys stay here."""
        request = self._request(path, body)
        with trio.move_on_after(self._first_byte_timeout) as scope:
            reader = _Reader(scope, self._idle_timeout, self._first_byte_timeout)
            connection, response = await self._send(request)
            try:
                await reader.read(response, receive)
            finally:
                await self._connections.release(connection)
        if reader.done:
            return
        if reader.size:
            silence = f"was silent for {self._idle_timeout:g} s in mid-reply (idle_timeout)"
        else:
            silence = f"sent no reply in {self._first_byte_timeout:g} s (first_byte_timeout)"
        raise ModelError(Fault.RETRYABLE, silence)

    async def aclose(self) -> None:
        await self._connections.aclose()

    def _request(self, path: str, body: bytes | None) -> httpcore2.Request:
        if path not in self._urls:
            at = self._endpoint
            self._urls[path] = httpcore2.URL(
                scheme=at.scheme, host=at.host, port=at.port, target=at.locate(path)
            )
        length = [] if body is None else [(b"content-length", b"%d" % len(body))]
        return httpcore2.Request(
            b"GET" if body is None else b"POST",
            self._urls[path],
            headers=self._headers + length,
            content=body,
            extensions={"timeout": {"connect": _CONNECT_TIMEOUT}},
        )

    async def _send(self, request: httpcore2.Request) -> tuple[Connection, httpcore2.Response]:
        while True:
            kept = await self._connections.reuse()
            connection = kept or self._connections.new()
            try:
                return connection, await connection.handle_async_request(request)
            except BaseException as error:
                await self._connections.release(connection)
                if isinstance(error, _BROKEN):
                    raise _unanswered(error, kept_alive=kept is not None) from None
                if not isinstance(error, httpcore2.ConnectionNotAvailable):
                    raise
                # The server had closed it, and nothing was sent.


class _Reader:
    """Reads one response, moving the deadline of its scope while bytes keep coming."""

    def __init__(self, scope: trio.CancelScope, idle_timeout: float, first_byte: float) -> None:
        self._scope = scope
        self._longest = max(_LONGEST_REPLY, first_byte, idle_timeout)
        self._end = trio.current_time() + self._longest
        self._idle_timeout = idle_timeout
        self.size = 0
        self.done = False

    async def read(self, response: httpcore2.Response, receive: Receiver) -> None:
        if response.status != 200:
            raise await self._read_failure(response)
        try:
            await self._pass_on(response, receive)
        except _BROKEN as error:
            if not self.done:
                raise ModelError(Fault.RETRYABLE, f"broke off its reply: {_why(error)}") from None

    async def _pass_on(self, response: httpcore2.Response, receive: Receiver) -> None:
        # Moving a deadline costs more than decoding an event, so it moves in steps.
        step, next_move = min(self._idle_timeout / 100, 1), -float("inf")
        async with _chunks(response) as chunks:
            async for data in chunks:
                self.size += len(data)
                if self.size > MAX_RESPONSE_BYTES:
                    raise ModelError(Fault.FATAL, f"sent more than {MAX_RESPONSE_BYTES:,} bytes")
                if self.done or not data:
                    continue
                if receive(data):
                    self.done = True
                    self._scope.deadline = trio.current_time() + _LINGER
                elif (now := trio.current_time()) >= next_move:
                    if now > self._end:
                        raise ModelError(Fault.RETRYABLE, f"was not done in {self._longest:g} s")
                    next_move = now + step
                    self._scope.deadline = next_move + self._idle_timeout
        self.done = True
        await response.aclose()

    async def _read_failure(self, response: httpcore2.Response) -> ModelError:
        """The status is enough to go on, so a body that stalls or breaks changes nothing."""
        body = bytearray()
        with trio.move_on_after(min(_ERROR_TIMEOUT, self._idle_timeout)), suppress(*_BROKEN):
            async with _chunks(response) as chunks:
                async for data in chunks:
                    body += data
                    if len(body) > MAX_ERROR_BYTES:
                        break
            await response.aclose()
        headers = {name.decode().lower(): text.decode("latin-1") for name, text in response.headers}
        return http_failure(response.status, headers, bytes(body))


def _chunks(response: httpcore2.Response) -> aclosing[AsyncGenerator[bytes]]:
    """The response's own generator: `aiter_stream` would put another around it."""
    stream = cast("AsyncIterable[bytes]", response.stream)
    return aclosing(cast("AsyncGenerator[bytes]", aiter(stream)))


def _unanswered(error: Exception, *, kept_alive: bool) -> ModelError:
    why = _why(error)
    if isinstance(_root(error), ssl.SSLCertVerificationError):
        message = f"is not trusted: {why}; SSL_CERT_FILE can name a private CA"
        return ModelError(Fault.FATAL, message, usage=Usage())
    if isinstance(error, httpcore2.ProxyError):
        fault = Fault.RETRYABLE if why.startswith("5") else Fault.FATAL
        return ModelError(fault, f"cannot be reached: the proxy answered {why}", usage=Usage())
    if isinstance(error, httpcore2.ConnectError | httpcore2.ConnectTimeout):
        return ModelError(Fault.RETRYABLE, f"cannot be reached: {why}", usage=Usage())
    if kept_alive:
        message = "closed a kept-alive connection without answering"
        return ModelError(Fault.RETRYABLE, message, retry_after=0, usage=Usage())
    return ModelError(Fault.RETRYABLE, f"gave no answer: {why}")


def _root(error: BaseException) -> BaseException:
    inner = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return _root(inner) if inner else error


def _why(error: Exception) -> str:
    if isinstance(error, httpcore2.ConnectTimeout):
        return f"no connection within {_CONNECT_TIMEOUT:g} s"
    return str(_root(error)) or "the connection was closed"
