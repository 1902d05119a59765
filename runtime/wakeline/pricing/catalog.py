"""What one runtime knows about its models: their prices and their windows."""

import logging
from collections.abc import Mapping

import msgspec
import trio

from wakeline.pricing.lookup import listing_of, may_be_listed
from wakeline.providers import HttpModel
from wakeline.providers.survey import Survey
from wakeline_actors.core.compaction.budget import ASSUMED_WINDOW
from wakeline_actors.model.protocol import Model
from wakeline_actors.subscribers.meter.prices import Price
from wakeline_journal.records import Target

log = logging.getLogger("wakeline")

_ASKS = 3
"""How often a server is asked while it is starting, or has yet to load the model."""


class Catalog:
    def __init__(self, own: Mapping[str, Price] | None = None) -> None:
        self._own = own or {}
        self._targets: dict[int, Target] = {}
        self._models: dict[int, Model] = {}
        """Held, so that no other model can come to have the same id."""
        self._turns: dict[str, trio.Lock] = {}
        self._asked: dict[int, int] = {}
        self._reticent: set[str] = set()
        """The endpoints that were asked once, and told nothing."""

    def price(self, target: Target, time: float, tier: str | None = None) -> Price | None:
        if self._own and (own := self._own.get(target.label) or self._own.get(target.model)):
            return own
        return listing_of(target).price(time, tier)

    async def resolve(self, model: Model) -> Target:
        """The target with its window: as configured, else as its server says, else as listed."""
        if known := self._targets.get(id(model)):
            return known
        self._models[id(model)] = model
        async with self._turns.setdefault(model.target.endpoint, trio.Lock()):
            return self._targets.get(id(model)) or await self._look_up(model)

    async def _look_up(self, model: Model) -> Target:
        if not isinstance(model, HttpModel):
            window = await _window_of(model.target)
            self._targets[id(model)] = msgspec.structs.replace(model.target, window=window)
            return self._targets[id(model)]
        given, told = model.target, await self._survey(model)
        self_hosted = given.self_hosted or told.self_hosted
        window = await _window_of(model.choices.target(given.window or told.window, self_hosted))
        target = model.choices.target(window, self_hosted)
        asked = self._asked[id(model)] = self._asked.get(id(model), 0) + 1
        if asked == _ASKS or not (told.starting or (told.self_hosted and not window)):
            self._targets[id(model)] = target
        if not window and asked == 1:
            log.warning(
                "%s has no known window: %s tokens are assumed until it overflows; give one",
                target.label,
                f"{ASSUMED_WINDOW:,}",
            )
        return target

    async def _survey(self, model: HttpModel) -> Survey:
        target = model.target
        if (target.window and target.self_hosted) or target.endpoint in self._reticent:
            return Survey()
        told = await model.survey()
        if not (told.forthcoming or told.starting):
            self._reticent.add(target.endpoint)
        return told


async def _window_of(target: Target) -> int | None:
    if not may_be_listed(target):
        return target.window
    # Also where the window is known, this reads the listing off the loop, for `price`.
    listing = await trio.to_thread.run_sync(listing_of, target)
    return target.window or listing.window
