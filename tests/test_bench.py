import json
import sys
from pathlib import Path

import pytest

from bench.compaction_cost import read_session
from bench.contenders import VARIANTS
from bench.conversation import stamp
from bench.drivers.delays import TimedAnswer
from bench.report import MEASURES
from bench.streams.capacity import find_capacity
from bench.trials import NewProcess, run_job, run_trial
from bench.workloads import Job, Pacing, Workload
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


@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic"])
def test_the_delay_of_every_piece_of_text_is_measured_in_each_dialect(dialect, tmp_path):
    pacing = QUICK._replace(answer_events=20, dialect=dialect, http2=True, stamped=True)
    job = Job("wakeline_trio", Workload.PACED_STREAMS, 2, 2, 0, str(tmp_path), pacing=pacing)
    figures = run_job(job, NewProcess(Path(sys.executable)))
    assert figures["text_events"] == 2 * 2 * 20
    assert 0 < figures["text_p50_ms"] <= figures["text_max_ms"] < 60_000


def test_a_stamp_counts_as_read_when_its_last_character_arrives():
    text = stamp(1) + stamp(2) + stamp(3)
    answer = TimedAnswer(clock=iter([10, 20]).__next__)
    answer.read(text[:20])
    answer.read(text[20:])
    assert list(answer.sent_and_read()) == [(1, 10), (2, 20), (3, 20)]


@pytest.mark.parametrize(
    ("limit", "mock_limit", "expected"),
    [
        (260, 9999, (250, 300, False)),
        (20, 9999, (18, 21, False)),
        (0, 9999, (0, 1, False)),
        (9999, 260, (250, 300, True)),
    ],
)
def test_capacity_is_bracketed_and_a_slow_mock_is_not_blamed_on_the_runtime(
    limit, mock_limit, expected
):
    def trial(streams):
        return {"text_p95_ms": 500 * (streams > limit), "late_share": streams > mock_limit}

    assert find_capacity(trial, start=50, most=5000) == expected


def test_a_users_shell_command_in_a_pi_session_is_played_as_a_message():
    ran = {"role": "bashExecution", "command": "make", "output": "cc", "exitCode": 0}
    lines = pi_file({"message": ran}, says("Built."))
    [step] = read_session([json.loads(line) for line in lines.splitlines()]).steps
    assert (step.said, step.reply.text) == (["$ make\ncc"], "Built.")
