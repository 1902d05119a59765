"""All that the price library says of one model, worked out once so that a lookup is quick."""

import bisect

import msgspec

from wakeline_actors.subscribers.meter.prices import Price

DAY = 86_400
STANDARD = ""
"""The service tier of a request that names none, or one that has no prices of its own."""


class Listing(msgspec.Struct, frozen=True):
    window: int | None = None
    dates: tuple[int, ...] = (0,)
    """The midnights on which prices change, in seconds since the epoch."""
    times: tuple[int, ...] = (0,)
    """When they change within each day, in seconds since midnight UTC."""
    prices: dict[int, dict[str, Price | None]] = {}
    """By the sum of a date and a time, and then by service tier."""

    def price(self, time: float, tier: str | None = None) -> Price | None:
        since = _latest(self.dates, time) + _latest(self.times, time % DAY)
        tiers = self.prices.get(since, {})
        return tiers.get(tier if tier and tier in tiers else STANDARD)


def _latest(starts: tuple[int, ...], time: float) -> int:
    return starts[bisect.bisect(starts, time, lo=1) - 1]
