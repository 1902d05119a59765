"""Records of attempts to call a model, and of the supervisor's decisions about them."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from wakeline_journal.records.content import (
    Digest,
    Fault,
    Money,
    Part,
    ServerWork,
    Stop,
    Usage,
    Value,
)
from wakeline_journal.records.record import Record

Purpose: TypeAlias = Literal["reply", "summary"]
IMPORTED = "imported"
"""Stands for the agent, the account or the encoder of what another program recorded."""


class Measure(Value, frozen=True, array_like=True):
    """Some bytes of a request: how many, and the start of their SHA-256."""

    size: int
    hash: str


class ModelCalled(Record, frozen=True):
    """An attempt begins. The body is not stored: it is rebuilt, and checked by `sha256`."""

    model: str
    encoder: str
    sha256: str
    """The SHA-256 of the body."""
    size: int
    estimate: int
    """Input tokens, as judged beforehand. Limits count it if the usage is never known."""
    conversation: Measure
    generation: int = 0
    target: int = 0
    """An index into the definition's targets, which hold the resolved settings."""
    breakpoints: tuple[str | int, ...] = ()
    """What was marked for the cache: `tools`, `system`, or a message by its position."""
    purpose: Purpose = "reply"
    ask: Digest | None = None
    """For a summary, a blob with the message that asks for it."""
    alone: bool = False
    """Whether that message was the whole request, with no prompt, tools or conversation."""

    def blobs(self) -> Iterable[Digest]:
        return [self.ask] if self.ask else []


class ModelReturned(Record, frozen=True):
    """An attempt ended with a reply."""

    attempt: int
    """The seq of its `model_called`."""
    parts: tuple[Part, ...]
    stop: Stop = Stop.END
    usage: Usage | None = None
    context: int | None = None
    """The size of the prompt, where `usage` also bills for work done on the server."""
    bill: Money | None = None
    tier: str | None = None
    seconds: float = 0.0
    first_token: float | None = None
    purpose: Purpose = "reply"
    work: ServerWork | None = None


class ModelFailed(Record, frozen=True):
    """An attempt ended without a reply."""

    attempt: int
    fault: Fault
    message: str
    status: int | None = None
    usage: Usage | None = None
    window: int | None = None
    max_bytes: int | None = None
    seconds: float = 0.0
    purpose: Purpose = "reply"
    partial_usage: Usage | None = None
    """What had been counted when the reply broke off, if the whole usage is unknown."""
    tier: str | None = None
    work: ServerWork | None = None


class ModelSwitched(Record, frozen=True):
    """The next attempt goes to another of the agent's targets than the last one did."""

    target: int
    model: str
    reason: str


class ReasoningDropped(Record, frozen=True):
    """The provider refused earlier reasoning, so no later request carries it."""

    reason: str


class MediaDropped(Record, frozen=True):
    """The provider refused attachments, so a line that names them stands in their place."""

    reason: str
    latest: bool = False
    """Whether those of the latest message that has any go too."""


class Breaker(Value, frozen=True):
    """The state of a circuit breaker. It is closed while `until` is None."""

    failures: int = 0
    until: float | None = None
    """When a probe is next allowed."""
    cooldown: float = 0.0
    cause: str = ""


class BreakerChanged(Record, frozen=True):
    """The circuit breaker of a subscriber or of the compactor has a new state."""

    actor: str
    breaker: Breaker


AttemptEnded: TypeAlias = ModelReturned | ModelFailed
AttemptRecord: TypeAlias = (
    ModelCalled | AttemptEnded | ModelSwitched | ReasoningDropped | MediaDropped | BreakerChanged
)
