"""What all sessions share about one model target: its breaker, and its caps on calls."""

import logging
from collections.abc import Sequence

import trio

from wakeline_actors.model.protocol import Model
from wakeline_actors.supervisor import breaker
from wakeline_actors.supervisor.health import BreakerState

log = logging.getLogger("wakeline")


class Gate:
    def __init__(self, label: str, concurrency: int | None, rpm: float | None) -> None:
        self.label = label
        self.breaker = breaker.CLOSED
        self.probing = False
        self._slots = trio.Semaphore(concurrency) if concurrency else None
        self._spacing = 60 / rpm if rpm else 0.0
        self._next_start = float("-inf")
        self._starting = trio.StrictFIFOLock()

    @property
    def is_open(self) -> bool:
        return self.breaker.until is not None

    @property
    def state(self) -> BreakerState:
        return "closed" if not self.is_open else "half_open" if self.probing else "open"

    def admits(self) -> bool:
        if not self.is_open:
            return True
        return not self.probing and breaker.allows(self.breaker, trio.current_time())

    def may_queue(self) -> bool:
        return bool(self._slots or self._spacing) or self._next_start > trio.current_time()

    async def enter(self) -> bool:
        """Wait for a turn. False if the breaker opened meanwhile; otherwise `leave` must follow."""
        if self._slots:
            await self._slots.acquire()
        entered = False
        try:
            if self.may_queue():
                await self._pace()
            entered = self.admits()
        finally:
            if not entered and self._slots:
                self._slots.release()
        self.probing |= entered and self.is_open
        return entered

    async def _pace(self) -> None:
        async with self._starting:
            while self.admits() and self._next_start > trio.current_time():  # noqa: ASYNC110
                await trio.sleep_until(self._next_start)  # a throttle may move it meanwhile
            if self.admits():
                self._next_start = trio.current_time() + self._spacing

    def leave(self, *, probe: bool) -> None:
        self.probing &= not probe
        if self._slots:
            self._slots.release()

    def throttled(self, seconds: float) -> None:
        self._next_start = max(self._next_start, trio.current_time() + seconds)

    def succeeded(self) -> None:
        if self.is_open:
            log.info("%s answers again; its circuit breaker is closed", self.label)
        self.breaker = breaker.CLOSED

    def failed(self, cause: str, *, probe: bool) -> None:
        """A call used up its attempts here."""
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
