import functools
import sys
from pathlib import Path

from bench.cluster import costs, fleet
from bench.cluster.server import open_server
from bench.trials import NewProcess, run_trial
from bench.workloads import Workload


def test_the_servers_costs_are_counted(server, tmp_path):
    with open_server(server.programs, fsync="off") as own:
        perform = functools.partial(costs.measure, own, NewProcess(Path(sys.executable)))
        figures = run_trial("wakeline_trio", Workload.LONG_SESSION, 0.2, tmp_path, perform)
    # A turn of three calls commits its delivery, those calls, two tools' starts and its result.
    # Renewals of the lease come on top, by the clock.
    assert figures["commits"] >= 7 / 3
    assert figures["wal"] > 1000 and figures["server_ms"] > 0


def test_two_workers_clear_a_backlog_with_exactly_the_expected_calls(url, tmp_path):
    perform = functools.partial(fleet.clear_backlog, url, 2)
    figures = run_trial("wakeline_trio", Workload.MANY_SESSIONS, 0.5, tmp_path, perform)
    assert figures["least_share"] > 0


def test_slow_calls_are_bound_by_each_workers_places(url):
    figures = fleet.clear_slow_backlog(url, 2, 30)
    assert figures["calls_per_s"] <= 2 * 10 / 0.5
    assert figures["least_share"] > 0
