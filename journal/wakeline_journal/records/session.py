"""Records of a session's life: its agent, its inputs and its runs."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypeAlias

from wakeline_journal.records.content import Digest, Json, Media, Tally, Used
from wakeline_journal.records.definition import Definition, Limits
from wakeline_journal.records.record import Record


class SessionOpened(Record, frozen=True):
    """Always the first record."""

    agent: str
    nonce: str
    """Random. Idempotency keys come from it, so a reused session id does not share them."""
    context: dict[str, Json] | None = None
    parent: str | None = None
    """For a subagent, the session that called it."""
    allowance: Limits | None = None
    """For a subagent, its slice of the parent's limits."""


class Forked(Record, frozen=True):
    """The records before this one are a copy of another session's."""

    parent: str
    agent: str
    nonce: str


class Hidden(Record, frozen=True):
    """A placeholder stands in for a message, a reply, a result or a summary from now on."""

    item: int
    with_summary: bool = False
    """Whether a later summary goes too, since it may repeat the item. Format 1 kept it."""


class AgentDefined(Record, frozen=True):
    """The definition of the agent that the session uses from this record on."""

    definition: Definition
    models_only: bool = False
    """Whether only the models and the compaction policy were brought up to date."""

    def blobs(self) -> Iterable[Digest]:
        return filter(None, self.definition.blobs)


class Lane(StrEnum):
    """When a message reaches the model."""

    NEXT_TURN = "next_turn"
    """Starts a run after the present one."""
    NEXT_STEP = "next_step"
    """Steers the present run, once its open calls have their results."""


class InputReceived(Record, frozen=True):
    """A message has left the inbox. It enters the context with `run_started` or `steered`."""

    id: str
    text: str
    lane: Lane = Lane.NEXT_TURN
    source: str = "user"
    media: tuple[Media, ...] = ()
    pinned: bool = False

    def blobs(self) -> Iterable[Digest]:
        return [item.blob for item in self.media]


class InputRefused(Record, frozen=True):
    """A hook turned a message away. Its text is not kept."""

    id: str
    reason: str


class InputHeld(Record, frozen=True):
    """A hook failed on a message or an answer, which stays in the inbox with later messages."""

    id: str
    """The message's, or for an answer `decision` and its request's seq."""
    reason: str
    failures: int
    retry_at: float
    count: int = 1
    """How many deliveries are held, this one included."""


class RetryRequested(Record, frozen=True):
    """Asks for a run with no new input."""

    id: str


class CancelRequested(Record, frozen=True):
    """Asks to cancel a run that is open or queued."""

    run: str
    """The delivery id of the input or retry that opens the run."""


class RunStarted(Record, frozen=True):
    """A run began with a queued message or retry."""

    input: int
    """The seq of an `input_received` or a `retry_requested`."""


class Steered(Record, frozen=True):
    """The queued message whose seq is `input` entered the context of the open run."""

    input: int


class Prompted(Record, frozen=True):
    """The runtime tells the model something, such as why its answer was not accepted."""

    text: str
    rejects_output: bool = False


class RunWaiting(Record, frozen=True):
    """Nothing more can happen until one of these `decision_requested` records is decided."""

    pending: tuple[int, ...]


class Outcome(StrEnum):
    """How a run ended, or that it waits."""

    COMPLETED = "completed"
    WAITING = "waiting"
    """Only ever in a result: a run that waits has not ended."""
    CANCELLED = "cancelled"
    FAILED = "failed"
    LIMIT = "limit"


class RunEnded(Record, frozen=True):
    """A run ended, with its outcome and what it used."""

    run: int
    """The seq of its `run_started`."""
    outcome: Outcome
    reason: str = ""
    reply: int = 0
    """The seq of the run's last reply."""
    tally: Tally = Tally()
    """Its subagents' attempts included."""
    used: Used = Used()
    """Only for a subagent, whose parent is charged it."""


class Note(Record, frozen=True):
    """What a user's subscriber writes. Any reader may pass over it."""

    data: Json
    about: int = 0
    by: str = ""


RunOpener: TypeAlias = InputReceived | RetryRequested
InputRead: TypeAlias = RunOpener | InputRefused
"""What a delivery that has an id becomes, once it has left the inbox."""
SessionRecord: TypeAlias = (
    SessionOpened
    | Forked
    | Hidden
    | AgentDefined
    | InputReceived
    | InputRefused
    | InputHeld
    | RetryRequested
    | CancelRequested
    | RunStarted
    | Steered
    | Prompted
    | RunWaiting
    | RunEnded
    | Note
)
