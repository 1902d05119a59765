"""The order of trials. Contenders take turns, so that a slow spell falls on all alike."""

import dataclasses
from collections.abc import Iterator, Sequence

from bench.contenders import Contender
from bench.workloads import Workload


@dataclasses.dataclass(frozen=True)
class Trial:
    contender: Contender
    workload: Workload
    round: int | None
    """From 1. A trial without one only prepares for others, and its figures are dropped."""

    def __str__(self) -> str:
        stage = f"round {self.round}" if self.round else "preparing"
        return f"{stage}: {self.workload}, {self.contender.name}"


def schedule(
    contenders: Sequence[Contender], workloads: Sequence[Workload], repeat: int
) -> Iterator[Trial]:
    for contender in contenders:
        yield Trial(contender, Workload.COLD_START, None)  # fills the page cache
        reopens = Workload.REOPEN in workloads and Workload.REOPEN in contender.workloads
        if reopens and Workload.LONG_SESSION not in workloads:
            yield Trial(contender, Workload.LONG_SESSION, None)
    for number in range(repeat):
        first = number % len(contenders)
        for workload in sorted(set(workloads)):
            for contender in [*contenders[first:], *contenders[:first]]:
                if workload in contender.workloads:
                    yield Trial(contender, workload, number + 1)
