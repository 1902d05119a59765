"""What one runtime knows about its models: their prices and their windows."""

import logging
from collections.abc import Mapping

import msgspec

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
        self._asked: dict[int, int] = {}

    def price(self, target: Target, time: float, tier: str | None = None) -> Price | None:
        if self._own and (own := self._own.get(target.label) or self._own.get(target.model)):
            return own
        key, period = (target.provider, target.endpoint, target.model, tier), time // _PERIOD
        known = self._listed.get(key)
        if known is None or known[0] != period:
            known = self._listed[key] = period, library.listed_price(target, time, tier)
        return known[1]

    def prepare(self, model: Model, time: float) -> None:
        """Do the slow part of a first look-up. It blocks."""
        target = model.target
        self.price(target, time)
        if window := target.window or library.listed_window(target):
            self._targets[id(model)] = msgspec.structs.replace(target, window=window)

    async def resolve(self, model: Model) -> Target:
        """The target with its window: as configured, else as listed, else as its server says."""
        if target := self._targets.get(id(model)):
            return target
        asked = self._asked[id(model)] = self._asked.get(id(model), 0) + 1
        discover = getattr(model, "discover_window", None)
        if discover and asked <= _ASKS and (window := await discover()):
            self._targets[id(model)] = msgspec.structs.replace(model.target, window=window)
        elif discover and asked == 1:
            log.warning(
                "%s has no known window: %s tokens are assumed until it overflows; set window=",
                model.target.label,
                f"{ASSUMED_WINDOW:,}",
            )
        return self._targets.get(id(model), model.target)
