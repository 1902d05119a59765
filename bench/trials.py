"""A trial: one driver, one workload and a fresh mock, whose counts must come out right."""

import dataclasses
import json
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
from bench.workloads import BenchFailed, Figures, Job, Workload


@dataclasses.dataclass(frozen=True)
class NewProcess:
    """Performs a job in a process of its own, and adds how long that lived."""

    python: Path
    timeout: float | None = None

    def __call__(self, job: Job) -> Figures:
        start = time.perf_counter()
        try:
            done = subprocess.run(
                [self.python, "-m", "bench.drivers", json.dumps(job._asdict())],
                env={**ENVIRONMENT, "PYTHONPATH": str(CHECKOUT)},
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


def run_trial(
    driver: str, workload: Workload, scale: float, scratch: Path, perform: Callable[[Job], Figures]
) -> Figures:
    """C reads what the last B with the same `scratch` left. The others begin with nothing."""
    folder = _folder(scratch, workload)
    command = [sys.executable, "-m", "bench.mock"]
    with subprocess.Popen(
        command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as mock:
        assert mock.stdout
        job = Job(driver, workload, *workload.size(scale), int(mock.stdout.readline()), str(folder))
        try:
            figures = perform(job)
        finally:
            counts, _ = mock.communicate()
    seen = Traffic(**json.loads(counts))
    if seen != (expected := Traffic.expected(job)):
        raise BenchFailed(f"the mock saw {seen}, but the workload is {expected}")
    stored = sum(path.stat().st_size for path in Path(job.store).rglob("*") if path.is_file())
    return figures | {"disk_per_payload": stored / payload_bytes(job.sessions * job.turns)}


def _folder(scratch: Path, workload: Workload) -> Path:
    if workload is Workload.REOPEN:
        return scratch / Workload.LONG_SESSION
    shutil.rmtree(scratch / workload, ignore_errors=True)
    (scratch / workload / "store").mkdir(parents=True)
    return scratch / workload
