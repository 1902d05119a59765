"""Reads the data that comes with genai-prices. It is imported on first need, and stays offline."""

import datetime
import functools
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from wakeline_actors.meter.prices import Price, Rates
from wakeline_journal.records.definition import Target

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

LOCAL = frozenset({"scripted", "ollama", "llamacpp", "vllm"})
"""What runs on the user's own machine has no list price, whatever the model is called."""
_VENDORS = {"gemini": "google", "xai": "x-ai"}
_KEYS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


def listed_window(target: Target) -> int | None:
    found = _find(target.provider, target.endpoint, target.model)
    return found[0].context_window if found else None


def listed_price(target: Target, time: float, tier: str | None) -> Price | None:
    found = _find(target.provider, target.endpoint, target.model)
    if found is None:
        return None
    model, source = found
    context = {"service_tier": tier, "speed": tier} if tier else None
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
    return Price(tiers, "USD", source)


def _above(rate: Any, start: int) -> Any:
    """A flat or tiered rate, for requests just over `start` tokens."""
    if not hasattr(rate, "tiers"):
        return rate
    return next((step.price for step in reversed(rate.tiers) if step.start <= start), rate.base)


@functools.cache
def _find(provider: str, endpoint: str, model: str) -> "tuple[ModelInfo, str] | None":
    if provider in LOCAL:
        return None
    import genai_prices

    snapshot = genai_prices.data_snapshot.get_snapshot()
    # A known host sets the price. Behind any other, such as a proxy, the vendor's list price holds.
    vendor = _VENDORS.get(provider, provider.removesuffix("-chat"))
    for provider_id, url in (None, endpoint), (vendor, None):
        try:
            seller = snapshot.find_provider(None, provider_id, url)
        except LookupError:
            continue
        found = seller.find_model(model.lower(), all_providers=snapshot.providers)
        return (found, f"genai-prices {genai_prices.__version__}") if found else None
    return None
