"""One HTTP exchange, under deadlines. Every way in which it can fail becomes a ModelError."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import trio

from wakeline.providers.http import network
from wakeline.providers.http.connection import Broken, Connection, head
from wakeline.providers.http.deadline import Deadline, Timeouts
from wakeline.providers.http.endpoint import Endpoint
from wakeline.providers.http.idle import close_idle, idle_connections
from wakeline.providers.http.limiter import LIMITER
from wakeline.providers.http.proxies import proxy_for, proxy_headers
from wakeline.providers.http.response import Response
from wakeline.providers.wire.failures import MAX_ERROR_BYTES, http_failure, unasked_encoding
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault, Usage

Receiver: TypeAlias = Callable[[bytes], bool]
"""Takes the next bytes of a response, and says whether it now has all that it needs."""

MAX_RESPONSE_BYTES = 256_000_000
"""Streams take about 300 bytes a token, so this is twice the longest reply of any model."""

_AT_ONCE = 0.25
"""Seconds. A close that crossed the request on the wire arrives within a round trip."""


class Transport:
    def __init__(self, endpoint: Endpoint, timeouts: Timeouts) -> None:
        self.proxy = proxy_for(endpoint.url)
        self._endpoint = endpoint
        self._timeouts = timeouts
        self._heads: dict[tuple[str, str], bytes] = {}

    async def exchange(self, path: str, body: bytes | None, receive: Receiver) -> None:
        """POST the body, or GET without one. A redirect is a failure, so that keys stay here."""
        request, timeouts = (self._whole_head(path, body), body or b""), self._timeouts
        idle, deadline = idle_connections(), Deadline(timeouts)
        kept = idle.take(self._endpoint)
        close_idle(keep=LIMITER.spare)
        connection = kept or await network.connect(self._endpoint.url, self.proxy, timeouts.connect)
        try:
            with deadline.scope:
                response = await _ask(connection, request, was_kept=kept is not None)
                if response.status == 200:
                    await _pass_on(connection, receive, deadline)
            deadline.check()
            if response.status != 200:
                raise await _refusal(connection, timeouts.error_body)
        finally:
            idle.release(self._endpoint, connection)

    def close(self) -> None:
        idle_connections().close(self._endpoint)

    def _whole_head(self, path: str, body: bytes | None) -> bytes:
        key = "GET" if body is None else "POST", path
        if key not in self._heads:
            self._heads[key] = self._head(*key)
        if body is None:
            return self._heads[key] + b"\r\n"
        return b"%bcontent-length: %d\r\n\r\n" % (self._heads[key], len(body))

    def _head(self, method: str, path: str) -> bytes:
        url, target = self._endpoint.url, self._endpoint.locate(path)
        headers = {"host": url.authority, **self._endpoint.headers}
        if self.proxy and url.scheme == "http":  # there is no tunnel: the proxy passes it on
            target, headers = f"http://{url.authority}{target}", proxy_headers(self.proxy) | headers
        return head(method, target, headers)


async def _ask(connection: Connection, request: tuple[bytes, bytes], *, was_kept: bool) -> Response:
    start = trio.current_time()
    try:
        return await connection.ask(*request)
    except Broken as error:
        if was_kept and not connection.response.size and trio.current_time() - start < _AT_ONCE:
            message = "closed a kept-alive connection without answering"
            raise ModelError(Fault.RETRYABLE, message, retry_after=0, usage=Usage()) from None
        raise ModelError(Fault.RETRYABLE, f"gave no answer: {error}") from None


async def _pass_on(connection: Connection, receive: Receiver, deadline: Deadline) -> None:
    response = connection.response
    if complaint := unasked_encoding(response.headers):
        raise ModelError(Fault.FATAL, f"sent {complaint}")
    try:
        while data := await connection.read():
            if response.size > MAX_RESPONSE_BYTES:
                raise ModelError(Fault.FATAL, f"sent more than {MAX_RESPONSE_BYTES:,} bytes")
            if deadline.is_met:
                continue
            if receive(data):
                if response.is_whole:
                    return
                deadline.meet()
            else:
                deadline.extend()
    except Broken as error:
        if not deadline.is_met:
            raise ModelError(Fault.RETRYABLE, f"broke off its reply: {error}") from None


async def _refusal(connection: Connection, timeout: float) -> ModelError:
    """The head is enough to go on, so a body that stalls or breaks changes nothing."""
    body = bytearray()
    with trio.move_on_after(timeout), suppress(Broken):
        while len(body) <= MAX_ERROR_BYTES and (data := await connection.read()):
            body += data
    return http_failure(connection.response.status, connection.response.headers, bytes(body))
