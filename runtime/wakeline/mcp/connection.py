"""One connection to an MCP server, from its handshake to its end."""

import contextlib
import functools
import logging
import math
from collections.abc import AsyncIterator, Callable
from importlib.metadata import version
from typing import cast

import httpx2
import mcp
import trio
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from wakeline.mcp.address import Address, StdioAddress
from wakeline.mcp.requests import NotSent, OutcomeUnknown, Refused, ToolRequest, Unreachable
from wakeline.mcp.transports import (
    ServerLog,
    masked,
    masking_logs,
    noting_statuses,
    open_http,
    open_stdio,
)
from wakeline_actors.sanitize import Secrets

log = logging.getLogger("wakeline.mcp")

MAX_PAGES = 1000
_CLIENT = types.Implementation(name="wakeline", version=version("wakeline"))
_REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
_CAUSE_CHARS = 2000


class MCPConnection:
    """One live connection to an MCP server. `run` keeps it open, and `call` uses it."""

    tools: list[types.Tool]
    _client: mcp.Client

    def __init__(self, name: str, address: Address, secrets: Secrets, timeout: float) -> None:
        self.usable = False
        self._name = name
        self._address = address
        self._secrets = secrets
        self._timeout = timeout
        self._log = ServerLog(name, secrets)
        self._calls = 0
        self._needs_probe = False
        self._changed = trio.lowlevel.ParkingLot()

    async def run(self, task_status: "trio.TaskStatus[MCPConnection]") -> None:
        """Connect, list the tools, and stay open.

        Raises Unreachable before it has started, and nothing after.
        """
        started, cause = False, f"it did not answer within {self._timeout:g} seconds"
        with (
            masking_logs(self._secrets),
            noting_statuses() as statuses,
            trio.move_on_after(self._timeout) as scope,
        ):
            try:
                async with self._open() as self._client:
                    self.tools = await self._list()
                    scope.deadline, self.usable, started = math.inf, True, True
                    task_status.started(self)
                    await self._stay_open()
                    scope.cancel()  # the SDK's shutdown has a time limit only if it is cancelled
            except* Exception as errors:
                cause = self._describe(errors, statuses)
            finally:
                self.usable = False
        if not started:
            raise Unreachable(cause + await self._log.last_line_note())
        log.info("the connection to MCP server %r has ended", self._name)

    async def call(self, request: ToolRequest) -> types.CallToolResult:
        self._calls += 1
        try:
            with noting_statuses() as statuses, trio.move_on_after(request.timeout):
                return await self._client.call_tool(
                    request.tool,
                    request.arguments,
                    progress_callback=functools.partial(_report, request.progress),
                    meta=cast(
                        types.RequestParamsMeta,
                        {"wakeline/idempotencyKey": request.idempotency_key},
                    ),
                )
            self._needs_probe = True
        except Exception as error:
            raise self._judge(error, statuses) from None
        finally:
            self._calls -= 1
            self._changed.unpark_all()
        raise OutcomeUnknown(f"it timed out after {request.timeout:g} seconds")

    @contextlib.asynccontextmanager
    async def _open(self) -> AsyncIterator[mcp.Client]:
        if isinstance(self._address, StdioAddress):
            transport = open_stdio(self._address, self._log, self._retire)
        else:
            transport = open_http(self._address, self._timeout)
        # A result that misses its own schema is still the result of a call that ran.
        async with mcp.Client(
            transport, client_info=_CLIENT, cache=None, validate_tool_results=False
        ) as client:
            yield client

    async def _list(self) -> list[types.Tool]:
        tools, cursor = [], None
        for _ in range(MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools
        raise Unreachable(f"its list of tools goes on past the limit of {MAX_PAGES:,} pages")

    async def _stay_open(self) -> None:
        """Wait until the connection is retired, and its calls in flight have ended."""
        while self.usable or self._calls:
            if self._needs_probe and self.usable:
                await self._probe()
            else:
                await self._changed.park()

    async def _probe(self) -> None:
        """After a call has timed out, retire the connection if the server does not answer at all.

        A slow tool is no reason to lose a server's state, but a server that hangs is.
        """
        self._needs_probe = False
        with trio.move_on_after(self._timeout), contextlib.suppress(mcp.MCPError):
            await self._client.list_tools()
            return
        self._retire()

    def _retire(self) -> None:
        self.usable = False
        self._changed.unpark_all()

    def _judge(self, error: Exception, statuses: list[int]) -> Exception:
        cause = self._describe(error, statuses)
        # With a response behind it, a failure to connect is a failure to resume that response.
        unreached = not statuses and isinstance(
            error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout
        )
        if unreached or (isinstance(error, SessionNotFoundError) and 200 not in statuses):
            self._retire()
            return NotSent(cause)
        status = statuses[0] if statuses else 200
        if status in (400, 404):  # how many servers say that they have lost the session
            self._retire()
        if 400 <= status < 500 or (isinstance(error, mcp.MCPError) and error.code in _REFUSALS):
            return Refused(cause)
        return OutcomeUnknown(cause)

    def _describe(self, error: BaseException, statuses: list[int]) -> str:
        match error:
            case BaseExceptionGroup():
                return self._describe(error.exceptions[0], statuses)
            case ConnectionClosedError(__cause__=httpx2.ConnectError() | httpx2.ConnectTimeout()):
                text = f"{self._address} cannot be reached ({error.__cause__!r})"
            case ConnectionClosedError():
                text = "the connection broke"
            case mcp.MCPError() if statuses and statuses[-1] >= 400:
                text = f"HTTP {statuses[-1]}: {error}"
            case mcp.MCPError() | Unreachable():
                text = str(error)
            case _:
                text = f"{type(error).__name__}: {error}"
        return masked(text, self._secrets)[:_CAUSE_CHARS].rstrip(".")


async def _report(
    report: Callable[[str], None], progress: float, total: float | None, message: str | None
) -> None:
    count = f"{progress:.15g}/{total:.15g}" if total else f"{progress:.15g}"
    report(f"{message} ({count})" if message and total else message or count)
