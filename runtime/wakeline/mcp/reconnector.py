"""Keeps one runtime connected to one MCP server: on demand, and with back-off after a failure."""

import importlib
import logging
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import trio

from wakeline.mcp.address import Address
from wakeline.mcp.requests import NotSent, ToolRequest, Unreachable
from wakeline_actors.sanitize import Secrets
from wakeline_actors.tools.protocol import ToolError

if TYPE_CHECKING:
    from mcp import types

    from wakeline.mcp.connection import MCPConnection

log = logging.getLogger("wakeline.mcp")

_FIRST_PAUSE = 1.0
_MAX_PAUSE = 30.0


@attrs.define
class Reconnector:
    """Sends calls to one MCP server, and connects again whenever its connection is unusable."""

    name: str
    address: Address
    secrets: Secrets
    connect_timeout: float
    _nursery: trio.Nursery
    _connection: "MCPConnection | None" = None
    _connecting: trio.Event | None = None
    _failure: str = "it closed the connection"
    _pause: float = 0.0
    _not_before: float = -math.inf

    async def listing(self) -> Sequence["types.Tool"]:
        try:
            return (await self._connected()).tools
        except NotSent as cause:
            raise ToolError(f"The MCP server {self.name!r} is unavailable: {cause}.") from None

    async def call(self, request: ToolRequest) -> "types.CallToolResult":
        """Raises NotSent, Refused or OutcomeUnknown."""
        connection = await self._connected()
        try:
            return await connection.call(request)
        except NotSent:  # the server has gone or restarted since the last call
            return await (await self._connected()).call(request)

    async def _connected(self) -> "MCPConnection":
        if not (self._connection and self._connection.usable):
            if self._connecting is None and trio.current_time() >= self._not_before:
                # In a task of its own, since it outlives this caller and serves others too.
                self._connecting = trio.Event()
                self._nursery.start_soon(self._connect, self._connecting, name=self.name)
            if self._connecting is not None:
                await self._connecting.wait()
        if not (self._connection and self._connection.usable):
            raise NotSent(self._failure)
        return self._connection

    async def _connect(self, settled: trio.Event) -> None:
        try:
            self._connection = await self._nursery.start((await self._new_connection()).run)
        except Unreachable as cause:
            self._failure = self.secrets.clean(str(cause))
            self._pause = min(self._pause * 2, _MAX_PAUSE) or _FIRST_PAUSE
            self._not_before = trio.current_time() + self._pause
            log.warning("MCP server %r is unavailable: %s", self.name, self._failure)
        else:
            self._failure, self._pause = "it closed the connection", 0.0
        finally:
            self._connecting = None
            settled.set()

    async def _new_connection(self) -> "MCPConnection":
        try:  # in a thread, as the SDK takes most of a second to import
            await trio.to_thread.run_sync(importlib.import_module, "wakeline.mcp.connection")
        except ImportError as error:
            raise Unreachable(f"{error}; pip install --upgrade 'wakeline[mcp]'") from None
        from wakeline.mcp.connection import MCPConnection

        return MCPConnection(
            name=self.name, address=self.address, secrets=self.secrets, timeout=self.connect_timeout
        )
