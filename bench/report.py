"""Turns the trials' figures into medians and ratios, as Markdown or as JSON."""

import dataclasses
import json
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from bench.contenders import VARIANTS, Contender, Peer
from bench.workloads import Figures, Workload

Samples: TypeAlias = Mapping[tuple[Contender, Workload], Sequence[Figures | None]]
"""The figures of each round, or None where the trial failed."""


class Measure(NamedTuple):
    workload: Workload
    figure: str
    title: str
    more_is_better: bool = False
    first_variant: str = VARIANTS[0].name
    """The variant whose row comes first."""


MEASURES = (
    Measure(
        Workload.PACED_STREAMS,
        "calls_per_cpu_s",
        "calls per CPU-second",
        more_is_better=True,
        first_variant="asyncio",
    ),
    Measure(Workload.MANY_SESSIONS, "calls_per_cpu_s", "calls per CPU-second", more_is_better=True),
    Measure(Workload.MANY_SESSIONS, "peak_mb", "peak memory, MB"),
    Measure(Workload.LONG_SESSION, "first_cpu_ms", "CPU ms per call, first ten turns"),
    Measure(Workload.LONG_SESSION, "last_cpu_ms", "CPU ms per call, last ten turns"),
    Measure(Workload.LONG_SESSION, "disk_per_payload", "bytes on disk ÷ payload"),
    Measure(Workload.REOPEN, "reopen_ms", "reopen and read the history, ms"),
    Measure(Workload.COLD_START, "process_s", "cold start, s"),
)


class Setting(NamedTuple):
    python: str
    platform: str
    cpus: int | None
    scale: float
    repeat: int
    versions: dict[str, str]


@dataclasses.dataclass(frozen=True)
class Line:
    """One measure of one variant, beside the peers. Its dicts are by contender's name."""

    title: str
    figure: str
    variant: str
    samples: dict[str, list[float | None]]
    medians: dict[str, float | None]
    ratio: float | None
    """To the best peer; above 1, Wakeline is ahead. None if any trial of the line failed."""


def compare(samples: Samples, peers: Sequence[Peer]) -> Iterator[Line]:
    for measure in MEASURES:
        for variant in sorted(VARIANTS, key=lambda each: each.name != measure.first_variant):
            if (variant, measure.workload) not in samples:
                continue
            contenders: list[Contender] = [variant, *peers]
            values = {
                each.name: [_figure(one, measure) for one in samples[each, measure.workload]]
                for each in contenders
            }
            medians = {name: _median(rounds) for name, rounds in values.items()}
            is_first = variant.name == measure.first_variant
            qualifier = variant.qualifier or ("" if is_first else "under Trio")
            title = ", ".join(filter(None, [measure.workload, measure.title, qualifier]))
            ratio = _ratio(list(medians.values()), measure.more_is_better)
            yield Line(title, measure.figure, variant.name, values, medians, ratio)


def as_json(setting: Setting, lines: Sequence[Line]) -> str:
    report = {**setting._asdict(), "lines": [dataclasses.asdict(line) for line in lines]}
    return json.dumps(report, indent=2)


def as_markdown(setting: Setting, lines: Sequence[Line], peers: Sequence[Peer]) -> str:
    titles = [f"{peer.title} {setting.versions[peer.name]}" for peer in peers]
    rows = [
        ["Measure", "Wakeline", *titles, "Against the best peer"],
        ["---", *["---:"] * (len(peers) + 2)],
    ]
    for line in lines:
        medians = ["failed" if m is None else rounded(m) for m in line.medians.values()]
        ratio = "" if line.ratio is None else f"{rounded(line.ratio)}\N{MULTIPLICATION SIGN}"
        rows.append([line.title, *medians, ratio])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return (
        f"{table}\n\nMedians of {setting.repeat}, at scale {setting.scale:g}. "
        f"Python {setting.python} on {setting.platform}, with {setting.cpus} CPUs."
    )


def rounded(value: float) -> str:
    """To three digits, or to a whole number if that has more."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value or 1)))}f}"


def _figure(figures: Figures | None, measure: Measure) -> float | None:
    return None if figures is None else figures[measure.figure]


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if len(known) == len(values) else None


def _ratio(medians: Sequence[float | None], more_is_better: bool) -> float | None:
    """Of the first to the best of the rest."""
    known = [median for median in medians if median is not None]
    if len(known) < max(2, len(medians)):
        return None
    ours, *theirs = known
    return ours / max(theirs) if more_is_better else min(theirs) / ours
