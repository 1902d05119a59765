"""What the meter and the tracer write: one `rent` and one `shape` for each attempt."""

from enum import StrEnum
from typing import Literal, TypeAlias

from wakeline_journal.records.attempts import Measure, Purpose
from wakeline_journal.records.content import Money, Usage, Value
from wakeline_journal.records.record import Record


class LedgerLine(Value, frozen=True):
    """The size of one prompt slot, one tool or the envelope, which every request pays for."""

    surface: str
    chars: int
    est_tokens: int


class Rent(Record, frozen=True):
    """What one attempt used and cost, and how much of its request was fixed overhead."""

    attempt: int
    model: str
    usage: Usage | None = None
    cost: Money | None = None
    source: str = ""
    """Where the cost came from: the bill, or a price file or the price library with its version."""
    allowance: Money | None = None
    """What a money limit counts instead, if the cost is unknown or in another currency."""
    context: int = 0
    """The size of the prompt, in tokens."""
    estimated: bool = False
    """Whether `context` is our estimate rather than the provider's count."""
    ledger: tuple[LedgerLine, ...] | int = ()
    """What the request paid whatever the turn said, or the seq of a `rent` with the same lines."""
    purpose: Purpose = "reply"
    unpriced: tuple[str, ...] = ()
    """The fees and other models whose lack of a price leaves the cost unknown."""


class Moved(Value, frozen=True):
    """A part of the request that is not what it was in the last one."""

    part: str
    """A slot, `tool:<name>`, `model`, `settings` or `conversation`."""
    change: str
    """`added`, `removed` or `changed`; for the conversation, the kind of the record."""
    record: int


class Cause(StrEnum):
    """Why a request missed the provider's prompt cache."""

    PART_MOVED = "part_moved"
    COMPACTION = "compaction"
    MODEL_CHANGED = "model_changed"
    CACHE_EXPIRED = "cache_expired"
    BELOW_MINIMUM = "below_minimum"
    PREFIX_UNCHANGED = "prefix_unchanged"
    """Nothing on our side explains it."""
    NOT_RECORDED = "not_recorded"
    """Another program sent the request, so there is no telling whether its prefix changed."""


class Miss(Value, frozen=True):
    """A miss of the prompt cache: its cause, its size and its cost."""

    cause: Cause
    tokens: int
    """Sent before, and not read from the cache."""
    cost: Money | None = None
    """What they cost beyond the price of reading them."""
    idle: float | None = None
    """Seconds since the request before, for an expired cache."""


class Shape(Record, frozen=True):
    """How one attempt's request compares with the last one, and whether it missed the cache."""

    attempt: int
    verdict: Literal["first", "extended", "rewritten"]
    conversation: Measure
    bound: int
    """An upper bound on the input tokens."""
    parts: dict[str, Measure] | int
    """Each prompt slot and the tool table, or the seq of a `shape` with the same."""
    against: int = 0
    """The attempt that this one was compared with."""
    breakpoints: tuple[str | int, ...] = ()
    moved: tuple[Moved, ...] = ()
    miss: Miss | None = None
    first_token: float | None = None
    seconds: float = 0.0
    unjudged: bool = False
    """Whether, though its reply was counted, there is no telling if the request missed."""


AccountRecord: TypeAlias = Rent | Shape
