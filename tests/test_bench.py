import json
import sys
from pathlib import Path

import pytest

from bench.compaction_cost import read_session
from bench.contenders import VARIANTS
from bench.report import MEASURES
from bench.trials import NewProcess, run_trial
from bench.workloads import Pacing, Workload
from tests.runtime.keeping.test_files import pi_file, says

QUICK = Pacing(gap=0.0005)


def test_wakeline_gets_through_every_workload_with_exactly_the_expected_calls(tmp_path):
    driver, process = VARIANTS[0].driver, NewProcess(Path(sys.executable))

    # A trial raises unless the mock's counts, the streamed answers and the history are right.
    figures = {each: run_trial(driver, each, 0.02, tmp_path, process, QUICK) for each in Workload}

    for measure in MEASURES:
        assert measure.figure in figures[measure.workload]
    # The text has about four bits to the character, so no store could keep it in less than half.
    assert figures[Workload.LONG_SESSION]["disk_per_payload"] > 0.5


@pytest.mark.parametrize("driver", ["wakeline_asyncio", "wakeline_serve", "wakeline_blocking"])
def test_each_variant_reads_paced_streams_over_tls(driver, tmp_path):
    process = NewProcess(Path(sys.executable))
    figures = run_trial(driver, Workload.PACED_STREAMS, 0.04, tmp_path, process, QUICK)
    assert figures["writes"] == 2 * 3 * 229


def test_a_users_shell_command_in_a_pi_session_is_played_as_a_message():
    ran = {"role": "bashExecution", "command": "make", "output": "cc", "exitCode": 0}
    lines = pi_file({"message": ran}, says("Built."))
    [step] = read_session([json.loads(line) for line in lines.splitlines()]).steps
    assert (step.said, step.reply.text) == (["$ make\ncc"], "Built.")
