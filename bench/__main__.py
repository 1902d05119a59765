"""Measure Wakeline and its peers side by side, on one Python."""

import argparse
import collections
import os
import platform
import sys
from pathlib import Path

from bench import options, report
from bench.contenders import PEERS, VARIANTS, Contender
from bench.environments import Environments, installed_version
from bench.rounds import schedule
from bench.trials import NewProcess, mock_fell_behind, run_trial
from bench.workloads import BenchFailed, Figures, Workload


def main(args: argparse.Namespace) -> int:
    peers = [peer for peer in PEERS if peer.name in args.peers]
    variants = [each for each in VARIANTS if set(each.workloads) & set(args.workloads)]
    contenders: list[Contender] = [*variants, *peers]
    environments = Environments(args.python, args.cache)
    pythons: dict[Contender, Path] = {}
    for contender in contenders:
        _tell(f"installing {contender.name}")
        pythons[contender] = environments.prepare(contender)
    versions = {each.name: installed_version(python, each) for each, python in pythons.items()}
    machine = platform.platform(), os.cpu_count()
    setting = report.Setting(
        environments.python_version, *machine, args.scale, args.repeat, versions
    )
    samples = _sample(pythons, args)
    lines = list(report.compare(samples, peers))
    print(
        report.as_json(setting, lines) if args.json else report.as_markdown(setting, lines, peers)
    )
    return 1 if any(None in rounds for rounds in samples.values()) else 0


def _sample(pythons: dict[Contender, Path], args: argparse.Namespace) -> report.Samples:
    """A trial that fails is reported at once, and the others go on."""
    samples = collections.defaultdict[tuple[Contender, Workload], list[Figures | None]](list)
    with options.open_scratch(args.cache) as scratch:
        for trial in schedule(list(pythons), args.workloads, args.repeat):
            _tell(str(trial))
            who, figures = trial.contender, None
            folder, process = Path(scratch, who.name), NewProcess(pythons[who], args.timeout)
            try:
                figures = run_trial(who.driver, trial.workload, args.scale, folder, process)
            except BenchFailed as error:
                _tell(f"{trial} failed: {error}")
            if figures and mock_fell_behind(figures):
                _tell(f"{trial}: the mock fell behind its schedule, so events came in bursts")
            if trial.round:
                samples[who, trial.workload].append(figures)
    return dict(samples)


def _tell(progress: str) -> None:
    print(progress, file=sys.stderr)


def _parse() -> argparse.Namespace:
    names = [peer.name for peer in PEERS]
    parser = options.new_parser("python -m bench", __doc__)
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        type=Workload,
        default=list(Workload),
        metavar="WORKLOAD",
        help="S: paced streams over TLS; A: many sessions; B: a long one; C: reopening it;"
        " D: a cold start (default: all)",
    )
    add("--peers", nargs="*", choices=names, default=names, help="default: all")
    add("--repeat", type=options.positive_integer, default=3, metavar="N", help="default: 3")
    add("--python", type=options.interpreter, default=sys.executable, help="default: this one")
    add(
        "--timeout",
        type=options.positive_number,
        default=600.0,
        metavar="SECONDS",
        help="for each trial (default: 600)",
    )
    add("--json", action="store_true", help="print JSON, with the figure of each round")
    return parser.parse_args()


if __name__ == "__main__":
    options.exit_with(lambda: main(_parse()))
