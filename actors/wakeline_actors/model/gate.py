"""What all sessions share about one model target: its breaker, and its caps on calls."""

import logging
from collections.abc import Sequence
from typing import Literal

import trio

from wakeline_actors.core import breaker
from wakeline_actors.model.protocol import Model

log = logging.getLogger("wakeline")

BreakerState = Literal["closed", "open", "half_open"]
_THROTTLE_SPACING = 0.05


class Gate:
    """The circuit breaker, concurrency cap and rate limit of one model target."""

    def __init__(self, label: str, concurrency: int | None, rpm: float | None) -> None:
        self.label = label
        self.breaker = breaker.CLOSED
        self.probing = False
        self.answers = 0
        self._slots = trio.Semaphore(concurrency) if concurrency else None
        self._spacing = 60 / rpm if rpm else 0.0
        self._throttle_spacing = 0.0
        """Extra spacing after a throttle, so that waiting calls do not all start at once.
        """
        self._next_start = float("-inf")
        self._resume = float("-inf")
        self._starting = trio.StrictFIFOLock()

    @property
    def is_open(self) -> bool:
        return self.breaker.until is not None

    @property
    def state(self) -> BreakerState:
        return "closed" if not self.is_open else "half_open" if self.probing else "open"

    @property
    def wait(self) -> float:
        """Seconds for which the server has asked to be left alone."""
        return self._resume - trio.current_time()

    def may_queue(self) -> bool:
        return bool(self._slots or self._spacing or self._throttle_spacing) or self.wait > 0

    def admits(self, patience: float) -> bool:
        if not self.is_open:
            return self.wait <= patience
        is_due = breaker.allows(self.breaker, trio.current_time())
        return is_due and not self.probing and self.wait <= patience

    async def enter(self, patience: float) -> bool:
        """Wait for a turn. False if it stops admitting meanwhile; otherwise `leave` must follow."""
        if self._slots:
            await self._slots.acquire()
        entered = False
        try:
            if self.may_queue():
                await self._pace(patience)
            entered = self.admits(patience)
        finally:
            if not entered and self._slots:
                self._slots.release()
        self.probing |= entered and self.is_open
        return entered

    async def _pace(self, patience: float) -> None:
        async with self._starting:
            while self.admits(patience):
                start = max(self._next_start, self._resume)  # a throttle may move it as we sleep
                if start <= trio.current_time():
                    self._next_start = trio.current_time() + max(
                        self._spacing, self._throttle_spacing
                    )
                    return
                await trio.sleep_until(start)

    def leave(self, *, probe: bool) -> None:
        self.probing &= not probe
        if self._slots:
            self._slots.release()

    def throttled(self, seconds: float) -> None:
        self._resume = max(self._resume, trio.current_time() + seconds)
        self._throttle_spacing = _THROTTLE_SPACING

    def succeeded(self) -> None:
        if self.is_open:
            log.info("%s answers again; its circuit breaker is closed", self.label)
        self.breaker = breaker.CLOSED
        self.answers += 1
        self._throttle_spacing = (
            self._throttle_spacing * 0.9 if self._throttle_spacing > _THROTTLE_SPACING / 50 else 0.0
        )

    def failed(self, cause: str, *, probe: bool) -> None:
        """Count a failure against the breaker: a call has used up its attempts on this target."""
        if self.is_open and not probe:
            return  # it began before the breaker opened, and tells nothing new
        self.breaker = breaker.after_failure(self.breaker, trio.current_time(), cause)
        if self.is_open:
            log.warning("%s gets no calls for %g s: %s", self.label, self.breaker.cooldown, cause)


def gates_for(models: Sequence[Model]) -> dict[str, Gate]:
    """One gate for each identity. Where models of one identity differ, the tightest caps hold."""
    gates = {}
    for target in {model.target.identity: model.target for model in models}.values():
        alike = [model for model in models if model.target.identity == target.identity]
        concurrency = min((m.concurrency for m in alike if m.concurrency), default=None)
        rpm = min((m.rpm for m in alike if m.rpm), default=None)
        gates[target.identity] = Gate(target.label, concurrency, rpm)
    return gates
