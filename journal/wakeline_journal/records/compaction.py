"""Records of a compaction. Each `compaction_requested` ends in exactly one of `summarized`,
`dropped`, `summary_rejected` and `compaction_declined`."""

from enum import StrEnum
from typing import TypeAlias

import msgspec

from wakeline_journal.records.content import Value
from wakeline_journal.records.record import Record


class Trigger(StrEnum):
    """Why a compaction was requested."""

    BACKGROUND = "background"
    """The limit is near. The session goes on meanwhile."""
    CHEAPEST = "cheapest"
    """Reading the history has cost more than compacting it will. The session goes on."""
    LIMIT = "limit"
    OVERFLOW = "overflow"
    MANUAL = "manual"


class CompactionRequested(Record, frozen=True):
    """Asks the compactor to shorten the context."""

    trigger: Trigger
    tokens: int = 0
    window: int = 0
    assumed: bool = False
    """Whether the window is a guess."""
    id: str = ""
    """The delivery id, if it was asked for by hand."""


class Cut(Value, frozen=True):
    """What leaves the context, and what stands in for it. Sizes are in characters."""

    generation: int
    messages: int
    """How many leave, from the start."""
    first: int
    last: int
    """With `first`, the range of records that they came from."""
    collapsed: tuple[int, ...] = ()
    """The inputs that leave too. The others that it covers are carried over."""
    excerpts: dict[int, int] = msgspec.field(default_factory=dict)
    """The inputs, results and summary that stay as excerpts, by seq, each with its size."""
    media: tuple[int, ...] = ()
    """The inputs that keep their attachments."""


class CompactionReady(Record, frozen=True):
    """The compactor is done. The result lands when the session is next between steps."""

    cut: Cut
    author: str
    summary: str | None = None


class Summarized(Record, frozen=True):
    """A compaction took effect: a summary replaced the messages before the cut."""

    cut: Cut
    author: str
    summary: str
    trigger: Trigger
    before: int
    after: int
    """With `before`, the size of the context in tokens."""
    lived: float
    """Seconds that the oldest of what left had been in the context."""


class Dropped(Record, frozen=True):
    """As `summarized`, with no model. An earlier summary stays."""

    cut: Cut
    author: str
    trigger: Trigger
    before: int
    after: int
    lived: float


class SummaryRejected(Record, frozen=True):
    """An attempt at a summary failed or gave an unusable one. The context is unchanged."""

    reason: str


class CompactionDeclined(Record, frozen=True):
    """There was nothing to gain, or no way to try. It is not the compactor's failure."""

    reason: str
    detail: str = ""


Compacted: TypeAlias = Summarized | Dropped
CompactionEnded: TypeAlias = Compacted | SummaryRejected | CompactionDeclined
CompactionRecord: TypeAlias = CompactionRequested | CompactionReady | CompactionEnded
