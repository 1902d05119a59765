"""Records of tool calls, from the check to the result."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypeAlias

from wakeline_journal.records.content import Digest, Json, Media, Tally, Used
from wakeline_journal.records.definition import Limits
from wakeline_journal.records.record import Record


class CallChecked(Record, frozen=True):
    """Hooks and policies have had their say, and the call needs no approval."""

    call: int
    readonly: bool = False
    arguments: dict[str, Json] | None = None
    """What a hook put in place of the model's arguments."""


class ToolStarted(Record, frozen=True):
    """Durable before the tool runs. With no result after it, the outcome is unknown."""

    call: int
    tool: str
    repeatable: bool = False


class ToolReturned(Record, frozen=True):
    """The result of a tool call. Each call gets exactly one."""

    call: int
    text: str
    """What the model sees."""
    error: bool = False
    whole: Digest | None = None
    """All of a result that was capped."""
    media: tuple[Media, ...] = ()
    pinned: bool = False
    traceback: str = ""
    seconds: float = 0.0

    def blobs(self) -> Iterable[Digest]:
        return filter(None, (self.whole, *(item.blob for item in self.media)))


class ChildStarted(Record, frozen=True):
    """The call is a subagent's, which is this session with this slice of the run's limits."""

    call: int
    session: str
    agent: str
    limits: Limits


class ChildEnded(Record, frozen=True):
    """A subagent's run has ended, and what it used is charged to this run."""

    call: int
    tally: Tally
    used: Used


class Need(StrEnum):
    """What a call waits for."""

    APPROVAL = "approval"
    VERDICT = "verdict"
    ANSWER = "answer"


class DecisionRequested(Record, frozen=True):
    """A call waits for someone outside. Its seq is the id that they decide on."""

    call: int
    need: Need
    tool: str
    arguments: dict[str, Json]
    """What the call runs with, if it is approved."""
    payload: Json = None
    """What a deferred call asks."""
    expires: float | None = None
    readonly: bool = False
    via: tuple[str, int] | None = None
    """If it is a subagent that waits: its session, and its own request."""


class Decision(StrEnum):
    """The outcome of a request for an approval, a verdict or an answer."""

    APPROVED = "approved"
    DENIED = "denied"
    APPLIED = "applied"
    NOT_APPLIED = "not_applied"
    UNKNOWN = "unknown"
    ANSWERED = "answered"
    EXPIRED = "expired"


class Decided(Record, frozen=True):
    """A `decision_requested` was decided, or it expired. `request` is its seq."""

    request: int
    decision: Decision
    text: str | None = None
    """The reason for a denial, the real result of an applied call, or the answer."""
    by: str = ""
    hooked: bool = False
    """Whether `text` is what the result hooks made of it."""
    withheld: bool = False
    """Whether they refused it. `text` is then their reason."""


CallRecord: TypeAlias = (
    CallChecked
    | ToolStarted
    | ToolReturned
    | DecisionRequested
    | Decided
    | ChildStarted
    | ChildEnded
)
