"""The parts of the streams benchmark. Each runs its trials, and gives the rows of a table."""

import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from bench.contenders import VARIANTS, Contender, Peer
from bench.report import rounded
from bench.streams.capacity import LIMIT_MS, find_capacity
from bench.trials import NewProcess, mock_fell_behind, run_job
from bench.workloads import SESSIONS_AT_ONCE, BenchFailed, Figures, Job, Pacing, Workload

TRIO, ASYNCIO = VARIANTS[:2]
LOOPS = {"Trio": TRIO, "asyncio": ASYNCIO}
STAMPED = Pacing(stamped=True)
TURN_SECONDS = 229 * STAMPED.gap


class Load(NamedTuple):
    streams: int
    turns: int = 1
    pacing: Pacing = STAMPED
    ramp: float = 0
    core: int | None = None


CASES = {
    "chat": Load(SESSIONS_AT_ONCE),
    "responses": Load(SESSIONS_AT_ONCE, pacing=STAMPED._replace(dialect="responses")),
    "anthropic": Load(SESSIONS_AT_ONCE, pacing=STAMPED._replace(dialect="anthropic")),
    "http2": Load(SESSIONS_AT_ONCE, pacing=STAMPED._replace(http2=True)),
    "few": Load(5),
    # At S's pace these would be 100,000 events a second, more than the mock can write.
    "many": Load(2000, pacing=STAMPED._replace(gap=0.1, answer_events=100), ramp=6),
    # At S's pace a reply would take 400 seconds.
    "long": Load(5, pacing=STAMPED._replace(gap=0.0004, answer_events=20_000)),
}


@dataclasses.dataclass
class Bench:
    process_of: Callable[[Contender], NewProcess]
    scratch: Path
    scale: float
    cases: list[str]
    peer: Peer
    most_streams: int
    has_failed: bool = False

    def scaled(self, streams: int) -> int:
        return max(1, round(streams * self.scale))

    def run(self, who: Contender, load: Load) -> Figures:
        process = self.process_of(who)
        print(f"{who.name}: {load.streams} streams", file=sys.stderr)
        job = Job(
            driver=who.driver,
            workload=Workload.PACED_STREAMS,
            sessions=load.streams,
            turns=load.turns,
            port=0,
            folder=str(self.scratch),
            pacing=load.pacing,
            ramp=load.ramp,
            core=load.core,
        )
        return run_job(job, process)

    def cells(self, who: Contender, load: Load, *names: str) -> list[str]:
        """The named figures of a trial and an empty note, or else a note of why there are none."""
        try:
            figures = self.run(who, load)
        except BenchFailed as error:
            return [*[""] * len(names), self.report_failure(error)]
        if mock_fell_behind(figures):
            note = f"the mock fell behind: {figures['late_share']:.0%} of its writes were late"
        elif load.pacing.http2 and not figures["http2_calls"]:
            note = "the client did not use HTTP/2"
        else:
            return [*(rounded(figures[name]) for name in names), ""]
        return [*[""] * len(names), note]

    def report_failure(self, error: BenchFailed) -> str:
        print(f"the trial failed: {error}", file=sys.stderr)
        self.has_failed = True
        return "failed"


def first_token(bench: Bench) -> Iterator[list[str]]:
    load = Load(*Workload.PACED_STREAMS.size(bench.scale))
    yield [f"Delay of the first token, {load.streams} streams", "p50, ms", "p99, ms", "Note"]
    for name, variant in LOOPS.items():
        yield [name, *bench.cells(variant, load, "first_p50_ms", "first_p99_ms")]


def one_stream(bench: Bench) -> Iterator[list[str]]:
    yield ["Delay of all text, one stream", "p50, ms", "p99, ms", "Most, ms", "Note"]
    for name, variant in LOOPS.items():
        yield [name, *bench.cells(variant, Load(1), "text_p50_ms", "text_p99_ms", "text_max_ms")]


def untuned(bench: Bench) -> Iterator[list[str]]:
    settings = ["Streams", "Events an answer", "Mean gap, ms"]
    yield ["Under asyncio", *settings, "Calls per CPU-second", "Delay of text, p99, ms", "Note"]
    for name in bench.cases:
        load = CASES[name]._replace(streams=bench.scaled(CASES[name].streams))
        sizes = [
            f"{load.streams:,}",
            f"{load.pacing.answer_events:,}",
            f"{1000 * load.pacing.gap:g}",
        ]
        yield [name, *sizes, *bench.cells(ASYNCIO, load, "calls_per_cpu_s", "text_p99_ms")]


def capacity(bench: Bench) -> Iterator[list[str]]:
    yield [f"Live streams on one core, p95 within {LIMIT_MS} ms", "Held", "Not held", "Note"]
    yield ["Wakeline, under asyncio", *_capacity_cells(bench, ASYNCIO)]
    yield [bench.peer.title, *_capacity_cells(bench, bench.peer)]


def _capacity_cells(bench: Bench, who: Contender) -> list[str]:
    trial = functools.partial(_steady_trial, bench, who)
    try:
        found = find_capacity(trial, bench.scaled(SESSIONS_AT_ONCE), bench.most_streams)
    except BenchFailed as error:
        return ["", "", bench.report_failure(error)]
    if found.not_held is None:
        return [f"at least {found.held:,}", "", "the search stopped at --most"]
    if found.is_mock_limit:
        return [f"at least {found.held:,}", "", f"the mock fell behind at {found.not_held:,}"]
    return [f"{found.held:,}", f"{found.not_held:,}", ""]


def _steady_trial(bench: Bench, who: Contender, streams: int) -> Figures:
    """The starts are spread over one turn, so that during the next every phase has its share."""
    core = max(os.sched_getaffinity(0)) if sys.platform == "linux" else None
    figures = bench.run(who, Load(streams, turns=2, ramp=TURN_SECONDS, core=core))
    delay, late = rounded(figures["text_p95_ms"]), figures["late_share"]
    print(f"  p95 {delay} ms; {late:.1%} of the mock's writes were late", file=sys.stderr)
    return figures


PARTS = {"a": first_token, "b": one_stream, "c": untuned, "d": capacity}
