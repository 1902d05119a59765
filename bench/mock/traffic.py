"""What the mock counts, and what a job must come to."""

import dataclasses
from typing import Self

from bench.conversation import CALLS_PER_TURN, MESSAGES_PER_TURN, TOOL_CALLS_PER_TURN
from bench.workloads import Job, Workload


@dataclasses.dataclass
class Traffic:
    """Totals over all requests. A runtime that trims its history, or retries, has other totals."""

    calls: int = 0
    streamed: int = 0
    messages: int = 0
    whole_results: int = 0

    @classmethod
    def expected(cls, job: Job) -> Self:
        total = cls()
        for turn in range(0 if job.workload == Workload.REOPEN else job.turns):
            for step in range(CALLS_PER_TURN):
                # The instructions, the earlier turns, the prompt, and this turn's steps so far.
                messages = 1 + turn * MESSAGES_PER_TURN + 1 + 2 * step
                total.calls += job.sessions
                total.streamed += job.sessions
                total.messages += job.sessions * messages
                total.whole_results += job.sessions * (turn * TOOL_CALLS_PER_TURN + step)
        return total
