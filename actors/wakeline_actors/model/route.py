"""The policy for one model call: when to try again, when to fall back, and when to give up."""

import random
from collections.abc import Mapping

import attrs
import trio

from wakeline_actors.model.gate import Gate
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Fault

_RECHECK_SECONDS = 0.25


@attrs.frozen(kw_only=True)
class Retry:
    """How an agent rides out a provider's failures."""

    attempts: int = 5
    """For each call, on each target."""
    delay: float = 0.5
    """Seconds before the second attempt. It doubles each time, less up to half as jitter."""
    max_delay: float = 30.0
    patience: float = 120.0
    """The longest wait for a server's `Retry-After`, or for a probe when every target is open."""

    def __attrs_post_init__(self) -> None:
        if self.attempts < 1 or min(self.delay, self.max_delay, self.patience) < 0:
            raise InvalidInput(f"{self} needs at least 1 attempt, and no negative time")


class NoRoute(Exception):
    """The call cannot be made. The message says why."""


class Route:
    """One call's way along a chain of targets. Each `enter` is followed by one `leave`.

    A `spare` call is one that the session can do without, such as a summary. It gets one attempt
    on each target, waits for no probe, and its failures open no target's breaker.
    """

    def __init__(self, chain: Mapping[int, Gate], retry: Retry, *, spare: bool = False) -> None:
        self.label = ""
        """The label of the target that was entered last."""
        self._spare = spare
        self._chain = chain
        self._retry = retry
        self._attempts: dict[int, int] = {}
        self._answers: dict[int, int] = {}
        """How many calls each target had answered when it last throttled this one."""
        self._exhausted: dict[int, str] = {}
        self._back_off: tuple[int, float] | None = None
        self._deadline: float | None = None
        self._probe = False

    def may_wait(self) -> bool:
        first = next(iter(self._chain.values()))
        return bool(self._attempts) or first.is_open or first.may_queue()

    async def enter(self) -> int:
        """Wait until an attempt may be made, and say on which target. Raises NoRoute."""
        while True:
            target = next(filter(self._is_usable, self._chain), None)
            if target is None:
                await self._wait_for_probe()
            elif self._back_off and self._back_off[0] == target:
                await trio.sleep_until(self._back_off[1])
                self._back_off = None
            elif await self._chain[target].enter(self._retry.patience):
                self._probe = self._chain[target].is_open
                self.label = self._chain[target].label
                return target

    def leave(self, target: int, error: ModelError | None, *, answered: bool) -> None:
        gate = self._chain[target]
        if answered:
            gate.succeeded()
        elif error and error.fault in (Fault.RETRYABLE, Fault.THROTTLED):
            self._failed(target, gate, error)
        gate.leave(probe=self._probe)

    def why(self, target: int) -> str:
        """Why the attempt goes to this target, and to none before it."""
        passed = [self._why_unusable(index) for index in self._chain if index < target]
        return "; ".join(passed) or "it is the first choice, and may be called again"

    def explain(self, target: int, refusal: str) -> str:
        """A fatal error, with what had brought the call to that target."""
        before = f" (called because {self.why(target)})" if target > min(self._chain) else ""
        return f"{self._chain[target].label}: {refusal}{before}"

    def _is_usable(self, target: int) -> bool:
        return target not in self._exhausted and self._chain[target].admits(self._retry.patience)

    def _why_unusable(self, target: int) -> str:
        gate = self._chain[target]
        if target in self._exhausted:
            return f"{gate.label} {self._exhausted[target]}"
        if gate.is_open:
            return f"{gate.label} has its circuit breaker open: {gate.breaker.cause}"
        return f"{gate.label} has asked for a wait of {gate.wait:.0f} s more"

    def _failed(self, target: int, gate: Gate, error: ModelError) -> None:
        retry, asked = self._retry, error.retry_after
        if error.fault is Fault.THROTTLED:
            gate.throttled(asked or 0)
            # A target that answers others meanwhile is only busy, and our turn will come.
            if self._answers.setdefault(target, gate.answers) != gate.answers and not self._spare:
                self._answers[target] = gate.answers
                self._attempts[target] = max(0, self._attempts.get(target, 0) - 1)
        made = self._attempts[target] = self._attempts.get(target, 0) + 1
        too_long = asked is not None and asked > retry.patience
        is_failing = error.fault is Fault.RETRYABLE
        if made >= retry.attempts or too_long or (is_failing and (self._probe or self._spare)):
            what = f"asked for a wait of {asked:g} s" if too_long else f"failed attempt {made}"
            self._exhausted[target] = f"{what}: {error}"
            if is_failing and (self._probe or not self._spare):
                gate.failed(str(error), probe=self._probe)
        elif asked != 0 or made > 1:
            delay = min(retry.delay * 2 ** min(made - 1, 32), retry.max_delay)
            wait = max(delay * random.uniform(0.5, 1), (asked or 0) * random.uniform(1, 1.2))
            self._back_off = target, trio.current_time() + wait

    async def _wait_for_probe(self) -> None:
        now = trio.current_time()
        if self._deadline is None:
            self._deadline = now + self._retry.patience
        probes = [gate.breaker.until for gate in self._chain.values()]
        times = [time for time in probes if time is not None]
        if self._spare or len(times) < len(probes) or max(now, min(times)) >= self._deadline:
            raise NoRoute("; ".join(map(self._why_unusable, self._chain)))
        self._exhausted.clear()
        self._attempts.clear()
        await trio.sleep(_RECHECK_SECONDS)  # someone else's probe may close a breaker at any time
