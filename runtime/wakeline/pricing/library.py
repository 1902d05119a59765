"""Reads a model's listing from the data that comes with genai-prices. It never goes online."""

import calendar
import datetime
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import genai_prices
from genai_prices import data, types

from wakeline.pricing.listing import DAY, STANDARD, Listing
from wakeline_actors.subscribers.meter.prices import Price, Rates

_VENDORS = {"gemini": "google", "xai": "x-ai"}
_FEES = {
    "web_search": "web_searches_kcount",
    "file_search": "storage_searches_kcount",
    "code_execution": "code_executions_kcount",
}
_KEYS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_TIER_KEYS = ("service_tier", "speed")


def read_listing(provider: str, endpoint: str, model: str) -> Listing:
    found = _find(provider, endpoint, model)
    if found is None:
        return Listing()
    dates, times = {0}, {0}
    for constraint in _constraints(found):
        if isinstance(constraint, types.StartDateConstraint):
            dates.add(calendar.timegm(constraint.start_date.timetuple()))
        elif constraint:
            times |= {_seconds(constraint.start_time), _seconds(constraint.end_time)}
    variants = found.price_variants or ()
    tiers = {STANDARD, *(each.when.get(key, STANDARD) for each in variants for key in _TIER_KEYS)}
    prices = {
        date + time: {tier: _price(found, date + time, tier) for tier in tiers}
        for date in dates
        for time in times
    }
    return Listing(found.context_window, tuple(sorted(dates)), tuple(sorted(times)), prices)


def _find(provider: str, endpoint: str, model: str) -> types.ModelInfo | None:
    snapshot = genai_prices.data_snapshot.DataSnapshot(data.providers, from_auto_update=False)
    # A known host sets the price. Behind any other, such as a proxy, the vendor's list price holds.
    vendor = _VENDORS.get(provider, provider.removesuffix("-chat"))
    for provider_id, url in (None, endpoint), (vendor, None):
        try:
            seller = snapshot.find_provider(None, provider_id, url)
        except LookupError:
            continue
        return seller.find_model(model.lower(), all_providers=snapshot.providers)
    return None


def _constraints(
    model: types.ModelInfo,
) -> Iterator[types.StartDateConstraint | types.TimeOfDateConstraint | None]:
    if isinstance(model.prices, list):
        yield from (each.constraint for each in model.prices)
    yield from (each.constraint for each in model.price_variants or ())


def _seconds(time: datetime.time) -> int:
    """Since midnight UTC, which is also the zone of a time that names none."""
    return (
        calendar.timegm(datetime.datetime.combine(datetime.date(2000, 1, 1), time).utctimetuple())
        % DAY
    )


def _price(model: types.ModelInfo, time: int, tier: str) -> Price | None:
    context = dict.fromkeys(_TIER_KEYS, tier) if tier else None
    listed = model.get_prices(datetime.datetime.fromtimestamp(time, datetime.UTC), context)
    rates = {key: getattr(listed, f"{key}_mtok") for key in _KEYS}
    if rates["input"] is None or rates["output"] is None:
        return None
    starts = {step.start for rate in rates.values() for step in getattr(rate, "tiers", ())}
    fee = (_above(listed.requests_kcount, 0) or Decimal(0)) / 1000
    tiers = tuple(
        Rates.of(above=start, request=fee, **{key: _above(rates[key], start) for key in _KEYS})
        for start in sorted({0, *starts})
    )
    fees = {name: _above(getattr(listed, key), 0) for name, key in _FEES.items()}
    source = f"genai-prices {genai_prices.__version__}"
    return Price(tiers, "USD", source, {name: it for name, it in fees.items() if it is not None})


def _above(rate: Any, start: int) -> Any:
    """A flat or tiered rate, for requests just over `start` tokens."""
    if not hasattr(rate, "tiers"):
        return rate
    return next((step.price for step in reversed(rate.tiers) if step.start <= start), rate.base)
