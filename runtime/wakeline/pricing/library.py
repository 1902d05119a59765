"""Reads the data that comes with genai-prices. It is imported on first need, and stays offline."""

import datetime
import functools
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from wakeline_actors.meter.prices import Price, Rates
from wakeline_journal.records.definition import Target

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_LOCAL = frozenset({"scripted", "ollama", "llamacpp", "vllm"})
_VENDORS = {"gemini": "google", "xai": "x-ai"}
_FEES = {
    "web_search": "web_searches_kcount",
    "file_search": "storage_searches_kcount",
    "code_execution": "code_executions_kcount",
}
_KEYS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


def may_be_listed(target: Target) -> bool:
    """What runs on the user's own machine is not, whatever the model is called."""
    return not (target.self_hosted or target.provider in _LOCAL)


def listed_window(target: Target) -> int | None:
    found = _listing(target)
    return found[0].context_window if found else None


def listed_price(target: Target, time: float, tier: str | None) -> Price | None:
    found = _listing(target)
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
    fees = {name: _above(getattr(listed, key), 0) for name, key in _FEES.items()}
    return Price(tiers, "USD", source, {name: it for name, it in fees.items() if it is not None})


def _listing(target: Target) -> "tuple[ModelInfo, str] | None":
    return _find(target.provider, target.endpoint, target.model) if may_be_listed(target) else None


def _above(rate: Any, start: int) -> Any:
    """A flat or tiered rate, for requests just over `start` tokens."""
    if not hasattr(rate, "tiers"):
        return rate
    return next((step.price for step in reversed(rate.tiers) if step.start <= start), rate.base)


@functools.cache
def _find(provider: str, endpoint: str, model: str) -> "tuple[ModelInfo, str] | None":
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
