"""What a workload costs on a server of its own: the worker's CPU, the server's, and its disk."""

import resource
import subprocess

from bench.cluster.server import Server
from bench.conversation import CALLS_PER_TURN
from bench.trials import NewProcess
from bench.workloads import Figures, Job

_COUNTS = """
SELECT pg_current_xact_id(), pg_current_wal_lsn() - '0/0', pg_database_size(current_database())
"""


def measure(server: Server, process: NewProcess, job: Job) -> Figures:
    """This stops the server, since a process's CPU time is known in full only once it has ended."""
    calls = job.sessions * job.turns * CALLS_PER_TURN
    before = _counts(server)
    figures = process(job._replace(database=server.url))
    commits, logged, stored = (
        (after - first) / calls for first, after in zip(before, _counts(server), strict=True)
    )
    reaped = _children_seconds()
    server.crash()
    server_ms = 1000 * (_children_seconds() - reaped) / calls
    figures |= {"server_ms": server_ms, "commits": commits, "wal": logged, "stored": stored}
    if "calls_per_cpu_s" in figures:
        figures["with_server"] = 1000 / (1000 / figures["calls_per_cpu_s"] + server_ms)
    return figures


def _counts(server: Server) -> list[int]:
    command = [server.programs / "psql", "-XAt", "-c", _COUNTS, server.url]
    return [int(count) for count in subprocess.check_output(command, text=True).split("|")]


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
