"""Wraps the SDK's two transports, to learn what it does not report: exits, logs and statuses."""

import contextlib
import contextvars
import logging
import os
import re
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TextIO, TypeAlias

import anyio
import httpx2
import trio
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from wakeline.mcp.address import HttpAddress, StdioAddress
from wakeline_actors.sanitize import Secrets

log = logging.getLogger("wakeline.mcp")

Streams: TypeAlias = tuple[Any, Any]

MAX_EVENT_BYTES = 256_000_000
"""The SDK's own limit, 1 MB, is less than one screenshot."""
_SDK_LOGGER = re.compile(r"(mcp|client|httpx2|httpcore2)(\.|$)")
_QUOTED_VALUE = re.compile(r"input_value=.*, (?=input_type=)")
_LINE_CHARS = 65_536
_LAST_LINE_CHARS = 500
_NEVER_PROXIED = dict.fromkeys(["all://localhost", "all://127.0.0.1", "all://[::1]"])
_statuses = contextvars.ContextVar[list[int]]("statuses")


class ServerLog:
    """Sends a child's standard error to our log, masked, and keeps its last line."""

    def __init__(self, name: str, secrets: Secrets) -> None:
        self._name = name
        self._secrets = secrets
        self._last = ""
        self._reader: threading.Thread | None = None

    def open(self) -> TextIO:
        reading, writing = os.pipe()
        # A daemon, because the child's own children may hold the pipe open for ever.
        self._reader = threading.Thread(target=self._read, args=[reading], daemon=True)
        self._reader.start()
        return os.fdopen(writing, "w")

    async def last_line_note(self) -> str:
        if self._reader:
            await trio.to_thread.run_sync(self._reader.join, 1)
        return self._last and f"; its log ends with {self._last[:_LAST_LINE_CHARS]!r}"

    def _read(self, descriptor: int) -> None:
        with os.fdopen(descriptor, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(_LINE_CHARS):
                if line := self._secrets.clean(line).strip():
                    self._last = line
                    log.info("MCP server %r logs %r", self._name, line)


@contextlib.asynccontextmanager
async def open_stdio(
    command: StdioAddress, server_log: ServerLog, on_exit: Callable[[], None]
) -> AsyncIterator[Streams]:
    parameters = StdioServerParameters(
        command=command.program, args=list(command.args), env=dict(command.env), cwd=command.cwd
    )
    relayed, receiver = trio.open_memory_channel[object](0)

    async def relay() -> None:
        with relayed, contextlib.suppress(trio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in read:
                await relayed.send(message)
        on_exit()

    with server_log.open() as errors:
        async with stdio_client(parameters, errors) as (read, write), trio.open_nursery() as tasks:
            tasks.start_soon(relay)
            yield receiver, write
            tasks.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def open_http(endpoint: HttpAddress, connect_timeout: float) -> AsyncIterator[Streams]:
    async with (
        httpx2.AsyncClient(
            headers=endpoint.headers,
            timeout=httpx2.Timeout(None, connect=connect_timeout),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            mounts=_NEVER_PROXIED,
            event_hooks={"response": [_note_status]},
        ) as client,
        streamable_http_client(
            endpoint.url,
            http_client=client,
            max_sse_event_size=MAX_EVENT_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


def masked(text: str, secrets: Secrets) -> str:
    """Mask the secrets in an error's text, and remove any value that Pydantic quotes in it.

    Pydantic quotes only the two ends of a value, and no mask matches a secret that is cut like
    that.
    """
    return secrets.clean(_QUOTED_VALUE.sub("", text))


@contextlib.contextmanager
def masking_logs(secrets: Secrets) -> Iterator[None]:
    """Mask secrets in the logs of the SDK and its HTTP client.

    The SDK logs what a server sent if it cannot parse it, and its HTTP client logs URLs.
    """

    def mask(record: logging.LogRecord) -> bool:
        trace = logging.Formatter().formatException(record.exc_info) if record.exc_info else ""
        text = f"{record.getMessage()}\n{trace}"
        if (safe := masked(text, secrets)) != text:
            record.msg, record.args = safe.rstrip(), ()
            record.exc_info = record.exc_text = None
        return True

    names = [name for name in list(logging.root.manager.loggerDict) if _SDK_LOGGER.match(name)]
    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, names):
            logger.addFilter(mask)
            stack.callback(logger.removeFilter, mask)
        yield


@contextlib.contextmanager
def noting_statuses() -> Iterator[list[int]]:
    """Collect the HTTP statuses of the block's own requests.

    This works because the SDK sends each request in the context of the task that made it.
    """
    statuses: list[int] = []
    token = _statuses.set(statuses)
    try:
        yield statuses
    finally:
        _statuses.reset(token)


async def _note_status(response: httpx2.Response) -> None:
    if response.request.method == "POST" and not response.is_redirect:
        _statuses.get([]).append(response.status_code)
