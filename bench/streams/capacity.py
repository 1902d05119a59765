"""Searches for the most live streams that a runtime holds before its text is too late."""

from collections.abc import Callable
from typing import NamedTuple

from bench.trials import mock_fell_behind
from bench.workloads import Figures

LIMIT_MS = 100
"""For the 95th percentile of the delay of text."""
BISECTIONS = 2


class Capacity(NamedTuple):
    held: int
    """The most streams that were held, or 0."""
    not_held: int | None
    """The fewest that were not, if the search reached such a number."""
    is_mock_limit: bool
    """Whether the mock fell behind at `not_held`, which then says nothing about the runtime."""


def find_capacity(trial: Callable[[int], Figures], start: int, most: int) -> Capacity:
    """Double from `start`, or halve if that is too many, and then bisect."""

    def narrow(found: Capacity, streams: int) -> Capacity:
        figures = trial(streams)
        is_behind = mock_fell_behind(figures)
        if is_behind or figures["text_p95_ms"] > LIMIT_MS:
            return Capacity(found.held, streams, is_behind)
        return found._replace(held=streams)

    found = narrow(Capacity(0, None, False), min(start, most))
    while found.not_held is None and found.held < most:
        found = narrow(found, min(2 * found.held, most))
    while not found.held and found.not_held and found.not_held > 1:
        found = narrow(found, found.not_held // 2)
    for _ in range(BISECTIONS):
        if found.not_held and found.not_held - found.held > 1:
            found = narrow(found, (found.held + found.not_held) // 2)
    return found
