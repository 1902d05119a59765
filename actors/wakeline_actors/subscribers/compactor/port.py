"""All that the compactor needs from a session. A live session and an estimate both supply it."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Protocol, TypeAlias

from wakeline_actors.model.requests import Ask
from wakeline_actors.subscribers.compactor.strategies import Span
from wakeline_actors.subscribers.protocol import StateView
from wakeline_journal.records import AttemptEnded, Record

NextAttempt: TypeAlias = Callable[[], Awaitable[tuple[AttemptEnded, str]]]
"""Makes one attempt, and gives its end and its model. Raises NoRoute when no model is left."""


class CompactorPort(StateView, Protocol):
    """The operations that the compactor may use on a session."""

    @property
    def id(self) -> str: ...

    def now(self) -> float: ...

    def append(self, record: Record) -> None:
        """Journal a record beside the one that the compactor returns."""

    def mask(self, text: str) -> str:
        """Take the runtime's secrets out of a text."""

    async def follow_models(self) -> None:
        """Bring the definition's models and policy up to date with today's agent."""

    async def back_off(self, failures: int) -> None:
        """Wait before another try at a summary."""

    def ask_models(self, targets: Iterable[int], ask: Ask) -> NextAttempt: ...

    async def ask_strategy(self, span: Span) -> object:
        """What the user's own strategy makes of a span."""
