"""All that a session's records add up to. `apply` writes it, and `decide` reads it.

A run goes from an admitted input to its end, in steps. A step is one reply with the results of
its calls, each of which moves through these stages:

    NEW      -> READY     call_checked
    READY    -> STARTED   tool_started (again, for a repeatable tool after a crash)
    any      -> WAITING   decision_requested: an approval, a verdict or an answer
    WAITING  -> READY     decided: approved, or not applied
    WAITING  -> DECIDED   decided: anything else
    any      -> DONE      tool_returned
"""

import enum
from decimal import Decimal

import attrs

from wakeline_actors.core.conversation import Conversation
from wakeline_actors.core.messages import AssistantMessage, ToolMessage
from wakeline_journal.records import (
    Breaker,
    ChildStarted,
    CompactionDeclined,
    CompactionReady,
    CompactionRequested,
    Decided,
    DecisionRequested,
    Definition,
    Extent,
    InputHeld,
    Json,
    Limits,
    ModelCalled,
    Moved,
    Outcome,
    RunOpener,
    Stop,
    Tally,
    Target,
    ToolCall,
)


class Stage(enum.Enum):
    """How far a tool call has got. The module's docstring lists the transitions."""

    NEW = enum.auto()
    READY = enum.auto()
    STARTED = enum.auto()
    WAITING = enum.auto()
    DECIDED = enum.auto()
    DONE = enum.auto()


@attrs.define
class CallState:
    """One tool call of the open step, and what has happened to it so far."""

    call: ToolCall
    cut_off: bool = False
    stage: Stage = Stage.NEW
    readonly: bool = False
    arguments: dict[str, Json] | None = None
    """What a hook put in place of the model's arguments."""
    starts: int = 0
    repeatable: bool = False
    request: DecisionRequested | None = None
    decided: Decided | None = None
    child: ChildStarted | None = None
    child_ended: bool = False
    result: ToolMessage | None = None


@attrs.define
class Step:
    """A reply whose calls do not all have their results yet."""

    reply: AssistantMessage
    calls: list[CallState]

    def find(self, call: int) -> CallState:
        return self.calls[call - self.calls[0].call.id]


@attrs.define
class Baseline:
    """The last request that got a reply: what the provider's cache may hold."""

    called: ModelCalled
    definition: Definition
    tokens: int
    has_cached: bool
    """Whether the session has ever read from this target's cache."""

    @property
    def target(self) -> Target:
        return self.definition.targets[self.called.target]


@attrs.define
class Attempt:
    """One request to a model, with what the meter and the tracer need to account for it."""

    called: ModelCalled
    chars: int
    """The request's size in characters, as `conversation.weight` measures it."""
    definition: Definition
    run: int
    baseline: Baseline | None
    moves: dict[str, Moved]
    counted: int = 0
    """The provider's count of the prompt, once it has given one."""

    @property
    def target(self) -> Target:
        return self.definition.targets[self.called.target]

    @property
    def parts_key(self) -> str:
        return "" if self.called.alone else self.definition.prompt + self.definition.tools

    @property
    def ledger_key(self) -> str:
        called = self.called
        envelope = (
            f"alone {called.model}" if called.alone else self.definition.envelopes[called.target]
        )
        return f"{self.parts_key} {envelope}"


@attrs.define
class Written:
    """The seq of a record whose content later records refer to, while `key` stays the same."""

    seq: int
    key: str


@attrs.frozen
class LearnedWindow:
    """A context window size that was learned from an overflow error.

    Servers change, so a run that starts after `until` discards it.
    """

    tokens: int
    until: float
    guessed: bool


@attrs.define
class Compacting:
    """The compaction in progress, if any, and the measurements that say when the next is due."""

    request: CompactionRequested | None = None
    ready: CompactionReady | None = None
    attempt: Attempt | None = None
    """The attempt at a summary that has begun and not ended."""
    declined: CompactionDeclined | None = None
    declined_at: int = 0
    """The conversation's characters when the compactor last had nothing more to gain."""
    since: float = 0.0
    """When the oldest step that is still in the context began."""
    floor: int = 0
    """The conversation's characters just after the last compaction."""
    last_chars: int = 0
    growth: float = 0.0
    """Characters that a step adds, on a moving average."""
    carried: float = 0.0
    """What has been paid, in cache reads, for history that a compaction would have removed."""
    windows: dict[str, LearnedWindow] = attrs.field(factory=dict)
    max_bytes: dict[str, int] = attrs.field(factory=dict)
    """Request size limits learned from overflows.

    Like `windows`, it is keyed by target identity.
    """


@attrs.define
class Run:
    """The state of the open run: its current step, and what it has used of its limits."""

    seq: int
    opener: str
    """The delivery id of the input or retry that opened it."""
    input: int
    """The seq of the input that it works on."""
    defined: bool = False
    """Whether its definition is settled."""
    step: Step | None = None
    reply: int = 0
    answer: AssistantMessage | None = None
    """The last reply, if it made no call and nothing has been said since."""
    stop: Stop = Stop.END
    announced: bool = False
    """Whether a `run_waiting` says what it waits for now."""
    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0
    timed_until: float = 0.0
    recent: list[int] = attrs.field(factory=list)
    """Checksums of the last few steps' calls and results."""
    repeats: int = 0
    children: int = 0
    rejections: int = 0
    reasoning_dropped: bool = False
    estimating: bool = False
    """Whether a reply has come without usage."""
    overflow: str | None = None
    """The provider's refusal of the context as it stands."""
    tally: Tally = Tally()
    spent: Decimal = Decimal(0)
    """What a money limit counts."""


@attrs.define
class SessionState:
    """Everything that is known about a session from its records, up to `seq`."""

    seq: int = 0
    agent: str = ""
    nonce: str = ""
    context: dict[str, Json] = attrs.field(factory=dict)
    parent: str | None = None
    allowance: Limits | None = None
    forked_at: int = 0
    hidden: list[int] = attrs.field(factory=list)
    title: str = ""
    definition: Definition | None = None
    conversation: Conversation = attrs.field(factory=Conversation)
    queued: list[RunOpener] = attrs.field(factory=list)
    held: InputHeld | None = None
    """Set while a failing hook keeps messages in the inbox."""
    cancels: dict[str, int] = attrs.field(factory=dict)
    """The seq at which each open or queued run was cancelled, by its opener."""
    run: Run | None = None
    outcome: Outcome | None = None
    """The outcome of the last run."""
    settled: int = 0
    asked: int = 0
    """The seq of the last input that opened a run."""
    calls_made: int = 0
    attempt: Attempt | None = None
    """The attempt at a reply that has begun and not ended."""
    target: int = 0
    """Which of the definition's targets is in use."""
    baseline: Baseline | None = None
    moves: dict[str, Moved] = attrs.field(factory=dict)
    """What has changed since the baseline, by part."""
    unmetered: dict[int, Attempt] = attrs.field(factory=dict)
    untraced: dict[int, Attempt] = attrs.field(factory=dict)
    """Ended attempts that the tracer has yet to record. `unmetered` is the same for the meter."""
    ledger: Written | None = None
    parts: Written | None = None
    compacting: Compacting = attrs.field(factory=Compacting)
    breakers: dict[str, Breaker] = attrs.field(factory=dict)
    tally: Tally = Tally()
    extent: Extent | None = None
    snapshot_at: int = attrs.field(default=0, eq=False)
    """The seq of the last snapshot. This is the only field that does not come from the records."""

    @property
    def calls(self) -> list[CallState]:
        return self.run.step.calls if self.run and self.run.step else []

    @property
    def open_run(self) -> Run:
        assert self.run, f"record {self.seq} needs an open run"
        return self.run

    def owe_announcement(self) -> None:
        """Have a waiting run write `run_waiting` again.

        The sender of mail waits for a record of the session's status, even if the status has not
        changed.
        """
        if self.run:
            self.run.announced = False

    @property
    def can_recall(self) -> bool:
        surfaces = self.definition.surfaces if self.definition else ()
        return any(surface.name == "tool:recall" for surface in surfaces)

    @property
    def pending(self) -> tuple[DecisionRequested, ...]:
        return tuple([c.request for c in self.calls if c.stage is Stage.WAITING and c.request])
