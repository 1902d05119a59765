"""Several workers on one journal: how fast they clear a backlog, and how soon one takes over."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator

import trio

import wakeline
from bench.cluster.worker import AGENT, SLOW
from bench.conversation import CALLS_PER_TURN, prompt
from bench.drivers.confinement import ENVIRONMENT
from bench.environments import CHECKOUT
from bench.workloads import BenchFailed, Figures, Job

_TIMEOUT = 600


class Worker:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self._input, self._output = process.stdin, process.stdout
        self.kill = process.kill
        self.stop = self._input.close

    def begin(self) -> None:
        print(file=self._input, flush=True)

    def says(self) -> str:
        if not (line := self._output.readline()):
            raise BenchFailed("a worker has ended")
        return str(line)


@contextlib.contextmanager
def open_workers(count: int, *arguments: str) -> Iterator[list[Worker]]:
    command, pipe = [sys.executable, "-m", "bench.cluster.worker", *arguments], subprocess.PIPE
    with contextlib.ExitStack() as stack:
        workers = []
        for _ in range(count):
            process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, cwd=CHECKOUT, env=ENVIRONMENT, text=True
            )
            workers.append(Worker(stack.enter_context(process)))
            stack.callback(process.kill)
        for worker in workers:
            worker.says()
        yield workers


def clear_backlog(journal: str, count: int, job: Job) -> Figures:
    """All of the job's messages are queued before any worker begins."""
    calls = job.sessions * job.turns * CALLS_PER_TURN
    trio.run(_queue, journal, job.sessions, job.turns)
    return _clear(journal, count, job.url, calls)


def clear_slow_backlog(journal: str, count: int, sessions: int) -> Figures:
    """One slow call for each session, so that a worker is short of places and not of CPU."""
    trio.run(_queue, journal, sessions, 1)
    return _clear(journal, count, SLOW, sessions)


def _clear(journal: str, count: int, model: str, calls: int) -> Figures:
    with open_workers(count, journal, model) as workers:
        seconds = trio.run(_time_until_done, journal, workers)
        for worker in workers:
            worker.stop()
        made = [int(worker.says()) for worker in workers]
    if sum(made) != calls:
        raise BenchFailed(f"the workers made {sum(made)} calls, but the backlog is {calls}")
    return {"calls_per_s": calls / seconds, "least_share": 100 * min(made) / calls}


def take_over(journal: str, *, killed: bool) -> Figures:
    """From the owner's end until the other worker runs its tool. The lease has just been taken."""
    trio.run(_queue, journal, 1, 1)
    with open_workers(2, journal) as (owner, other):
        owner.begin()
        owner.says()
        other.begin()
        start = time.perf_counter()
        (owner.kill if killed else owner.stop)()
        other.says()
        return {"seconds": time.perf_counter() - start}


async def _queue(journal: str, sessions: int, turns: int) -> None:
    async with wakeline.open_runtime(journal=journal) as runtime:
        for turn in range(turns):
            async with trio.open_nursery() as nursery:
                for number in range(sessions):
                    nursery.start_soon(runtime.session(f"s{number}", AGENT).send, prompt(turn))


async def _time_until_done(journal: str, workers: list[Worker]) -> float:
    async with wakeline.open_runtime(journal=journal, readonly=True) as runtime:
        start = time.perf_counter()
        for worker in workers:
            worker.begin()
        while await runtime.sessions(status="running", limit=1):
            if time.perf_counter() > start + _TIMEOUT:
                raise BenchFailed(f"the workers took over {_TIMEOUT} s")
            await trio.sleep(0.05)
        return time.perf_counter() - start
