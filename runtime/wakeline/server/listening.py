"""Serves the app on sockets, through Hypercorn's Trio worker.

Hypercorn's own loop of accepts is not used. There, one connection's exception ends the server, and
a client that has stopped reading holds up a shutdown for ever, since writes cannot be cancelled.
"""

import contextlib
import functools
import logging
from collections.abc import AsyncIterator
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState

from wakeline import InvalidInput
from wakeline.server.app import App
from wakeline_journal.scopes import open_service_nursery

log = logging.getLogger("wakeline")

_IDLE_SECONDS = 75
"""Longer than clients and proxies keep a connection, so that we never close one as they send."""
_LAST_WORDS_SECONDS = 1.0


async def listen(host: str, port: int) -> list[trio.SocketListener]:
    try:
        return await trio.open_tcp_listeners(port, host=host)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidInput(f"cannot listen on {host!r}, port {port}: {cause}") from None


@contextlib.asynccontextmanager
async def open_server(
    app: App, listeners: list[trio.SocketListener], grace: float
) -> AsyncIterator[None]:
    """Serve until the block ends. Requests that wait for a run then get `grace` seconds more."""
    connections = _Connections(app)
    async with open_service_nursery() as handlers:
        try:
            async with open_service_nursery() as accepting:
                serve = functools.partial(trio.serve_listeners, handler_nursery=handlers)
                await accepting.start(serve, connections.converse, listeners)
                yield
            await connections.wind_down()
            await app.drain(grace)
            with trio.move_on_after(_LAST_WORDS_SECONDS):
                await connections.all_closed.wait()
        finally:
            connections.cut()


class _Connections:
    def __init__(self, app: App) -> None:
        self.all_closed = trio.Event()
        self._app = ASGIWrapper(cast(Any, app))
        self._config = _config()
        self._context = WorkerContext(None)
        self._streams: set[trio.SocketStream] = set()

    async def converse(self, stream: trio.SocketStream) -> None:
        self._streams.add(stream)
        state = ConnectionState({})
        try:
            await TCPServer(self._app, self._config, self._context, state, cast(Any, stream))
        except Exception:
            log.debug("a connection failed", exc_info=True)
        finally:
            self._streams.remove(stream)
            self._notice_the_last()

    async def wind_down(self) -> None:
        """Close each connection as soon as it has no request."""
        await self._context.terminated.set()
        self._notice_the_last()

    def cut(self) -> None:
        for stream in self._streams:
            stream.socket.close()

    def _notice_the_last(self) -> None:
        if self._context.terminated.is_set() and not self._streams:
            self.all_closed.set()


def _config() -> Config:
    config = Config()
    config.errorlog = log
    config.include_server_header = False
    config.keep_alive_timeout = _IDLE_SECONDS
    config.h11_max_incomplete_size = 64 * 1024
    return config
