"""What some attempts came to, as a report gives it."""

from typing import Self

import msgspec

from wakeline_journal.records import Money, Tally, Usage


class Spend(msgspec.Struct, frozen=True):
    """The usage and the cost of some attempts, in the form that reports give them."""

    attempts: int
    usage: Usage | None
    """Of the attempts that reported any."""
    hit_rate: float | None
    """The share of the input that was read from the cache."""
    costs: tuple[Money, ...]
    """One sum for each currency, of the attempts whose cost is known."""
    unpriced: int
    """Attempts that `costs` leaves out."""
    uncounted: int
    """Attempts that `usage` leaves out."""

    @classmethod
    def of(cls, tally: Tally) -> Self:
        usage = tally.usage
        return cls(
            attempts=tally.attempts,
            usage=usage,
            hit_rate=usage.cache_read / usage.input if usage and usage.input else None,
            costs=tuple(sorted(tally.costs, key=lambda cost: cost.currency)),
            unpriced=tally.attempts - tally.priced,
            uncounted=tally.uncounted,
        )


def price_tag(cost: Money) -> str:
    """Format a cost to the cent, or to two significant digits if that shows more."""
    places = max(2, 1 - cost.amount.adjusted()) if cost.amount else 2
    amount = f"{cost.amount:,.{places}f}"
    return f"${amount}" if cost.currency == "USD" else f"{amount} {cost.currency}"
