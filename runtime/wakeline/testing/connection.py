"""Carries one HTTP/1.1 connection to a strict provider, and acts out the script's failures."""

import contextlib
import math
from collections.abc import Iterable
from typing import assert_never

import h11
import trio

from wakeline.testing.script import Failure, Reply
from wakeline.testing.strict.errors import Refusal, scripted_error
from wakeline.testing.strict.provider import Exchange, StrictProvider
from wakeline.testing.strict.wire import encode
from wakeline.testing.strict.wires import WIRES
from wakeline_journal.records import Json

_DIALECTS = {wire.path: wire.name for wire in WIRES}
_READ_BYTES = 1 << 17


async def serve_connection(provider: StrictProvider, stream: trio.SocketStream) -> None:
    client = _ClientStream(stream)
    with contextlib.suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
        while received := await client.receive(provider.rules.max_bytes):
            await _route(provider, client, *received)
            if not client.start_next():
                return


async def _route(
    provider: StrictProvider, client: "_ClientStream", request: h11.Request, body: bytes
) -> None:
    method, path = request.method.decode(), request.target.decode().partition("?")[0]
    headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
    dialect = _DIALECTS.get(path, "anthropic" if "anthropic-version" in headers else "chat")
    try:
        if method == "POST" and path in _DIALECTS:
            await _complete(provider, client, provider.admit(dialect, body, headers))
        elif (method, path) == ("GET", "/v1/models"):
            provider.check_headers(dialect, headers)
            await client.send_json(200, _models(provider))
        else:
            unknown = Refusal(f"Invalid URL ({method} {path})", status=404)
            raise provider.refuse(provider.note(path, body, headers), unknown)
    except Refusal as refusal:
        await client.send_json(refusal.status, refusal.body(dialect))


async def _complete(provider: StrictProvider, client: "_ClientStream", exchange: Exchange) -> None:
    line = await provider.choose(exchange.received)
    if line.delay:
        await trio.sleep(line.delay)
    if isinstance(line, Reply):
        await client.stream(exchange.wire.events(provider.answer(exchange, line)), line.pace)
    else:
        await _fail(provider, client, exchange, line)


async def _fail(
    provider: StrictProvider, client: "_ClientStream", exchange: Exchange, failure: Failure
) -> None:
    """Act out a scripted failure. A response that is left unfinished closes the connection."""
    wire = exchange.wire
    error = scripted_error(failure, wire.name)
    match failure.how:
        case int():
            headers = _retry_headers(failure.retry_after)
            await client.send_json(error.status, error.body(wire.name), headers)
        case "close":
            pass
        case "stall":
            await client.hung_up()
        case "cut" | "stall_midway":
            await client.stream(wire.events(provider.answer(exchange, failure)), finish=False)
            if failure.how == "stall_midway":
                await client.hung_up()
        case "stream_error":
            answer = provider.answer(exchange, failure)
            await client.stream([*wire.events(answer), *wire.error_events(answer, error)])
        case _:
            assert_never(failure.how)


def _retry_headers(seconds: float | None) -> list[tuple[str, str]]:
    """`Retry-After` holds whole seconds; the vendors' SDKs prefer the finer header."""
    if seconds is None:
        return []
    return [("retry-after", str(math.ceil(seconds))), ("retry-after-ms", f"{seconds * 1000:.0f}")]


def _models(provider: StrictProvider) -> Json:
    model: Json = {"id": "scripted", "object": "model", "created": 0, "owned_by": "wakeline"}
    if provider.rules.tell_window:
        model |= {"owned_by": "llamacpp", "meta": {"n_ctx": provider.rules.window}}
    return {"object": "list", "data": [model]}


class _ClientStream:
    """The server's side of one HTTP/1.1 connection, spoken through h11."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream
        self._http = h11.Connection(h11.SERVER)

    async def receive(self, max_bytes: int) -> tuple[h11.Request, bytes] | None:
        """The next request. Of a body over `max_bytes`, only enough is kept to show that."""
        request = await self._next_event()
        if not isinstance(request, h11.Request):
            return None
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        chunks, size = [], 0
        while isinstance(event := await self._next_event(), h11.Data):
            if size <= max_bytes:
                chunks.append(event.data)
                size += len(event.data)
        return request, b"".join(chunks)

    async def send_json(
        self, status: int, value: Json, headers: Iterable[tuple[str, str]] = ()
    ) -> None:
        body = encode(value)
        headers = [*headers, ("content-type", "application/json")]
        headers.append(("content-length", str(len(body))))
        response = h11.Response(status_code=status, headers=headers)
        await self._send(response, h11.Data(body), h11.EndOfMessage())

    async def stream(self, events: Iterable[bytes], pace: float = 0, finish: bool = True) -> None:
        headers = [("content-type", "text/event-stream; charset=utf-8")]
        due: list[h11.Event] = [h11.Response(status_code=200, headers=headers)]
        for event in events:
            due.append(h11.Data(event))
            if pace:
                await self._send(*due)
                due.clear()
                await trio.sleep(pace)
        if finish:
            due.append(h11.EndOfMessage())
        await self._send(*due)

    async def hung_up(self) -> None:
        async for _ in self._stream:
            pass

    def start_next(self) -> bool:
        """Whether the connection can carry another request."""
        if reusable := self._http.our_state is h11.DONE:
            self._http.start_next_cycle()
        return reusable

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._stream.receive_some(_READ_BYTES))
        return event

    async def _send(self, *events: h11.Event) -> None:
        await self._stream.send_all(b"".join([self._http.send(event) or b"" for event in events]))
