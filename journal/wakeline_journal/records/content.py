"""The values inside records: what was said, attached, called and counted."""

import functools
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any, TypeAlias

import msgspec

Json: TypeAlias = Any
"""None, a bool, a finite number, a string, or lists and string-keyed dicts of these."""

Digest: TypeAlias = Annotated[str, msgspec.Meta(description="The address of a blob")]
"""The address of a blob: the SHA-256 of its bytes, in hex."""


class Value(msgspec.Struct, frozen=True, omit_defaults=True, gc=False, forbid_unknown_fields=True):
    """Stored data. A field that has its default takes no space."""


class Text(Value, frozen=True, tag="text"):
    """Text that the model wrote, as one part of a reply."""

    text: str


class ToolCall(Value, frozen=True, tag="call"):
    """A call as the model wrote it. `arguments` is its raw text, which may not be JSON.

    `id` counts the session's calls from 1. Providers' ids repeat, so none is kept.
    """

    name: str
    arguments: str
    id: int = 0
    opaque: dict[str, Json] | None = None
    """Fields that the provider wants back with the call, such as a thought signature."""


class Opaque(Value, frozen=True, tag="opaque"):
    """A block that only its provider can read (signed thinking, a server tool), as it came."""

    block: dict[str, Json]


Part: TypeAlias = Text | ToolCall | Opaque


class Stop(StrEnum):
    """Why a reply ended."""

    END = "end"
    LENGTH = "length"
    REFUSAL = "refusal"
    PAUSE = "pause"
    """The provider wants the same conversation again, to go on with its own tools."""


class Media(Value, frozen=True):
    """An image or a PDF, kept as a blob."""

    media_type: str
    blob: Digest
    size: int
    name: str = ""
    pages: int = 1


class Usage(Value, frozen=True):
    """Token counts, with one meaning for every provider. The three inputs do not overlap."""

    fresh_input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour."""
    output: int = 0
    reasoning: int = 0
    """The part of `output` that was reasoning."""

    @property
    def input(self) -> int:
        return self.fresh_input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.input + self.output

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            fresh_input=self.fresh_input + other.fresh_input,
            cache_read=self.cache_read + other.cache_read,
            cache_write=self.cache_write + other.cache_write,
            cache_write_1h=self.cache_write_1h + other.cache_write_1h,
            output=self.output + other.output,
            reasoning=self.reasoning + other.reasoning,
        )


class Pass(Value, frozen=True):
    """One of several times that a server ran a model for a single reply."""

    usage: Usage
    model: str = ""
    """Its name, if it is not the model that was asked."""


class ServerWork(Value, frozen=True):
    """What a provider did on its own side, where the usage alone does not give the cost."""

    fees: dict[str, int] = {}
    """How often it did each thing that is billed apart from tokens, such as a `web_search`."""
    passes: tuple[Pass, ...] = ()
    """If there are any, their usages add up to the attempt's."""


class Money(Value, frozen=True):
    """An exact amount in one currency."""

    amount: Decimal
    currency: str = "USD"


class Fault(StrEnum):
    """Why an attempt gave no reply."""

    RETRYABLE = "retryable"
    THROTTLED = "throttled"
    """Retryable, and no sign that the provider is failing."""
    OVERFLOW = "overflow"
    REASONING = "reasoning"
    """The provider refused reasoning blocks from earlier replies."""
    MEDIA = "media"
    """The provider refused an attachment, or so many of them."""
    FATAL = "fatal"
    INTERRUPTED = "interrupted"
    """A cancel, a shutdown or a crash cut it off."""


class Tally(Value, frozen=True):
    """What some attempts used. Unknown is not zero: the counts say what the sums leave out."""

    attempts: int = 0
    usage: Usage | None = None
    uncounted: int = 0
    """Attempts whose usage is unknown."""
    costs: tuple[Money, ...] = ()
    """One sum for each currency."""
    priced: int = 0
    """Attempts whose cost is known."""

    @property
    def cost(self) -> Decimal | None:
        """The known cost. None if there is none, or if it is in several currencies."""
        return self.costs[0].amount if len(self.costs) == 1 else None

    @property
    def currency(self) -> str | None:
        """The currency of `cost`."""
        return self.costs[0].currency if len(self.costs) == 1 else None

    @property
    def partial(self) -> bool:
        """Whether the usage or the cost of any attempt is missing."""
        return self.uncounted > 0 or self.priced < self.attempts

    def with_attempt(self, usage: Usage | None) -> "Tally":
        total = self.usage + usage if self.usage and usage else self.usage or usage
        uncounted = self.uncounted + (usage is None)
        return Tally(
            attempts=self.attempts + 1,
            usage=total,
            uncounted=uncounted,
            costs=self.costs,
            priced=self.priced,
        )

    def with_cost(self, cost: Money) -> "Tally":
        costs = _add_money(self.costs, cost)
        return Tally(
            attempts=self.attempts,
            usage=self.usage,
            uncounted=self.uncounted,
            costs=costs,
            priced=self.priced + 1,
        )

    def __add__(self, other: "Tally") -> "Tally":
        ours, theirs = self.usage, other.usage
        return Tally(
            attempts=self.attempts + other.attempts,
            usage=ours + theirs if ours and theirs else ours or theirs,
            uncounted=self.uncounted + other.uncounted,
            costs=functools.reduce(_add_money, other.costs, self.costs),
            priced=self.priced + other.priced,
        )


def _add_money(sums: tuple[Money, ...], cost: Money) -> tuple[Money, ...]:
    for index, known in enumerate(sums):
        if known.currency == cost.currency:
            total = Money(known.amount + cost.amount, cost.currency)
            return (*sums[:index], total, *sums[index + 1 :])
    return (*sums, cost)


class Used(Value, frozen=True):
    """What a run counted against its limits, estimates included."""

    tokens: int = 0
    cost: Decimal = Decimal(0)
    children: int = 0


class Extent(Value, frozen=True, array_like=True):
    """What some attempts have in common, so that a report can often do without their records."""

    model: str | None
    """None if there are several."""
    first: float
    last: float
    """With `first`, the earliest and the latest time at which one began."""

    def with_attempt(self, model: str, time: float) -> "Extent":
        shared = model if model == self.model else None
        return Extent(shared, min(self.first, time), max(self.last, time))
