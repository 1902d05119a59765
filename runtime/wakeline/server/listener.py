"""Serves the app on sockets, through Hypercorn's Trio worker.

Hypercorn's own loop of accepts is not used. There, one connection's exception ends the server, and
a client that has stopped reading holds up a shutdown for ever, since writes cannot be cancelled.
"""

import contextlib
import errno
import logging
import socket
from collections.abc import AsyncIterator

import trio
from hypercorn.config import Config
from hypercorn.trio.worker_context import WorkerContext

from wakeline import InvalidInput
from wakeline.providers.http import descriptors
from wakeline.providers.http.limiter import LIMITER
from wakeline.server.app import App
from wakeline.server.connection import IDLE_SECONDS, ClientConnection
from wakeline_journal.scopes import open_service_nursery

log = logging.getLogger("wakeline")

_CLIENTS_SHARE = 1 / 2
"""The share of the descriptor limit that clients may take.

More would leave too few for the model calls that they wait for.
"""
_PROCESS_SHARE = 7 / 8
"""No client is accepted once this much is open. The rest is for the journal and for tools."""
_CROWDED_IDLE_SECONDS = 2.0
"""How long a connection may be idle while other clients wait for its place."""
_RECHECK_SECONDS = 0.1
_WARN_EVERY_SECONDS = 60.0
_CLOSE_SECONDS = 1.0
_SHORTAGES = errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS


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
    connections = _ConnectionAcceptor(app)
    async with open_service_nursery() as handlers:
        try:
            async with open_service_nursery() as accepting:
                for listener in listeners:
                    _probe_silent_peers(listener)
                    accepting.start_soon(connections.accept, listener, handlers)
                yield
            await connections.wind_down()
            await app.drain(grace)
            with trio.move_on_after(_CLOSE_SECONDS):
                await connections.all_closed.wait()
        finally:
            connections.cut()


class _ConnectionAcceptor:
    """Accepts clients while there are descriptors to spare. The others wait in the backlog."""

    def __init__(self, app: App) -> None:
        self.all_closed = trio.Event()
        self._app = app
        self._config = _config()
        self._context = WorkerContext(None)
        self._open: set[ClientConnection] = set()
        self._waiting_for_room = trio.lowlevel.ParkingLot()
        self._next_warning = trio.current_time()

    async def accept(self, listener: trio.SocketListener, handlers: trio.Nursery) -> None:
        async with listener:
            while True:
                await trio.lowlevel.wait_readable(listener.socket)
                await self._wait_for_room()
                try:
                    connection = ClientConnection(await listener.accept(), self._app)
                except OSError as error:
                    if error.errno not in _SHORTAGES:
                        raise
                    await self._make_room()
                else:
                    self._open.add(connection)
                    handlers.start_soon(self._serve, connection)

    def _has_room(self) -> bool:
        limit = descriptors.limit()
        if len(self._open) >= limit * _CLIENTS_SHARE:
            return False
        if descriptors.lowest_free() >= limit * _PROCESS_SHARE:
            LIMITER.close_idle()
            return not self._open
        return True

    async def _wait_for_room(self) -> None:
        while not self._has_room():
            await self._make_room()

    async def _make_room(self) -> None:
        """Wait a while for a connection to close. Meanwhile, none is kept alive for long."""
        if (now := trio.current_time()) >= self._next_warning:
            self._next_warning = now + _WARN_EVERY_SECONDS
            log.warning("clients are waiting for a free file descriptor; raise `ulimit -n`")
        self._config.keep_alive_max_requests = 0  # each response says `Connection: close`
        try:
            with trio.move_on_after(_RECHECK_SECONDS):
                return await self._waiting_for_room.park()
            for connection in self._open:
                connection.close_if_idle_for(_CROWDED_IDLE_SECONDS)
        finally:
            self._config.keep_alive_max_requests = Config.keep_alive_max_requests

    async def _serve(self, connection: ClientConnection) -> None:
        try:
            await connection.serve(self._config, self._context)
        finally:
            self._open.remove(connection)
            self._waiting_for_room.unpark()
            self._notice_the_last()

    async def wind_down(self) -> None:
        """Close each connection as soon as it has no request."""
        await self._context.terminated.set()
        self._notice_the_last()

    def cut(self) -> None:
        for connection in self._open:
            connection.socket.close()

    def _notice_the_last(self) -> None:
        if self._context.terminated.is_set() and not self._open:
            self.all_closed.set()


def _probe_silent_peers(listener: trio.SocketListener) -> None:
    """Turn on TCP keep-alive, since a host that loses power or its network sends no close.

    Accepted connections inherit these options from the listener.
    """
    listener.socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in ("TCP_KEEPIDLE", IDLE_SECONDS), ("TCP_KEEPINTVL", 15), ("TCP_KEEPCNT", 4):
        if hasattr(socket, name):
            listener.socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _config() -> Config:
    config = Config()
    config.errorlog = log
    config.include_server_header = False
    config.keep_alive_timeout = IDLE_SECONDS
    config.h11_max_incomplete_size = 64 * 1024
    return config
