"""An MCP server as an agent is given it: where it is, and which of its tools to offer."""

import contextlib
import importlib.util
import math
import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence

from wakeline.mcp.address import Address, HttpAddress, StdioAddress, command_line, secrets_in
from wakeline.mcp.reconnector import Reconnector
from wakeline.mcp.tools import ToolSelection, offer
from wakeline.tools.definition import checked_seconds
from wakeline_actors.sanitize import Secrets
from wakeline_actors.tools.protocol import Approval, Tool, ToolLister
from wakeline_journal.errors import InvalidInput
from wakeline_journal.scopes import open_service_nursery


class MCPServer:
    """The address and the options of an MCP server, to put in an agent's `tools`.

    It holds no connection: each runtime makes its own.

    Args:
        name: Stands for the server in errors and logs.
        command: A program to start, with `args`, `env` and `cwd`. No shell reads it.
        env: All that the program gets, beside a few variables such as `PATH` and `HOME`.
        url: A streamable HTTP endpoint, to which `headers` are sent.
        public: Names in `env` or `headers` whose values only look like secrets.
        prefix: Goes before each tool's name.
        include: Names or glob patterns of the tools to offer. None offers all.
        exclude: The same, for tools to leave out.
        approval: As for any tool; or the names or patterns of the tools that need it.
        trust_hints: Believe the server when it calls a tool read-only or idempotent.
        timeout: Seconds that a call may take. None lifts the limit.
        connect_timeout: Seconds to start the server, shake hands and read its list.
    """

    def __init__(
        self,
        name: str,
        *,
        command: str | os.PathLike[str] | None = None,
        args: Iterable[str | os.PathLike[str]] = (),
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        public: Iterable[str] = (),
        prefix: str = "",
        include: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        approval: Approval | Iterable[str] = False,
        trust_hints: bool = False,
        timeout: float | None = 120,
        connect_timeout: float = 30,
    ) -> None:
        if not (isinstance(name, str) and name):
            raise InvalidInput(f"an MCP server's name must be text that is not empty; got {name!r}")
        if importlib.util.find_spec("mcp") is None:
            raise InvalidInput(f"MCP server {name!r} needs an extra: pip install 'wakeline[mcp]'")
        self.name = name
        try:
            self._address = _address(command, args, env or {}, cwd, url, headers or {})
            self._selection = ToolSelection.of(prefix, include, exclude, approval, trust_hints)
            self.timeout = math.inf if timeout is None else checked_seconds("timeout", timeout)
            self.connect_timeout = checked_seconds("connect_timeout", connect_timeout)
        except InvalidInput as error:
            raise InvalidInput(f"MCP server {name!r}: {error}") from None
        self.secrets: Sequence[str] = secrets_in(self._address.values(), public)

    def __repr__(self) -> str:
        return f"<MCPServer {self.name!r} at {self._address}>"

    @contextlib.asynccontextmanager
    async def connect(self, secrets: Secrets) -> AsyncIterator[ToolLister]:
        """The server is reached when its tools are first listed, and let go with the block."""
        tools: Sequence[Tool] | None = None

        async def list_tools() -> Sequence[Tool]:
            nonlocal tools
            if tools is None:
                listed = await reconnector.listing()
                tools = tools or offer(listed, self._selection, reconnector, self.timeout)
            return tools

        async with open_service_nursery() as nursery:
            reconnector = Reconnector(
                name=self.name,
                address=self._address,
                secrets=secrets,
                connect_timeout=self.connect_timeout,
                nursery=nursery,
            )
            yield list_tools


def _address(
    command: str | os.PathLike[str] | None,
    args: Iterable[str | os.PathLike[str]],
    env: Mapping[str, str],
    cwd: str | os.PathLike[str] | None,
    url: str | None,
    headers: Mapping[str, str],
) -> Address:
    if not (isinstance(env, Mapping) and isinstance(headers, Mapping)):
        raise InvalidInput("env and headers must map names to values")
    if command is not None and url is None and not headers:
        program, *words = command_line(command, args)
        return StdioAddress(
            program=program,
            args=tuple(words),
            env=dict(env),
            cwd=None if cwd is None else os.fspath(cwd),
        )
    if url is not None and command is None and not (args or env or cwd):
        # A token that was read from a file ends in a newline.
        return HttpAddress(
            url, {k: v.strip() if isinstance(v, str) else v for k, v in headers.items()}
        )
    raise InvalidInput("give either command (with args, env and cwd) or url (with headers)")
