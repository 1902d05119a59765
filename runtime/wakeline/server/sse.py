"""Server-sent events. Nothing is queued: a stream reads on only once its last write is taken."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any

import anyio
import msgspec
from litestar import Response
from litestar.types import Receive, Scope, Send

import wakeline
from wakeline.keeping.lines import json_line
from wakeline.server.problems import ErrorResponse, Unavailable, refusal
from wakeline.server.waits import WaitingRequests

KEEP_ALIVE = b": keep-alive\n\n"
MEDIA_TYPE = "text/event-stream"
_HEADERS = {
    "content-type": f"{MEDIA_TYPE}; charset=utf-8",
    "cache-control": "no-store",
    "x-accel-buffering": "no",
}
_encode = msgspec.json.Encoder().encode


def data(value: object) -> bytes:
    return b"data: %b\n" % json_line(_encode(value))


def named(name: str, value: object) -> bytes:
    return b"event: %b\n%b" % (name.encode(), data(value))


def frames(events: Iterable[wakeline.Event]) -> bytes:
    """Only a record has an id, so a client's `Last-Event-ID` is always a place in the journal."""
    return b"".join(
        [
            b"id: %d\n%b" % (event.seq, named(event.kind, event))
            if isinstance(event, wakeline.Record)
            else named(event.kind, event)
            for event in events
        ]
    )


class EventWriter:
    """Writes a streamed response, which begins with the first write.

    Until then, an error can still be sent with its own status.
    """

    def __init__(self, send: Send, headers: Mapping[str, str]) -> None:
        self.begun = False
        self._send = send
        self._headers = headers
        self._turn = anyio.Lock(fast_acquire=True)

    async def write(self, body: bytes, *, last: bool = False) -> None:
        async with self._turn:
            if not self.begun:
                await self._begin(200, _HEADERS)
            await self._send({"type": "http.response.body", "body": body, "more_body": not last})

    async def refuse(self, refused: ErrorResponse) -> None:
        if self.begun:
            return await self.write(named("error", msgspec.Raw(refused.body)), last=True)
        await self._begin(refused.status, refused.headers)
        await self.write(refused.body, last=True)

    async def _begin(self, status: int, own: Mapping[str, str]) -> None:
        self.begun = True
        headers = [(k.encode(), v.encode()) for k, v in {**own, **self._headers}.items()]
        with anyio.CancelScope(shield=True):
            await self._send({"type": "http.response.start", "status": status, "headers": headers})


class EventStream(Response[Any]):
    """A response of server-sent events. `produce` writes the events, and returns the last."""

    def __init__(
        self,
        waits: WaitingRequests,
        produce: Callable[[EventWriter], Awaitable[bytes]],
        *,
        headers: dict[str, str] | None = None,
        endless: bool = False,
    ) -> None:
        super().__init__(None, headers=headers)
        self._waits = waits
        self._produce = produce
        self._endless = endless

    def to_asgi_response(self, *_: object, **__: object) -> Any:
        return self._respond

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        writer = EventWriter(send, self.headers)
        work, beat = partial(self._produce, writer), partial(writer.write, KEEP_ALIVE)
        try:
            last = await self._waits.attend(receive, work, beat=beat, endless=self._endless)
        except Exception as error:
            # A client of an endless stream reconnects by itself. Any other client would take a
            # stream that ends with no error for a complete answer.
            if not (self._endless and writer.begun and isinstance(error, Unavailable)):
                return await writer.refuse(refusal(error))
            last = b""
        await writer.write(last, last=True)
