"""The interface between the actors and a model provider."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import attrs

from wakeline_actors.core.messages import Message
from wakeline_actors.validators import each_must_be
from wakeline_journal.errors import WakelineError
from wakeline_journal.records import (
    Digest,
    Fault,
    Json,
    Money,
    Part,
    ServerWork,
    Slot,
    Stop,
    Target,
    ToolSpec,
    Usage,
)


@attrs.frozen
class Preamble:
    """What every request of a generation starts with."""

    slots: tuple[Slot, ...] = ()
    """The parts of the system prompt. None of them is blank."""
    tools: tuple[ToolSpec, ...] = ()
    output: dict[str, Json] | None = None
    """The JSON Schema of the final answer. A slot already asks for it in words."""
    cache_key: str = ""
    """The same for all requests of a session, and for no other session."""


@attrs.define
class Place:
    """What a dialect needs to know about a message's position in a request to encode it."""

    previous: Message | None
    generation: int
    """The request's generation. A reply of another one was written after a different prefix."""
    blobs: Mapping[Digest, bytes]
    """Holds the message's media."""
    breakpoint: bool = False
    """Whether to mark the message's end for the cache."""


def is_bound_to_prefix(block: Mapping[str, Json]) -> bool:
    """Whether an opaque block is Claude's thinking, which is sent only within its generation."""
    return block.get("type") in ("thinking", "redacted_thinking") or any(
        str(detail.get("format")).startswith("anthropic")  # as it comes through a gateway
        for detail in block.get("reasoning_details", ())
    )


class Dialect(Protocol):
    """A pure encoder. A body is `head`, the messages joined by commas, and `]}`."""

    @property
    def version(self) -> str:
        """Such as `chat/1`. It changes whenever the same journal would give other bytes."""

    def head(self, target: Target, preamble: Preamble, breakpoints: Sequence[str]) -> bytes:
        """The body up to where the first message goes.

        `breakpoints` names the parts whose ends to mark for the cache: `tools`, `system`.
        """

    def message(self, target: Target, message: Message, place: Place) -> bytes:
        """One or more items of the body's last array, joined by commas. Never empty."""


@attrs.define
class ModelRequest:
    """What one attempt sends to a model."""

    body: bytes
    preamble: Preamble
    messages: Sequence[Message]
    """What `body` says, for models that do not speak HTTP."""
    is_watched: Callable[[], bool] = lambda: True
    """Whether anybody follows the reply's text as it comes."""


@attrs.define
class Completion:
    """A reply whose stream ended cleanly. Its text holds no lone surrogates."""

    parts: tuple[Part, ...] = attrs.field(
        validator=each_must_be(Part, "Text, ToolCall or Opaque objects")
    )
    stop: Stop = Stop.END
    usage: Usage | None = None
    context: int | None = None
    """The size of the prompt, where `usage` also bills for work done on the server."""
    bill: Money | None = None
    """What the provider says that it charged."""
    tier: str | None = None
    """The service tier that answered, unless it was the standard one."""
    work: ServerWork | None = None


class ModelError(WakelineError):
    """An attempt gave no reply. A model only classifies; the supervisor decides what follows."""

    def __init__(
        self,
        fault: Fault,
        message: str,
        *,
        status: int | None = None,
        retry_after: float | None = None,
        window: int | None = None,
        max_bytes: int | None = None,
        counts_reply: bool = False,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.status = status
        self.retry_after = retry_after
        """Seconds that the server asks for. 0 means that there is no need to back off."""
        self.window = window
        """The window, in tokens, that an overflow names."""
        self.max_bytes = max_bytes
        """Set if the overflow was one of bytes: a size that the body must stay under."""
        self.counts_reply = counts_reply
        """Whether the overflow counted the reply limit against the window, beside the prompt."""
        self.usage = usage
        """Zero if the provider cannot have billed the attempt; None if that is unknown."""
        self.partial_usage: Usage | None = None
        """If `usage` is unknown, what the provider had counted before the reply broke off."""
        self.tier: str | None = None
        self.work: ServerWork | None = None


class Model(Protocol):
    """What an agent calls. `wakeline.model` makes one for a provider's HTTP API."""

    @property
    def target(self) -> Target: ...

    @property
    def dialect(self) -> Dialect: ...

    @property
    def concurrency(self) -> int | None:
        """The most calls that may be in flight at once."""

    @property
    def rpm(self) -> float | None:
        """The most calls that may start in a minute."""

    @property
    def secrets(self) -> Sequence[str]:
        """Values that must never be journalled."""

    async def complete(self, request: ModelRequest, on_text: Callable[[str], None]) -> Completion:
        """Make one attempt, passing on text as it arrives. Raises ModelError."""
