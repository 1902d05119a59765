"""Measure Wakeline on PostgreSQL. Each trial gets a new server, with its default settings."""

import argparse
import collections
import functools
import os
import platform
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

from bench import options
from bench.cluster import costs, fleet
from bench.cluster.server import Server, find_programs, open_server
from bench.contenders import Contender, Peer, Variant
from bench.environments import Environments, installed_version
from bench.report import rounded
from bench.trials import NewProcess, run_trial
from bench.workloads import BenchFailed, Figures, Workload

Trial: TypeAlias = Callable[[Server, Path], Figures]

WAKELINE = Variant("wakeline-postgres", "wakeline_trio", extras=("postgres",))
LANGGRAPH = Peer("langgraph-postgres", "LangGraph", "langgraph", "langgraph_postgres")
PARTS = ("cost", "workers", "latency", "takeover")
_SLOW_SESSIONS = 100
_COSTS = {
    "calls_per_cpu_s": "A, calls per CPU-second of the worker",
    "with_server": "A, calls per CPU-second of the worker and the server",
    "server_ms": "A, the server's CPU ms per call",
    "commits": "A, commits per call",
    "wal": "A, bytes of write-ahead log per call",
    "stored": "A, bytes of tables and indexes per call",
}
_ALONE = (
    ("lone", "commits", "B, commits per call, with no other session to share them"),
    ("lone", "server_ms", "B, the server's CPU ms per call"),
    ("one", "calls_per_s", "Backlog of A, calls per second, one worker"),
    ("two", "calls_per_s", "Backlog of A, calls per second, two workers"),
    ("two", "least_share", "Backlog of A, the lesser share of the two, %"),
    ("slow one", "calls_per_s", "Backlog of slow calls, calls per second, one worker"),
    ("slow two", "calls_per_s", "Backlog of slow calls, calls per second, two workers"),
    ("killed", "seconds", "Seconds to take over from a killed worker, with a lease of 10"),
    ("stopped", "seconds", "Seconds to take over from a worker that was stopped"),
)


def main(args: argparse.Namespace) -> None:
    programs = find_programs()
    if programs is None:
        raise BenchFailed("PostgreSQL is not installed: there is no initdb")
    versions = [subprocess.check_output([programs / "postgres", "--version"], text=True).strip()]
    trials = dict(_trials(args, versions))
    samples = collections.defaultdict[tuple[str, str], list[float]](list)
    for number in range(args.repeat):
        for name in reversed(trials) if number % 2 else trials:
            print(f"round {number + 1}: {name}", file=sys.stderr)
            with (
                options.open_scratch(args.cache) as scratch,
                open_server(programs, args.data) as server,
            ):
                for figure, value in trials[name](server, Path(scratch)).items():
                    samples[name, figure].append(value)
    print("| Measure | Wakeline | LangGraph | Ratio |\n| --- | ---: | ---: | ---: |")
    for row in _rows({key: statistics.median(values) for key, values in samples.items()}):
        print(f"| {' | '.join(row)} |")
    print(
        f"\nMedians of {args.repeat}, at scale {args.scale:g}. {', '.join(versions)}. Python"
        f" {platform.python_version()} on {platform.platform()}, with {os.cpu_count()} CPUs."
    )


def _trials(args: argparse.Namespace, versions: list[str]) -> Iterator[tuple[str, Trial]]:
    if "cost" in args.only:
        environments = Environments(sys.executable, args.cache)
        ours, theirs = environments.prepare(WAKELINE), environments.prepare(LANGGRAPH)
        versions.append(f"LangGraph {installed_version(theirs, LANGGRAPH)}")
        cost = functools.partial(functools.partial, _cost, args.scale)
        yield "wakeline", cost(WAKELINE, ours, Workload.MANY_SESSIONS)
        yield "langgraph", cost(LANGGRAPH, theirs, Workload.MANY_SESSIONS)
        yield "lone", cost(WAKELINE, ours, Workload.LONG_SESSION)
    if "workers" in args.only:
        yield "one", functools.partial(_backlog, args.scale, 1)
        yield "two", functools.partial(_backlog, args.scale, 2)
    if "latency" in args.only:
        yield "slow one", lambda server, _: fleet.clear_slow_backlog(server.url, 1, _SLOW_SESSIONS)
        yield "slow two", lambda server, _: fleet.clear_slow_backlog(server.url, 2, _SLOW_SESSIONS)
    if "takeover" in args.only:
        yield "killed", lambda server, _: fleet.take_over(server.url, killed=True)
        yield "stopped", lambda server, _: fleet.take_over(server.url, killed=False)


def _cost(
    scale: float, who: Contender, python: Path, workload: Workload, server: Server, scratch: Path
) -> Figures:
    perform = functools.partial(costs.measure, server, NewProcess(python))
    return run_trial(who.driver, workload, scale, scratch, perform)


def _backlog(scale: float, workers: int, server: Server, scratch: Path) -> Figures:
    perform = functools.partial(fleet.clear_backlog, server.url, workers)
    return run_trial(WAKELINE.driver, Workload.MANY_SESSIONS, scale, scratch, perform)


def _rows(medians: dict[tuple[str, str], float]) -> Iterator[list[str]]:
    """Above 1, a ratio says that Wakeline is ahead."""
    for figure, title in _COSTS.items():
        if ("wakeline", figure) in medians:
            ours, theirs = medians["wakeline", figure], medians["langgraph", figure]
            ratio = ours / theirs if "calls per" in title else theirs / ours
            yield [
                title,
                rounded(ours),
                rounded(theirs),
                f"{rounded(ratio)}\N{MULTIPLICATION SIGN}",
            ]
    for trial, figure, title in _ALONE:
        if (trial, figure) in medians:
            yield [title, rounded(medians[trial, figure]), "", ""]


def _parse() -> argparse.Namespace:
    parser = options.new_parser("python -m bench.cluster", __doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--repeat", type=options.positive_integer, default=3, metavar="N", help="default: 3")
    add(
        "--data",
        type=Path,
        default=Path("/var/tmp"),
        metavar="FOLDER",
        help="holds the server's files; under root, `nobody` must reach it (default: %(default)s)",
    )
    return parser.parse_args()


if __name__ == "__main__":
    try:
        main(_parse())
    except (BenchFailed, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
