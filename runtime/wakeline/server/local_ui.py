"""The app of `wakeline ui`. It answers only its own page, and writes only for a button."""

import functools
import re
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

import trio

import wakeline
from wakeline.server.app import KEEP_ALIVE_SECONDS, MAX_BODY, App, create_app
from wakeline.server.gate import RequestGate, Upload
from wakeline.server.problems import Forbidden, refusal
from wakeline.server.request import Service
from wakeline.server.waits import WaitingRequests

_LOOPBACK = re.compile(rb"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
"""With any port, since a tunnel may have its own."""
_BUTTONS = re.compile(r"/v1/sessions/[^/]+/(fork|pending/[^/]+/(approve|deny|resolve|answer))")

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]


class LocalApp(App):
    """The ASGI app of `wakeline ui`.

    Its `runtime` is read-only, and the journal at `location` is opened for writing each time that a
    button is pressed.
    """

    def __init__(self, runtime: wakeline.Runtime, location: str, token: str) -> None:
        super().__init__(Service(runtime, WaitingRequests(KEEP_ALIVE_SECONDS)), token, MAX_BODY)
        self._location = location
        self._token = token
        self._write_gate: Callable[..., Awaitable[None]] = RequestGate(self._write, token, MAX_BODY)
        self._turn = trio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await super().__call__(scope, receive, send)
        elif error := _foreign(scope):
            await Upload(receive).refuse(refusal(error), send)
        elif scope["method"] == "GET":
            await super().__call__(scope, receive, send)
        else:
            await self._write_gate(scope, receive, send)

    @functools.cached_property
    def _writer(self) -> App:
        return create_app(token=self._token)

    async def _write(self, scope: Any, receive: Receive, send: Send) -> None:
        try:
            if not _BUTTONS.fullmatch(scope["path"]):
                raise Forbidden("the inspector only reads, decides and forks; see wakeline serve")
            opening = wakeline.open_runtime(journal=self._location, secrets=[self._token])
            async with self._turn, opening as self._writer.runtime:
                await self._writer(scope, receive, send)
        except wakeline.WakelineError as error:
            await _refuse(error, send)


def _foreign(scope: Scope) -> Forbidden | None:
    """The error for a request that is not from the inspector's own page, or else None.

    Another site can point a name of its own at 127.0.0.1, or have a browser send requests here.
    """
    headers = dict(scope["headers"])
    host = headers.get(b"host", b"")
    if not _LOOPBACK.fullmatch(host):
        return Forbidden("the inspector answers only at 127.0.0.1 or localhost")
    if headers.get(b"origin") not in (None, b"http://" + host):
        return Forbidden("the inspector answers only its own page")
    return None


async def _refuse(error: Exception, send: Send) -> None:
    status, headers, body = refusal(error)
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    await send({"type": "http.response.body", "body": body})
