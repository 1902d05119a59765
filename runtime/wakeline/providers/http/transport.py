"""One HTTP exchange, under deadlines. Every way in which it can fail becomes a ModelError."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import trio

from wakeline.providers.http import network
from wakeline.providers.http.connection import Broken, Connection, head
from wakeline.providers.http.endpoint import Endpoint
from wakeline.providers.http.idle import idle_connections
from wakeline.providers.http.response import Response
from wakeline.providers.wire.failures import MAX_ERROR_BYTES, http_failure, unasked_encoding
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records.content import Fault, Usage

Receiver: TypeAlias = Callable[[bytes], bool]
"""Takes the next bytes of a response, and says whether it now has all that it needs."""

MAX_RESPONSE_BYTES = 256_000_000
"""Streams take about 300 bytes a token, so this is twice the longest reply of any model."""

_LONGEST_REPLY = 7200.0
"""Seconds. Without it, a server that only sends keep-alives would hold a session for ever."""
_ERROR_TIMEOUT = 5.0
_LINGER = 0.5
"""Seconds to wait, after the last event, for the end that lets a connection be used again."""


class Transport:
    def __init__(self, endpoint: Endpoint, first_byte_timeout: float, idle_timeout: float) -> None:
        self._endpoint = endpoint
        self._first_byte_timeout = first_byte_timeout
        self._idle_timeout = idle_timeout
        self._heads: dict[tuple[str, str], bytes] = {}

    async def exchange(self, path: str, body: bytes | None, receive: Receiver) -> None:
        """POST the body, or GET without one. A redirect is a failure, so that keys stay here."""
        request, idle = self._request(path, body), idle_connections()
        with trio.move_on_after(self._first_byte_timeout) as scope:
            reader = _Reader(scope, self._idle_timeout, self._first_byte_timeout)
            kept = idle.take(self._endpoint)
            connection = kept or await network.connect(self._endpoint, self._proxy)
            try:
                response = await _ask(connection, request, kept_alive=kept is not None)
                await reader.read(connection, response, receive)
            finally:
                idle.release(self._endpoint, connection)
        if reader.done:
            return
        if reader.size:
            silence = f"was silent for {self._idle_timeout:g} s in mid-reply (idle_timeout)"
        else:
            silence = f"sent no reply in {self._first_byte_timeout:g} s (first_byte_timeout)"
        raise ModelError(Fault.RETRYABLE, silence)

    def close(self) -> None:
        idle_connections().close(self._endpoint)

    @functools.cached_property
    def _proxy(self) -> network.Proxy | None:
        return network.proxy_for(self._endpoint)

    def _request(self, path: str, body: bytes | None) -> bytes:
        key = "GET" if body is None else "POST", path
        if key not in self._heads:
            self._heads[key] = self._head(*key)
        if body is None:
            return self._heads[key] + b"\r\n"
        return b"%bcontent-length: %d\r\n\r\n%b" % (self._heads[key], len(body), body)

    def _head(self, method: str, path: str) -> bytes:
        at = self._endpoint
        target, headers = at.locate(path), {"host": at.authority, **at.headers}
        if self._proxy and at.scheme == "http":  # there is no tunnel: the proxy passes it on
            target, headers = f"http://{at.authority}{target}", self._proxy.headers | headers
        return head(method, target, headers)


async def _ask(connection: Connection, request: bytes, *, kept_alive: bool) -> Response:
    try:
        return await connection.ask(request)
    except Broken as error:
        if not kept_alive:
            raise ModelError(Fault.RETRYABLE, f"gave no answer: {error}") from None
        message = "closed a kept-alive connection without answering"
        raise ModelError(Fault.RETRYABLE, message, retry_after=0, usage=Usage()) from None


class _Reader:
    """Reads one response, moving the deadline of its scope while bytes keep coming."""

    def __init__(self, scope: trio.CancelScope, idle_timeout: float, first_byte: float) -> None:
        self._scope = scope
        self._longest = max(_LONGEST_REPLY, first_byte, idle_timeout)
        self._end = trio.current_time() + self._longest
        self._idle_timeout = idle_timeout
        self.size = 0
        self.done = False

    async def read(self, connection: Connection, response: Response, receive: Receiver) -> None:
        if response.status != 200:
            raise http_failure(response.status, response.headers, await self._excuse(connection))
        if complaint := unasked_encoding(response.headers):
            raise ModelError(Fault.FATAL, f"sent {complaint}")
        try:
            await self._pass_on(connection, receive)
        except Broken as error:
            if not self.done:
                raise ModelError(Fault.RETRYABLE, f"broke off its reply: {error}") from None

    async def _pass_on(self, connection: Connection, receive: Receiver) -> None:
        # Moving a deadline costs more than decoding an event, so it moves in steps.
        step, next_move = min(self._idle_timeout / 100, 1), -float("inf")
        while data := await connection.read():
            self.size += len(data)
            if connection.response.size > MAX_RESPONSE_BYTES:
                raise ModelError(Fault.FATAL, f"sent more than {MAX_RESPONSE_BYTES:,} bytes")
            if self.done:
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

    async def _excuse(self, connection: Connection) -> bytes:
        """The status is enough to go on, so a body that stalls or breaks changes nothing."""
        body = bytearray()
        with trio.move_on_after(min(_ERROR_TIMEOUT, self._idle_timeout)), suppress(Broken):
            while len(body) <= MAX_ERROR_BYTES and (data := await connection.read()):
                body += data
        return bytes(body)
