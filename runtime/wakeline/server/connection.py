"""One client's connection: how long it may stall, and when its descriptor is given back.

Hypercorn speaks the protocol. Left to itself, it keeps a connection that the client has closed
until its idle timer ends, and waits for ever to write to a client that does not read.
"""

import contextlib
import logging
import math
import os
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState

from wakeline.server.app import App

log = logging.getLogger("wakeline")

IDLE_SECONDS = 75
"""Longer than clients and proxies keep a connection, so that we never close one as they send."""
WRITE_SECONDS = 75
"""How long a client may take nothing of a response that is ready for it."""


class ClientConnection:
    """One client's connection, with its idle and write timeouts.

    It stands between Hypercorn and both the socket and the app, and so sees when each of them ends.

    A request that has begun is never cancelled. It is told that its client has left, and the
    connection ends when it returns.
    """

    def __init__(self, stream: trio.SocketStream, app: App) -> None:
        self.socket = stream.socket
        self._stream = stream
        self._app = app
        self._requests = 0
        self._has_ended = False
        self._idle_since = trio.current_time()
        self._scope = trio.CancelScope(deadline=self._idle_since + IDLE_SECONDS)

    async def serve(self, config: Config, context: WorkerContext) -> None:
        app, state = ASGIWrapper(cast(Any, self._handle)), ConnectionState({})
        try:
            with self._scope:
                await TCPServer(app, config, context, state, cast(Any, self))
        except Exception:
            log.debug("a connection failed", exc_info=True)
        finally:
            self.socket.close()

    def close_if_idle_for(self, seconds: float) -> None:
        is_idle = not self._requests and trio.current_time() - self._idle_since >= seconds
        if is_idle and not self._has_ended and not self.socket.is_readable():
            self._end()

    async def _handle(self, scope: Any, receive: Any, send: Any) -> None:
        self._requests += 1
        self._set_deadline()
        try:
            await self._app(scope, receive, send)
        finally:
            self._requests -= 1
            self._idle_since = trio.current_time()
            self._set_deadline()

    def _end(self) -> None:
        self._has_ended = True
        self._set_deadline()

    def _set_deadline(self) -> None:
        if self._requests:
            self._scope.deadline = math.inf
        elif self._has_ended:
            self._scope.cancel()
        else:
            self._scope.deadline = self._idle_since + IDLE_SECONDS

    # The stream, as Hypercorn uses it

    async def receive_some(self, max_bytes: int) -> bytes:
        try:
            data = await self._stream.receive_some(max_bytes)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            self._end()
            raise
        if not data:
            self._end()
        return data

    async def send_all(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            with contextlib.suppress(BlockingIOError):  # most writes fit, and need no deadline
                rest = rest[os.write(self.socket.fileno(), rest) :]
            while rest:
                with trio.fail_after(WRITE_SECONDS):
                    rest = rest[await self.socket.send(rest) :]
        except (OSError, trio.TooSlowError) as error:
            self.socket.close()
            self._end()
            raise trio.BrokenResourceError("the client takes no more") from error

    async def send_eof(self) -> None:
        await self._stream.send_eof()

    async def aclose(self) -> None:
        self._end()
        await self._stream.aclose()
