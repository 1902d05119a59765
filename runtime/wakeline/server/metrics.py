"""A runtime's health, and the server's own counts, as Prometheus metrics."""

from collections.abc import Iterator, Mapping
from typing import get_args

import attrs
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from wakeline_actors.model.gate import BreakerState
from wakeline_actors.supervisor.health import Health
from wakeline_journal.records import Tally, Usage

_TOKENS = "fresh_input", "cache_read", "cache_write", "output"
"""The counts of a usage that do not overlap, so that they can be summed."""


@attrs.frozen
class Metrics:
    """A Prometheus collector for one reading of the runtime's health and the server's counts."""

    health: Health
    waiting: int
    responses: Mapping[int, int]

    def collect(self) -> Iterator[Metric]:
        health = self.health
        yield _gauge("sessions_active", "Sessions that are running.", health.active)
        if health.max_active:
            yield _gauge("sessions_active_limit", "The most that may be.", health.max_active)
        yield _gauge("sessions_failing", "Sessions whose actors last failed.", health.failing)
        yield _breakers(health.targets)
        yield _counters("records", "Records committed.", "kind", health.records)
        yield from _spending(health.tally)
        yield _gauge("http_waiting", "Open event streams, and requests that wait.", self.waiting)
        statuses = {str(status): count for status, count in sorted(self.responses.items())}
        yield _counters("http_responses", "Responses begun.", "status", statuses)


def _breakers(targets: Mapping[str, BreakerState]) -> Metric:
    about = "1 for the state of each model target's circuit breaker, and 0 for the others."
    family = GaugeMetricFamily("wakeline_breaker_state", about, labels=["target", "state"])
    for target, present in targets.items():
        for state in get_args(BreakerState):
            family.add_metric([target, state], state == present)
    return family


def _spending(tally: Tally) -> Iterator[Metric]:
    tokens = {kind: getattr(tally.usage or Usage(), kind) for kind in _TOKENS}
    costs = {cost.currency: float(cost.amount) for cost in tally.costs}
    unknown = {"usage": tally.uncounted, "cost": tally.attempts - tally.priced}
    yield CounterMetricFamily("wakeline_attempts", "Attempts to call a model.", tally.attempts)
    yield _counters("tokens", "Tokens that providers reported.", "kind", tokens)
    yield _counters("cost", "What the priced attempts cost.", "currency", costs)
    yield _counters("attempts_unknown", "Attempts that the sums leave out.", "of", unknown)


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"wakeline_{name}", about, value)


def _counters(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    family = CounterMetricFamily(f"wakeline_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
