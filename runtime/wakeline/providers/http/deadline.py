"""How long a server may be silent, and what is said when it has been."""

import math

import attrs
import trio

from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault

_LONGEST_REPLY = 7200.0
"""Without it, a server that only sends keep-alives would hold a session for ever."""
CONNECT_SECONDS = 15
_LINGER = 0.5
"""After the last event, for the end that lets a connection be used again."""


@attrs.frozen
class Timeouts:
    """In seconds. The first two are infinite where the user wants none."""

    first_byte: float
    idle: float
    whole: float

    @classmethod
    def of(cls, first_byte: float | None, idle: float | None) -> "Timeouts":
        whole = max(_LONGEST_REPLY, first_byte or 0, idle or 0)
        return cls(first_byte or math.inf, idle or math.inf, whole)

    @property
    def connect(self) -> float:
        return min(self.first_byte, CONNECT_SECONDS)

    @property
    def error_body(self) -> float:
        return min(self.idle, 5)


class Deadline:
    """Of one exchange, from now. Its scope is cancelled unless bytes keep coming."""

    def __init__(self, timeouts: Timeouts) -> None:
        now = trio.current_time()
        self._timeouts = timeouts
        self._end = now + timeouts.whole
        self._next_move = -math.inf
        self.scope = trio.CancelScope(deadline=min(now + timeouts.first_byte, self._end))
        self.is_met = self._is_refused = False

    def extend(self) -> None:
        """Moving a deadline costs more than decoding an event, so it moves in steps."""
        if (now := trio.current_time()) >= self._next_move:
            self._next_move = now + min(self._timeouts.idle / 100, 1)
            self.scope.deadline = min(self._next_move + self._timeouts.idle, self._end)

    def meet(self) -> None:
        """All that is needed has come."""
        self.is_met = True
        self.scope.deadline = trio.current_time() + _LINGER

    def await_error_body(self) -> None:
        """The response is a refusal, whose body gets a short time in all."""
        if not self._is_refused:
            self._is_refused = True
            self.scope.deadline = trio.current_time() + self._timeouts.error_body

    def failure(self) -> ModelError:
        return ModelError(Fault.RETRYABLE, self._silence())

    def _silence(self) -> str:
        timeouts, has_begun = self._timeouts, self._next_move > -math.inf
        if not has_begun and timeouts.first_byte <= timeouts.whole:
            return f"sent no reply in {timeouts.first_byte:g} s (first_byte_timeout)"
        if self.scope.deadline < self._end:
            return f"was silent for {timeouts.idle:g} s in mid-reply (idle_timeout)"
        return f"was not done in {timeouts.whole:g} s"
