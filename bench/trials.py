"""A trial: one driver, one workload and a fresh mock, whose counts must come out right."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.conversation import payload_bytes
from bench.drivers.confinement import ENVIRONMENT
from bench.environments import CHECKOUT
from bench.mock.traffic import Traffic
from bench.workloads import BenchFailed, Figures, Job, Pacing, Workload


@dataclasses.dataclass(frozen=True)
class NewProcess:
    """Performs a job in a process of its own, and adds how long that lived."""

    python: Path
    timeout: float | None = None

    def __call__(self, job: Job) -> Figures:
        start = time.perf_counter()
        try:
            done = subprocess.run(
                [self.python, "-m", "bench.drivers", job.to_json()],
                env={**ENVIRONMENT, "PYTHONPATH": os.pathsep.join(self._import_path())},
                cwd=job.folder,
                capture_output=True,
                text=True,
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            raise BenchFailed(f"it took over {self.timeout:g} s; see --timeout") from None
        elapsed = time.perf_counter() - start
        if done.returncode:
            raise BenchFailed(f"it exited with {done.returncode}:\n{done.stderr[-4000:].rstrip()}")
        figures: Figures = json.loads(done.stdout.splitlines()[-1])
        return figures | {"process_s": elapsed}

    def _import_path(self) -> list[str]:
        """With this process's interpreter, a driver imports the Wakeline that this process does."""
        inherited = os.environ.get("PYTHONPATH", "") if self.python == Path(sys.executable) else ""
        folders = [str(CHECKOUT), *filter(None, inherited.split(os.pathsep))]
        return [str(Path(folder).absolute()) for folder in folders]


def run_trial(
    driver: str,
    workload: Workload,
    scale: float,
    scratch: Path,
    perform: Callable[[Job], Figures],
    pacing: Pacing | None = None,
) -> Figures:
    """C reads what the last B with the same `scratch` left. The others begin with nothing.

    Only S is paced, and `pacing` replaces its usual pace.
    """
    folder = scratch / (Workload.LONG_SESSION if workload is Workload.REOPEN else workload)
    pacing = (pacing or Pacing()) if workload is Workload.PACED_STREAMS else None
    job = Job(driver, workload, *workload.size(scale), 0, str(folder), pacing=pacing)
    return run_job(job, perform)


def run_job(job: Job, perform: Callable[[Job], Figures]) -> Figures:
    """Start a mock, and perform the job with that mock's port in place of its own."""
    _make_empty(job.home)
    if job.workload is not Workload.REOPEN:
        _make_empty(job.store)
    command = [sys.executable, "-m", "bench.mock", job.to_json()]
    with subprocess.Popen(
        command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as mock:
        assert mock.stdout
        if not (port := mock.stdout.readline()):
            raise BenchFailed("the mock did not start; with TLS it needs Wakeline's `test` extra")
        try:
            figures = perform(job._replace(port=int(port)))
        finally:
            output, _ = mock.communicate()
    counts, mock_figures = json.loads(output)
    if (seen := Traffic(**counts)) != (expected := Traffic.expected(job)):
        raise BenchFailed(f"the mock saw {seen}, but the workload is {expected}")
    stored = sum(path.stat().st_size for path in Path(job.store).rglob("*") if path.is_file())
    disk_per_payload = stored / payload_bytes(job.sessions * job.turns)
    return {**figures, **mock_figures, "disk_per_payload": disk_per_payload}


def mock_fell_behind(figures: Figures) -> bool:
    """Whether so many of the mock's writes were late that the load was not the one intended."""
    return figures.get("late_share", 0) > 0.05


def _make_empty(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder).mkdir(parents=True)
