import json
import sys
from pathlib import Path

from bench.compaction_cost import read_session
from bench.contenders import VARIANTS
from bench.report import MEASURES
from bench.trials import NewProcess, run_trial
from bench.workloads import Workload
from tests.runtime.keeping.test_files import pi_file, says


def test_wakeline_gets_through_every_workload_with_exactly_the_expected_calls(tmp_path):
    driver, process = VARIANTS[0].driver, NewProcess(Path(sys.executable))

    # A trial raises unless the mock's counts, the streamed answers and the history are right.
    figures = {each: run_trial(driver, each, 0.02, tmp_path, process) for each in Workload}

    for measure in MEASURES:
        assert measure.figure in figures[measure.workload]
    # The text has about four bits to the character, so no store could keep it in less than half.
    assert figures[Workload.LONG_SESSION]["disk_per_payload"] > 0.5


def test_a_users_shell_command_in_a_pi_session_is_played_as_a_message():
    ran = {"role": "bashExecution", "command": "make", "output": "cc", "exitCode": 0}
    lines = pi_file({"message": ran}, says("Built."))
    [step] = read_session([json.loads(line) for line in lines.splitlines()]).steps
    assert (step.said, step.reply.text) == (["$ make\ncc"], "Built.")
