"""`python -m bench.wide [CASE ...]` prints a table. Each trial has a process and a folder."""

import concurrent.futures
import multiprocessing
import sys
import tempfile
from pathlib import Path

from bench.wide.cases import CASES, trial


def main(names: list[str]) -> None:
    if unknown := set(names) - CASES.keys():
        sys.exit(f"there is no case {min(unknown)!r}; the cases are {', '.join(CASES)}")
    print("| Case | Measure | Sizes | Figures |\n|---|---|---|---|")
    for name in names or CASES:
        sizes = CASES[name][1]
        figures = [_in_a_process(name, size) for size in sizes]
        for measure in figures[0]:
            values = "; ".join(f"{each[measure]:,.3g}" for each in figures)
            print(f"| `{name}` | {measure} | {'; '.join(f'{s:,}' for s in sizes)} | {values} |")
        sys.stdout.flush()


def _in_a_process(name: str, size: int) -> dict[str, float]:
    fresh = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        concurrent.futures.ProcessPoolExecutor(1, fresh) as pool,
    ):
        return pool.submit(trial, name, size, Path(folder) / "journal.db").result()


if __name__ == "__main__":
    main(sys.argv[1:])
