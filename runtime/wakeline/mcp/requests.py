"""A call on its way to an MCP server, and the ways in which it can fail."""

from collections.abc import Callable

import attrs

from wakeline_journal.records import Json


@attrs.frozen
class ToolRequest:
    """A call in the server's own terms."""

    tool: str
    arguments: dict[str, Json]
    idempotency_key: str
    progress: Callable[[str], None]
    timeout: float


class Unreachable(Exception):
    """The server could not be started or reached, or did not finish its handshake."""


class NotSent(Exception):
    """The call did not reach a tool, so it may be sent again."""


class Refused(Exception):
    """The server answered that it would not take the call."""


class OutcomeUnknown(Exception):
    """The call was sent, and no result came."""
