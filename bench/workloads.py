"""The four workloads, their sizes, and the job that a driver's process is given."""

import enum
from typing import NamedTuple, TypeAlias, assert_never

SESSIONS_AT_ONCE = 50

Figures: TypeAlias = dict[str, float]


class Workload(enum.StrEnum):
    MANY_SESSIONS = "A"
    LONG_SESSION = "B"
    REOPEN = "C"
    COLD_START = "D"

    def size(self, scale: float) -> tuple[int, int]:
        """How many sessions it has, and how many turns each."""
        match self:
            case Workload.MANY_SESSIONS:
                return max(1, round(200 * scale)), 3
            case Workload.LONG_SESSION | Workload.REOPEN:
                return 1, max(1, round(100 * scale))
            case Workload.COLD_START:
                return 1, 1
            case _:
                assert_never(self)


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

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def home(self) -> str:
        """Shared by one runtime's trials, so that it keeps its caches as it would for a user."""
        return f"{self.folder}/../home"

    @property
    def store(self) -> str:
        """The folder in which the runtime keeps its sessions."""
        return f"{self.folder}/store"


class BenchFailed(Exception):
    """Something could not be installed or measured."""
