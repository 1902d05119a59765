"""Prices, and the exact arithmetic from usage to cost."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Protocol, Self

import attrs

from wakeline_journal.records import Money, Target, Usage


@attrs.frozen(kw_only=True)
class Rates:
    """A model's prices for a million tokens of each kind."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    cache_write_1h: Decimal | None = None
    """Without it, an attempt that wrote for an hour has no known cost."""
    request: Decimal = Decimal(0)
    """A flat fee for each request."""
    above: int = 0
    """These rates hold for all of a request whose input, cached or not, is over this size."""

    @classmethod
    def of(
        cls,
        *,
        input: Decimal,
        cache_read: Decimal | None,
        cache_write: Decimal | None,
        cache_write_1h: Decimal | None,
        **rest: Any,
    ) -> Self:
        """Where a seller names no cache rate, cached tokens cost what any input does."""
        return cls(
            input=input,
            cache_read=input if cache_read is None else cache_read,
            cache_write=input if cache_write is None else cache_write,
            cache_write_1h=input if cache_write is cache_write_1h is None else cache_write_1h,
            **rest,
        )


@attrs.frozen
class Price:
    """All that one model charges: its token rates by size of request, and its fees."""

    tiers: tuple[Rates, ...]
    """In rising order of `above`, the first with 0."""
    currency: str
    source: str
    """Where it comes from, with a version."""
    fees: Mapping[str, Decimal] = attrs.field(factory=dict, hash=False)
    """For a thousand uses of each of the provider's own tools."""

    @property
    def break_even(self) -> tuple[float, float] | None:
        """A cache write and an output token, in cache reads. None if those are free."""
        rates = self.tiers[0]
        if not rates.cache_read:
            return None
        return float(rates.cache_write / rates.cache_read), float(rates.output / rates.cache_read)

    def rates(self, input_tokens: int) -> Rates:
        if len(self.tiers) == 1:
            return self.tiers[0]
        return next((r for r in reversed(self.tiers) if input_tokens > r.above), self.tiers[0])

    def cost(self, usage: Usage) -> Money | None:
        rates = self.rates(usage.input)
        total = usage.fresh_input * rates.input + usage.output * rates.output
        total += usage.cache_read * rates.cache_read
        total += (usage.cache_write - usage.cache_write_1h) * rates.cache_write
        if usage.cache_write_1h:
            if rates.cache_write_1h is None:
                return None
            total += usage.cache_write_1h * rates.cache_write_1h
        return self.money(total.scaleb(-6) + (rates.request if usage.total else 0))

    def money(self, amount: Decimal) -> Money:
        return Money(amount.normalize() + 0, self.currency)  # + 0 turns 1E+1 back into 10


class Pricing(Protocol):
    """A source of model prices."""

    def price(self, target: Target, time: float, tier: str | None = None) -> Price | None:
        """The price at a time, for a service tier. It is asked on every step, so is quick."""
