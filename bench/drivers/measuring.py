"""Puts a driver through a workload, and reads the clocks."""

import contextlib
import functools
import importlib
import os
import resource
import sys
import time
from pathlib import Path
from typing import assert_never, cast

from bench.conversation import ANSWER_CHARS, CALLS_PER_TURN, MESSAGES_PER_TURN, prompt
from bench.drivers.confinement import confine
from bench.drivers.delays import measure_delays
from bench.drivers.protocol import Driver, Session
from bench.workloads import BenchFailed, Figures, Job, Workload


def perform(job: Job) -> Figures:
    """Do the job in this process, which stays confined afterwards."""
    refused = confine(job)
    if job.core is not None:
        os.sched_setaffinity(0, {job.core})
    driver = cast(Driver, importlib.import_module(f"bench.drivers.{job.driver}"))
    figures = driver.LOOP.run(functools.partial(_measure, driver, job))
    if refused:
        raise BenchFailed(f"{job.driver} tried to reach {', '.join(refused)}")
    return figures | {"peak_mb": _peak_bytes() / 2**20}


async def _measure(driver: Driver, job: Job) -> Figures:
    match job.workload:
        case Workload.PACED_STREAMS if job.pacing and job.pacing.stamped:
            return await measure_delays(driver, job)
        case Workload.MANY_SESSIONS | Workload.PACED_STREAMS:
            return await _many_sessions(driver, job)
        case Workload.LONG_SESSION | Workload.COLD_START:
            return await _one_session(driver, job)
        case Workload.REOPEN:
            return await _reopen(driver, job)
        case _:
            assert_never(job.workload)


async def _many_sessions(driver: Driver, job: Job) -> Figures:
    numbers = iter(range(job.sessions))

    async def work() -> None:
        for number in numbers:
            with contextlib.closing(sessions(f"s{number}")) as session:
                for turn in range(job.turns):
                    await _take_turn(session, turn)

    async with driver.open_sessions(job) as sessions:
        start = time.process_time()
        await driver.LOOP.run_copies(work, job.at_once)
    spent = time.process_time() - start  # with the closing, so that work put off until then counts
    return {"calls_per_cpu_s": job.sessions * job.turns * CALLS_PER_TURN / spent}


async def _one_session(driver: Driver, job: Job) -> Figures:
    async with driver.open_sessions(job) as sessions:
        marks = [time.process_time()]
        with contextlib.closing(sessions("only")) as session:
            for turn in range(job.turns):
                await _take_turn(session, turn)
                marks.append(time.process_time())
    return {"first_cpu_ms": _ms_per_call(marks[:11]), "last_cpu_ms": _ms_per_call(marks[-11:])}


async def _reopen(driver: Driver, job: Job) -> Figures:
    start = time.perf_counter()
    async with driver.open_sessions(job) as sessions:
        with contextlib.closing(sessions("only")) as session:
            found = len(await session.history())
            elapsed = time.perf_counter() - start
    if found != job.turns * MESSAGES_PER_TURN:
        raise BenchFailed(f"the history has {found} messages, not {job.turns * MESSAGES_PER_TURN}")
    return {"reopen_ms": elapsed * 1000}


async def _take_turn(session: Session, turn: int) -> None:
    answer = await session.turn(prompt(turn))
    if len(answer) != ANSWER_CHARS:
        raise BenchFailed(f"turn {turn} streamed {len(answer)} characters, not {ANSWER_CHARS}")


def _ms_per_call(marks: list[float]) -> float:
    """Over the turns that lie between these readings of the clock."""
    return 1000 * (marks[-1] - marks[0]) / ((len(marks) - 1) * CALLS_PER_TURN)


def _peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss starts from the peak of the parent process.
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
