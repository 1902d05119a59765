"""The options that the benchmarks share: how large, and where."""

import argparse
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from bench.workloads import BenchFailed


def new_parser(
    prog: str,
    description: str | None,
    scaled: str = "the sessions of S and A, and the turns of B and C",
) -> argparse.ArgumentParser:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(prog=prog, description=description)
    parser.add_argument(
        "--scale",
        type=positive_number,
        default=1.0,
        metavar="N",
        help=f"multiplies {scaled} (default: 1)",
    )
    parser.add_argument(
        "--cache",
        type=lambda text: Path(text).resolve(),
        default=caches / "wakeline-bench",
        metavar="FOLDER",
        help="holds the environments and, during a run, the stores (default: %(default)s)",
    )
    return parser


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be above 0; got {text}")
    return float(text)


def positive_integer(text: str) -> int:
    positive_number(text)
    return int(text)


def interpreter(name: str) -> str:
    if not (found := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"there is no program {name!r}")
    return str(Path(found).absolute())


def open_scratch(cache: Path) -> tempfile.TemporaryDirectory[str]:
    """Not in the system's temporary folder, which may be in memory, where syncs are free."""
    cache.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="stores-", dir=cache)


def exit_with(main: Callable[[], int | None]) -> NoReturn:
    """A failure of the bench, or a Ctrl-C, ends the program without a traceback."""
    try:
        sys.exit(main())
    except (BenchFailed, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
