"""What can go wrong between us and an MCP server, by what it says about a call's effect."""


class Unreachable(Exception):
    """The server could not be started or reached, or did not finish its handshake."""


class NotSent(Exception):
    """The call did not reach a tool, so it may be sent again."""


class Refused(Exception):
    """The server answered that it would not take the call."""


class OutcomeUnknown(Exception):
    """The call was sent, and no result came."""
