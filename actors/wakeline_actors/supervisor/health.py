"""How a runtime is doing, for metrics and health checks."""

import collections
from collections.abc import Mapping

import attrs

from wakeline_actors.model.gate import BreakerState
from wakeline_journal.records import Record, Rent, Tally
from wakeline_journal.records.codec import Entry


@attrs.frozen
class Health:
    """A runtime's load, circuit breakers and counts at one moment."""

    active: int
    max_active: int | None
    targets: Mapping[str, BreakerState]
    """By model, with the endpoint and account where two have the same name."""
    failing: int
    """Sessions whose actors failed when they last ran."""
    records: Mapping[str, int]
    """Counts of the records committed since the runtime opened. `tally` covers the same period."""
    tally: Tally


class Counters:
    """Running totals of the records, tokens and costs that this runtime has committed."""

    def __init__(self) -> None:
        self.kinds = collections.defaultdict[type[Record], int](int)
        self.tally = Tally()

    def count(self, entries: list[Entry]) -> None:
        for record, _, _ in entries:
            self.kinds[type(record)] += 1
            if type(record) is Rent:
                tally = self.tally.with_attempt(record.usage)
                self.tally = tally.with_cost(record.cost) if record.cost else tally
