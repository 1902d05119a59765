import sys
from pathlib import Path

from bench.contenders import VARIANTS
from bench.report import MEASURES
from bench.trials import NewProcess, run_trial
from bench.workloads import Workload


def test_wakeline_gets_through_every_workload_with_exactly_the_expected_calls(tmp_path):
    driver, process = VARIANTS[0].driver, NewProcess(Path(sys.executable))

    # A trial raises unless the mock's counts, the streamed answers and the history are right.
    figures = {each: run_trial(driver, each, 0.02, tmp_path, process) for each in Workload}

    for measure in MEASURES:
        assert measure.figure in figures[measure.workload]
    # The text has about four bits to the character, so no store could keep it in less than half.
    assert figures[Workload.LONG_SESSION]["disk_per_payload"] > 0.5
