"""News of a session, for listeners in other runtimes."""

from typing import Protocol, TypeAlias

from wakeline_journal.records import Value


class Advanced(Value, frozen=True, tag=True):
    """A session has new records, or has been deleted."""


class Piece(Value, frozen=True, tag=True):
    """Text of a reply that is still being written. An empty piece says how far it has got."""

    head: int
    """The session's last seq when this was sent."""
    attempt: int
    start: int
    """How many characters of the reply come before it."""
    text: str


class Report(Value, frozen=True, tag=True):
    """A running tool's report of its progress."""

    head: int
    call: int
    text: str


News: TypeAlias = Advanced | Piece | Report


class Relay(Protocol):
    """Carries news of a session to listeners in other runtimes. Any of it may be lost."""

    def follow(self, session: str, *, live: bool, afresh: bool = False) -> None:
        """Get Advanced for the next few seconds and, if `live`, the rest of its news.

        `afresh` asks for the present reply from its start.
        """

    async def receive(self) -> list[tuple[str, News]]:
        """News of the sessions that we follow, waiting for some."""

    async def until_followed(self) -> None:
        """Wait until another runtime follows any session live."""

    def audience(self, session: str) -> int:
        """0 if no other runtime follows it live. It changes whenever one asks afresh."""

    def send(self, session: str, news: Piece | Report) -> None: ...
