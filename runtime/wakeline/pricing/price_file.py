"""Reads a user's price file: TOML or JSON, per million tokens, with a version and a currency."""

import datetime
import json
import os
import re
import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import msgspec

from wakeline_actors.subscribers.meter.prices import Price, Rates
from wakeline_journal.errors import InputTooLarge, InvalidInput

MAX_BYTES = 10_000_000
_CACHE_RATES = ("cache_read", "cache_write", "cache_write_1h")


class _Rates(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    input: Decimal
    output: Decimal
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None
    cache_write_1h: Decimal | None = None


class _Tier(_Rates, kw_only=True):
    above: Annotated[int, msgspec.Meta(gt=0)]


class _Model(_Rates, kw_only=True):
    tiers: list[_Tier] = []
    fees: dict[str, Decimal] = {}


class _File(msgspec.Struct, forbid_unknown_fields=True):
    version: Any
    currency: str
    models: dict[str, Any]


def read_price_file(path: str | os.PathLike[str]) -> dict[str, Price]:
    """Prices by `provider:model`, or by a model's name alone."""
    file = Path(path).expanduser()
    try:
        if file.stat().st_size > MAX_BYTES:
            raise InputTooLarge(f"it is over the limit of {MAX_BYTES:,} bytes")
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix.lower() == ".json":
            parsed = json.loads(text, parse_float=Decimal, object_pairs_hook=_without_repeats)
        else:
            parsed = tomllib.loads(text, parse_float=Decimal)
        return _prices(msgspec.convert(parsed, _File), file.name)
    except UnicodeDecodeError:
        raise InvalidInput(f"price file {file} is not UTF-8; save it as that") from None
    except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
        form = "JSON" if isinstance(error, json.JSONDecodeError) else "TOML"
        raise InvalidInput(f"price file {file}: it is not valid {form}: {error}") from None
    except (OSError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidInput(f"price file {file}: {cause}") from None


def _prices(file: _File, name: str) -> dict[str, Price]:
    currency = file.currency.strip().upper()
    if not re.fullmatch("[A-Z]{3}", currency):
        raise ValueError(f"currency must be a code such as USD; got {file.currency!r}")
    if not isinstance(file.version, str | int | Decimal | datetime.date) or file.version == "":
        raise ValueError("version must be a text, a number or a date")
    prices = {}
    for model, table in file.models.items():
        try:
            given = msgspec.convert(table, _Model, strict=False)
            tiers = _tiers(given)
            _check_amounts(given.fees)
        except ValueError as error:
            advice = " (a name with a dot in it needs quotes)" * _is_nested(table)
            raise ValueError(f"model {model!r}: {error}{advice}") from None
        if model.strip() in prices:
            raise ValueError(f"model {model!r} is there twice")
        source = f"{name} {str(file.version).strip()}"
        prices[model.strip()] = Price(tiers, currency, source, given.fees)
    return prices


def _tiers(model: _Model) -> tuple[Rates, ...]:
    if len({tier.above for tier in model.tiers}) < len(model.tiers):
        raise ValueError("two tiers begin at the same size")
    for tier in model.tiers:
        for rate in _CACHE_RATES:
            if getattr(model, rate) is not None and getattr(tier, rate) is None:
                raise ValueError(f"the tier above {tier.above:,} needs its own {rate}")
    tiers = sorted(model.tiers, key=lambda tier: tier.above)
    return _rates(model, 0), *(_rates(tier, tier.above) for tier in tiers)


def _rates(given: _Rates, above: int) -> Rates:
    rates = {name: getattr(given, name) for name in _Rates.__struct_fields__}
    _check_amounts(rates)
    return Rates.of(above=above, **rates)


def _check_amounts(amounts: Mapping[str, Decimal | None]) -> None:
    for name, amount in amounts.items():
        if amount is not None and not (amount.is_finite() and 0 <= amount < 10**12):
            raise ValueError(f"{name} must be a number of 0 or more; got {amount}")


def _is_nested(table: object) -> bool:
    return isinstance(table, dict) and any(
        isinstance(value, dict) for key, value in table.items() if key != "fees"
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"{key!r} is there twice")
        table[key] = value
    return table
