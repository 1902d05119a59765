"""The interface between the actors and a tool."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

import attrs

from wakeline_actors.callbacks import call_user
from wakeline_actors.sanitize import Secrets
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.validators import each_must_be, must_be
from wakeline_journal.errors import WakelineError
from wakeline_journal.records import Json, ToolSpec

T = TypeVar("T")


@attrs.frozen
class Call:
    """A call as hooks and policies see it."""

    id: int
    tool: str
    arguments: Mapping[str, Json]
    session: str
    context: Mapping[str, Json]
    deps: Any = attrs.field(repr=False)
    failed: bool = False
    """For a result hook, whether the result is an error."""


@attrs.frozen
class ToolContext:
    """What a tool can know about its call. Give a parameter this type to receive it."""

    session: str
    call: int
    idempotency_key: str
    """The same each time this call is started, and for no other call anywhere."""
    context: Mapping[str, Json] = attrs.field(factory=dict)
    """The session's journalled context."""
    deps: Any = attrs.field(default=None, repr=False)
    """The application's live objects, as given to `open_runtime`."""
    progress: Callable[[str], None] = attrs.field(default=lambda text: None, repr=False)
    """Tells live listeners how the call is going. It is not journalled. Any thread may call it."""
    secrets: Secrets = attrs.field(factory=Secrets, repr=False)
    journal_files: tuple[Path, ...] = ()
    """The journal's files and folders, resolved, which a tool must leave alone."""
    call_user: Callable[..., Awaitable[Any]] = attrs.field(default=call_user, repr=False)
    """How the runtime calls the tool's function."""


@attrs.frozen
class ToolOutput:
    """A tool's result, for when it has attachments or is an error."""

    text: str = attrs.field(validator=must_be(str, "a string"))
    attachments: tuple[Attachment, ...] = attrs.field(
        default=(), validator=each_must_be(Attachment, "Attachment objects")
    )
    error: bool = attrs.field(default=False, validator=must_be(bool, "True or False"))


class ToolError(WakelineError):
    """Raised by a tool to give the model an error result with just this message."""


class Defer(Exception):
    """Raised by a tool to make the run wait until `answer` gives the call's result."""

    def __init__(self, payload: Json = None) -> None:
        super().__init__(payload)
        self.payload = payload


Invocation: TypeAlias = Callable[[ToolContext], Awaitable[ToolOutput]]
Approval: TypeAlias = bool | Callable[[Call], bool | Awaitable[bool]]


class Tool(Protocol):
    """A tool as the session runs it: its spec, its safety flags, and a way to bind arguments."""

    @property
    def spec(self) -> ToolSpec: ...

    @property
    def readonly(self) -> bool:
        """It changes nothing, so it may run beside other such tools, and again after a crash."""

    @property
    def idempotent(self) -> bool:
        """Running it again with the same idempotency key does no more than running it once."""

    @property
    def pinned(self) -> bool:
        """Its latest result stays in the context through compactions."""

    @property
    def approval(self) -> Approval: ...

    @property
    def timeout(self) -> float | None:
        """In seconds. The session enforces it by cancelling the invocation."""

    def bind(self, arguments: Mapping[str, Json]) -> Invocation:
        """Check the arguments, with no side effect. Raises ToolError to say what is wrong."""


@runtime_checkable
class Lenient(Protocol):
    """A tool whose `bind` coerces arguments, such as "3" to 3.

    A guard must judge the same values that the tool will get.
    """

    def check_exactly(self, arguments: Mapping[str, Json]) -> None:
        """Raises ToolError unless the arguments are valid without coercion."""


def reads_only_strings(rule: Callable[[Call], T]) -> Callable[[Call], T]:
    """Marks an approval rule of our own that no lenient conversion of arguments can mislead."""
    rule.__dict__["reads_only_strings"] = True
    return rule


ToolLister: TypeAlias = Callable[[], Awaitable[Sequence[Tool]]]
"""Raises ToolError while the tools have never been listed. From then on, it gives that list."""


class Toolset(Protocol):
    """Tools that are known only once something has been reached, such as an MCP server."""

    @property
    def name(self) -> str: ...

    @property
    def secrets(self) -> Sequence[str]:
        """Values that must never be journalled."""

    def connect(self, secrets: Secrets) -> AbstractAsyncContextManager[ToolLister]:
        """Lasts as long as a runtime, under Trio. It is quick, and an outage does not fail it.

        `secrets` are all that the runtime knows, for masking what the toolset logs.
        """


class OutputType(Protocol):
    """The type of an agent's final answer."""

    @property
    def schema(self) -> dict[str, Json]: ...

    def parse(self, text: str) -> Any:
        """The value in a reply. Raises ValueError, worded for the model."""
