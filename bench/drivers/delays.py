"""Reads stamped answers, and measures how long each piece took from the mock to the reader."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator

from bench.conversation import CALLS_PER_TURN, STAMP_CHARS, WARM_UP, prompt
from bench.drivers.protocol import Driver
from bench.workloads import BenchFailed, Figures, Job


class TimedAnswer:
    """Notes when each piece was read. The stamps are parsed later, outside the measured time."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._times: list[float] = []
        self._pieces: list[str] = []

    def read(self, piece: str) -> str:
        self._times.append(self._clock())
        self._pieces.append(piece)
        return piece

    def sent_and_read(self) -> Iterator[tuple[float, float]]:
        """The two times of each stamp, however the runtime joined or split the pieces."""
        text = ""
        for read_at, piece in zip(self._times, self._pieces, strict=True):
            text += piece
            whole = len(text) - len(text) % STAMP_CHARS
            for start in range(0, whole, STAMP_CHARS):
                yield float(text[start : start + STAMP_CHARS]), read_at
            text = text[whole:]


async def measure_delays(driver: Driver, job: Job) -> Figures:
    numbers = iter(range(job.sessions))
    answers: list[TimedAnswer] = []
    ends: list[float] = []

    async def work() -> None:
        number = next(numbers)
        await driver.LOOP.sleep(job.ramp * number / job.sessions)
        with contextlib.closing(sessions(f"s{number}")) as session:
            for turn in range(job.turns):
                answers.append(answer := TimedAnswer())
                length = len(await session.turn(prompt(turn), answer.read))
                if length != job.answer_chars:
                    raise BenchFailed(f"an answer had {length} characters, not {job.answer_chars}")
        ends.append(time.monotonic())

    async with driver.open_sessions(job) as sessions:
        # What a runtime imports on first use would otherwise be most of the longest delays.
        with contextlib.closing(sessions("warm-up")) as session:
            await session.turn(WARM_UP)
        start, cpu_start = time.monotonic(), time.process_time()
        await driver.LOOP.run_copies(work, job.sessions)
    spent = time.process_time() - cpu_start
    # While sessions are starting or ending one by one, the load is less than the one asked for.
    since, until = (start + job.ramp, ends[0]) if job.ramp else (start, math.inf)
    calls = job.sessions * job.turns * CALLS_PER_TURN
    return {"calls_per_cpu_s": calls / spent} | _delay_figures(answers, since, until)


def _delay_figures(answers: list[TimedAnswer], since: float, until: float) -> Figures:
    first: list[float] = []
    text: list[float] = []
    for answer in answers:
        times = list(answer.sent_and_read())
        first.append(times[0][1] - times[0][0])
        text.extend(read - sent for sent, read in times if since <= sent <= until)
    if not text:
        raise BenchFailed("no text was sent while all of the streams were live")
    return {"text_events": len(text)} | _percentiles("first", first) | _percentiles("text", text)


def _percentiles(name: str, seconds: list[float]) -> Figures:
    """By nearest rank, in milliseconds."""
    ordered = sorted(seconds)
    return {
        f"{name}_{label}_ms": 1000 * ordered[math.ceil(percent * len(ordered) / 100) - 1]
        for label, percent in (("p50", 50), ("p95", 95), ("p99", 99), ("max", 100))
    }
