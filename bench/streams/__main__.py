"""Measure the delay that Wakeline adds to paced streams, and how many of them it holds."""

import argparse
import functools
import os
import platform
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import options
from bench.contenders import PEERS, Contender, Peer
from bench.environments import Environments
from bench.streams.parts import CASES, PARTS, TRIO, Bench
from bench.trials import NewProcess

_TIMEOUT = 300
_DESCRIPTORS = 10_240
"""The most that macOS grants by default."""


def main(args: argparse.Namespace) -> int:
    _raise_descriptor_limit(max(_DESCRIPTORS, 2 * args.most))
    environments = Environments(args.python, args.cache)

    @functools.cache
    def install(who: Contender) -> Path:
        print(f"installing {who.name}", file=sys.stderr)
        return environments.prepare(who)

    def process_of(who: Contender) -> NewProcess:
        if isinstance(who, Peer):
            return NewProcess(install(who), _TIMEOUT)
        return NewProcess(Path(sys.executable) if args.no_install else install(TRIO), _TIMEOUT)

    [peer] = [each for each in PEERS if each.name == args.peer]
    with options.open_scratch(args.cache) as scratch:
        bench = Bench(process_of, Path(scratch), args.scale, args.cases, peer, args.most)
        for part in args.parts:
            print(_table(PARTS[part](bench)), end="\n\n", flush=True)
    version = platform.python_version() if args.no_install else environments.python_version
    print(
        f"Single trials, at scale {args.scale:g}."
        f" Python {version} on {platform.platform()}, with {os.cpu_count()} CPUs."
    )
    return int(bench.has_failed)


def _table(rows: Iterator[list[str]]) -> str:
    """The last column holds notes, and is left out if there are none."""
    head, *body = rows
    rule = ["---", *["---:"] * (len(head) - 2), "---"]
    width = len(head) if any(row[-1] for row in body) else len(head) - 1
    return "\n".join(f"| {' | '.join(row[:width])} |" for row in [head, rule, *body])


def _raise_descriptor_limit(wanted: int) -> None:
    """The mock and the drivers inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


def _part(name: str) -> str:
    if name not in PARTS:
        raise argparse.ArgumentTypeError(f"must be one of {', '.join(PARTS)}; got {name}")
    return name


def _parse() -> argparse.Namespace:
    parser = options.new_parser("python -m bench.streams", __doc__, scaled="the number of streams")
    add = parser.add_argument
    add(
        "parts",
        nargs="*",
        type=_part,
        default=list(PARTS),
        metavar="PART",
        help="a: the first token; b: one stream alone; c: other dialects, protocols and sizes;"
        " d: the most streams on one core (default: all)",
    )
    add("--cases", nargs="+", choices=CASES, default=list(CASES), help="of c (default: all)")
    add(
        "--peer", choices=[each.name for each in PEERS], default="agno", help="of d (default: agno)"
    )
    add(
        "--most",
        type=options.positive_integer,
        default=3200,
        metavar="N",
        help="the most streams that d tries (default: 3200)",
    )
    add("--python", type=options.interpreter, default=sys.executable, help="default: this one")
    add("--no-install", action="store_true", help="run the Wakeline that this interpreter imports")
    return parser.parse_args()


if __name__ == "__main__":
    options.exit_with(lambda: main(_parse()))
