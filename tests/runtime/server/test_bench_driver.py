import sys
from pathlib import Path

from bench.trials import NewProcess, run_trial
from bench.workloads import Workload


def test_workload_a_gets_through_the_server_with_exactly_the_expected_calls(tmp_path):
    process = NewProcess(Path(sys.executable))

    # A trial raises unless the mock's counts and the streamed answers are right.
    figures = run_trial("wakeline_serve", Workload.MANY_SESSIONS, 0.02, tmp_path, process)

    assert figures["calls_per_cpu_s"] > 0
