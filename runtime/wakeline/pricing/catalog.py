"""What one runtime knows about its models: their prices and their windows."""

import logging
from collections.abc import Mapping

import msgspec
import trio

from wakeline.pricing import library
from wakeline_actors.compactor.budget import ASSUMED_WINDOW
from wakeline_actors.meter.prices import Price
from wakeline_actors.model.protocol import Model
from wakeline_journal.records.definition import Target

log = logging.getLogger("wakeline")

_PERIOD = 900
"""Seconds. List prices change at midnight, or by the time of day, on a quarter of an hour."""
_ASKS = 3
"""How often a server is asked for its window. Some know it only once the model is loaded."""


class Catalog:
    def __init__(self, own: Mapping[str, Price] | None = None) -> None:
        self._own = own or {}
        self._listed: dict[tuple[str, str, str, str | None], tuple[float, Price | None]] = {}
        self._targets: dict[int, Target] = {}
        self._turns: dict[int, trio.Lock] = {}
        self._asked: dict[int, int] = {}

    def price(self, target: Target, time: float, tier: str | None = None) -> Price | None:
        if self._own and (own := self._own.get(target.label) or self._own.get(target.model)):
            return own
        key, period = (target.provider, target.endpoint, target.model, tier), time // _PERIOD
        known = self._listed.get(key)
        if known is None or known[0] != period:
            known = self._listed[key] = period, library.listed_price(target, time, tier)
        return known[1]

    async def resolve(self, model: Model) -> Target:
        """The target with its window: as configured, else as listed, else as its server says."""
        key = id(model)
        if key not in self._targets:
            async with self._turns.setdefault(key, trio.Lock()):
                if key not in self._targets:
                    await self._look_up(model)
        return self._targets.get(key, model.target)

    async def _look_up(self, model: Model) -> None:
        target, discover = model.target, getattr(model, "discover_window", None)
        listed = None
        if target.provider not in library.LOCAL:  # loads the library off the loop, for `price` too
            listed = await trio.to_thread.run_sync(library.listed_window, target)
        window = target.window or listed or (await discover() if discover else None)
        asked = self._asked[id(model)] = self._asked.get(id(model), 0) + 1
        if window or not discover or asked == _ASKS:
            self._targets[id(model)] = msgspec.structs.replace(target, window=window)
        if discover and not window and asked == 1:
            log.warning(
                "%s has no known window: %s tokens are assumed until it overflows; give one",
                target.label,
                f"{ASSUMED_WINDOW:,}",
            )
