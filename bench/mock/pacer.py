"""Sends the writes of every stream on schedule, and counts those that were late."""

import asyncio
import heapq
import itertools
import random
import time
from collections.abc import Iterator
from typing import TypeAlias

from bench.mock.response import Response
from bench.workloads import Figures

LATE_SECONDS = 0.01

Writes: TypeAlias = Iterator[tuple[bytes, bool]]
"""The events of each write, made just before it is sent, and whether it is the last."""


class Pacer:
    """One heap and one timer serve all streams, since a timer for each write costs too much."""

    def __init__(self) -> None:
        self._queue: list[tuple[float, int, Writes, Response, float]] = []
        self._numbers = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self._writes = self._late = 0

    def play(self, writes: Writes, stream: Response, gap: float) -> None:
        """Send the first write now, and each other about `gap` seconds after the one before."""
        self._write(time.monotonic(), next(self._numbers), writes, stream, gap)
        self._set_timer()

    def figures(self) -> Figures:
        return {"writes": self._writes, "late_share": self._late / max(1, self._writes)}

    def _write(self, due: float, number: int, writes: Writes, stream: Response, gap: float) -> None:
        events, is_last = next(writes)
        stream.send(events, is_last)
        self._writes += 1
        self._late += time.monotonic() - due > LATE_SECONDS
        if not is_last:
            # Counted from when it was due, so that lateness adds up if the mock cannot keep up.
            due += gap * (0.5 + random.random())
            heapq.heappush(self._queue, (due, number, writes, stream, gap))

    def _write_due(self) -> None:
        now = time.monotonic()
        while self._queue and self._queue[0][0] <= now:
            self._write(*heapq.heappop(self._queue))
        self._set_timer()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._queue:
            self._timer = asyncio.get_running_loop().call_at(self._queue[0][0], self._write_due)
