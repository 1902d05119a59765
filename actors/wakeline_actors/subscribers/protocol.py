"""The one protocol of subscribers, and the views of a session that they are given.

A user's subscriber gets a `SessionView`, which can change nothing. The meter and the tracer get a
`StateView`, and the compactor its own port.
"""

import copy
from collections.abc import Awaitable, Iterable, Mapping
from typing import Protocol, TypeAlias, TypeVar

from wakeline_actors.core.messages import AssistantMessage, Results, ToolMessage, UserMessage
from wakeline_actors.core.state import SessionState
from wakeline_journal.records import ChildStarted, Definition, Json, Record, Target, ToolCall

Emitted: TypeAlias = Record | Iterable[Record] | None
View = TypeVar("View", contravariant=True)


class StateView(Protocol):
    """What the meter and the tracer know of a session."""

    @property
    def state(self) -> SessionState:
        """As it is now, which may be past the record at hand."""


class SessionView:
    """A read-only view of a session as it is now, which may be past the record at hand."""

    __slots__ = "__weakref__", "_id", "_state"

    def __init__(self, id: str, state: SessionState) -> None:
        self._id = id
        self._state = state

    @property
    def id(self) -> str:
        return self._id

    @property
    def agent(self) -> str:
        return self._state.agent

    @property
    def nonce(self) -> str:
        """No other session has it, not even one that reuses this id."""
        return self._state.nonce

    @property
    def context(self) -> Mapping[str, Json]:
        return copy.deepcopy(self._state.context) if self._state.context else {}

    @property
    def run(self) -> int | None:
        """The seq of the `run_started` of the run that is open."""
        return self._state.run.seq if self._state.run else None

    @property
    def asked(self) -> int:
        """The seq of the last message that opened a run."""
        return self._state.asked

    @property
    def settled(self) -> int:
        """The seq of the last `run_ended` or `run_waiting`."""
        return self._state.settled

    @property
    def definition(self) -> Definition | None:
        """The agent's models, limits and surfaces, once it has been journalled."""
        return copy.deepcopy(self._state.definition)

    @property
    def target(self) -> Target | None:
        """The model that is in use."""
        definition = self._state.definition
        return copy.deepcopy(definition.targets[self._state.target]) if definition else None

    @property
    def messages(self) -> tuple[UserMessage | AssistantMessage | ToolMessage, ...]:
        """The model's context, in whole steps."""
        return tuple(
            each
            for message in self._state.conversation.messages
            for each in (message.results if isinstance(message, Results) else (message,))
        )

    @property
    def calls(self) -> tuple[tuple[ToolCall, ChildStarted | None], ...]:
        """Those of the step that is open, each with its subagent if it has one."""
        return tuple((each.call, each.child) for each in self._state.calls)


class SubscriberOf(Protocol[View]):
    """A subscriber that is given one kind of view."""

    @property
    def name(self) -> str:
        """Its cursor is kept under this name."""

    def react(self, session: View, record: Record, /) -> Emitted | Awaitable[Emitted]: ...


class Subscriber(SubscriberOf[SessionView], Protocol):
    """Sees every record of every session, in order, and may write notes back.

    What it returns is committed together with its cursor, so it is journalled exactly once,
    whatever crashes. Its effects on the world happen at least once.

    Two attributes are optional. `kinds` lists the records that it wants, by name, class or union;
    without it, it gets all but notes. `pure = True` promises that `react` is a plain function that
    is quick and has no effects. It then sees each record before that is durable, and shares its
    commit. If it has an `aclose` method, that is called when the runtime closes.
    """
