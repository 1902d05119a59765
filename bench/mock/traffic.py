"""What the mock counts, and what a job must come to."""

import dataclasses
import re
from typing import Self

from bench.conversation import (
    CALLS_PER_TURN,
    MESSAGES_PER_TURN,
    PROMPT_START,
    RESULT_END,
    TOOL_CALLS_PER_TURN,
)
from bench.workloads import Job, Workload

_ROLE = re.compile(rb'"role": ?"(\w)')
_STREAM = re.compile(rb'"stream": ?true')
_WITHOUT_ROLE = re.compile(rb'"(?:system|instructions)":|"type":"function_call(?:_output)?"')
"""What the other dialects send in place of some of the messages of Chat Completions."""
_RESULT = re.compile(rb'"type":"(?:tool_result|function_call_output)"')


@dataclasses.dataclass
class Traffic:
    """Totals over all requests. A runtime that trims its history, or retries, has other totals."""

    calls: int = 0
    streamed: int = 0
    messages: int = 0
    whole_results: int = 0

    def count(self, body: bytes, dialect: str = "chat") -> int:
        """Add a request, and give the number of tool results since its last prompt."""
        initials = b"".join(_ROLE.findall(body))
        self.calls += 1
        self.streamed += bool(_STREAM.search(body))
        self.messages += len(initials)
        self.whole_results += body.count(RESULT_END.encode())
        if dialect == "chat":
            return initials.rpartition(b"u")[2].count(b"t")
        self.messages += len(_WITHOUT_ROLE.findall(body))
        return len(_RESULT.findall(body, max(0, body.rfind(PROMPT_START.encode()))))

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
