"""The workloads, their sizes, and the job that a driver's process is given."""

import enum
import json
from typing import NamedTuple, Self, TypeAlias, assert_never

from bench.conversation import ANSWER_CHARS, STAMP_CHARS

SESSIONS_AT_ONCE = 50

Figures: TypeAlias = dict[str, float]


class Workload(enum.StrEnum):
    MANY_SESSIONS = "A"
    LONG_SESSION = "B"
    REOPEN = "C"
    COLD_START = "D"
    PACED_STREAMS = "S"

    def size(self, scale: float) -> tuple[int, int]:
        """How many sessions it has, and how many turns each."""
        match self:
            case Workload.MANY_SESSIONS:
                return max(1, round(200 * scale)), 3
            case Workload.LONG_SESSION | Workload.REOPEN:
                return 1, max(1, round(100 * scale))
            case Workload.COLD_START:
                return 1, 1
            case Workload.PACED_STREAMS:
                return max(1, round(SESSIONS_AT_ONCE * scale)), 3
            case _:
                assert_never(self)


class Pacing(NamedTuple):
    """How the mock streams when it uses TLS and writes each event apart. The defaults are S's."""

    gap: float = 0.02
    """The mean seconds between two events. Each gap is from a half to one and a half times this."""
    answer_events: int = 200
    dialect: str = "chat"
    """`chat`, `responses` or `anthropic`. The peers' drivers speak only the first."""
    http2: bool = False
    """Whether the mock offers HTTP/2 as well as HTTP/1.1."""
    stamped: bool = False
    """Whether each piece of an answer is the time of its sending, from which to measure delay."""

    @property
    def piece_chars(self) -> int:
        """The length of the text in one event of an answer."""
        return STAMP_CHARS if self.stamped else 2


class Job(NamedTuple):
    driver: str
    """A module of `bench.drivers`."""
    workload: Workload
    sessions: int
    turns: int
    port: int
    """Of the mock, on 127.0.0.1."""
    folder: str
    database: str = ""
    """The URL of a PostgreSQL database, to be used in place of `store`."""
    pacing: Pacing | None = None
    """Without it, the mock sends each reply in one write, with no TLS."""
    ramp: float = 0
    """With stamped pacing, the seconds over which the starts of the sessions are spread."""
    core: int | None = None
    """The CPU to which the driver's process is held, and which the mock then leaves alone."""

    def to_json(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_json(cls, text: str) -> Self:
        job = cls(*json.loads(text))
        pacing = Pacing(*job.pacing) if job.pacing else None
        return job._replace(workload=Workload(job.workload), pacing=pacing)

    @property
    def at_once(self) -> int:
        """How many sessions run at the same time."""
        return self.sessions if self.pacing else SESSIONS_AT_ONCE

    @property
    def answer_chars(self) -> int:
        return self.pacing.answer_events * self.pacing.piece_chars if self.pacing else ANSWER_CHARS

    @property
    def url(self) -> str:
        return f"{'https' if self.pacing else 'http'}://127.0.0.1:{self.port}/v1"

    @property
    def home(self) -> str:
        """Empty at the start of each trial, as in a fresh container."""
        return f"{self.folder}/home"

    @property
    def ca_file(self) -> str:
        """The certificate of the throwaway authority that signed the paced mock's."""
        return f"{self.folder}/ca.pem"

    @property
    def store(self) -> str:
        """The folder in which the runtime keeps its sessions."""
        return f"{self.folder}/store"


class BenchFailed(Exception):
    """Something could not be installed or measured."""
