"""The Subscriber protocol, which the built-in subscribers and users' own share."""

from collections.abc import Awaitable, Iterable, Mapping
from typing import Protocol, TypeAlias

from wakeline_actors.core.state import SessionState
from wakeline_journal.records import Json
from wakeline_journal.records import Record

Emitted: TypeAlias = Record | Iterable[Record] | None


class SessionView(Protocol):
    """What a subscriber may know of the session whose record it is given."""

    @property
    def id(self) -> str: ...

    @property
    def context(self) -> Mapping[str, Json]: ...

    @property
    def state(self) -> SessionState:
        """As it is now, which may be past the record at hand. It must not be changed."""


class Subscriber(Protocol):
    """Sees every record of every session, in order, and may write records back.

    What it returns is committed together with its cursor, so it is journalled exactly once,
    whatever crashes. Its effects on the world happen at least once.

    Two attributes are optional. `kinds` names the kinds of record that it wants; without it, it
    gets all but notes. `pure = True` promises that `react` is a plain function that is quick and
    has no effects. It then sees each record before that is durable, and shares its commit. If it
    has an `aclose` method, that is called when the runtime closes.
    """

    @property
    def name(self) -> str:
        """Its cursor is kept under this name."""

    def react(self, session: SessionView, record: Record) -> Emitted | Awaitable[Emitted]: ...
