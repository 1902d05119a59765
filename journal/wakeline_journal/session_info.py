"""Where a session stands, as anyone may learn without reading its records."""

from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import NamedTuple, TypeAlias

import attrs

from wakeline_journal.errors import InvalidInput, SessionMismatch
from wakeline_journal.records import DecisionRequested, Extent, InputHeld, Json, Tally, Value


class Status(StrEnum):
    """Where a session stands: in a run, or as its last run left it."""

    NEW = "new"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    FAILED = "failed"
    LIMIT = "limit"


UNFINISHED = (Status.RUNNING, Status.WAITING)
STOPPED = (Status.FAILED, Status.LIMIT, Status.CANCELLED)


class Overview(Value, frozen=True, forbid_unknown_fields=False):
    """What an owner last said about its session, so that others need not fold it."""

    status: Status = Status.NEW
    title: str = ""
    run: str | None = None
    """The delivery id that opened the present run, or will open the next."""
    queued: int = 0
    pending: tuple[DecisionRequested, ...] = ()
    settled: int = 0
    """The seq of the last `run_waiting` or `run_ended`."""
    reply: int = 0
    """The seq of the present run's last reply."""
    run_tally: Tally = Tally()
    tally: Tally = Tally()
    """The total of its own attempts, without its subagents' or those that a fork inherited."""
    extent: Extent | None = None
    """The model and the time span of the same attempts."""
    forked_at: int = 0
    held: InputHeld | None = None
    """Why some of the inbox cannot be read yet."""

    @property
    def held_count(self) -> int:
        return self.held.count if self.held else 0


class Incarnation(NamedTuple):
    """A reference to one session that never matches a later session that reuses its id."""

    id: str
    number: int


SessionRef: TypeAlias = str | Incarnation
"""An id alone means whichever session has it at the moment of each read."""


class Head(NamedTuple):
    """A session's number and the seq of its last record."""

    number: int
    seq: int


@attrs.frozen
class SessionInfo:
    """Where a session stands, known without reading its records."""

    id: str
    number: int
    """Rises with each new session, and is never reused. Listings are paged by it."""
    agent: str
    context: dict[str, Json]
    parent: str | None
    """For a subagent, the session that called it."""
    created: float
    updated: float
    seq: int
    unread: int
    """Deliveries in the inbox."""
    due: float | None
    """When the session next needs an owner: 0 for now, None for not until there is mail."""
    owned: bool
    """Whether a live runtime is working on it."""
    overview: Overview

    @property
    def status(self) -> Status:
        is_parked = self.due and self.overview.status is Status.WAITING  # all of its mail is held
        return Status.RUNNING if self.unread and not is_parked else self.overview.status

    @property
    def has_new_mail(self) -> bool:
        """Whether the inbox has more than the messages that a failing hook holds up."""
        return self.unread > self.overview.held_count

    def is_idle_since(self, time: float) -> bool:
        """Whether it has nothing left to do or to wait for, and no record since that time."""
        is_busy = self.owned or self.due is not None
        return self.updated < time and not is_busy and self.status not in UNFINISHED

    @property
    def incarnation(self) -> Incarnation:
        return Incarnation(self.id, self.number)

    def checked_seq(self, seq: int | None) -> int:
        """Check that the session has record `seq`, and return it. None means the last record."""
        if seq is not None and not 1 <= seq <= self.seq:
            raise InvalidInput(f"session {self.id!r} has records 1 to {self.seq}, and no {seq}")
        return self.seq if seq is None else seq

    def expect(self, agents: Collection[str], context: Mapping[str, Json] | None) -> None:
        """Refuse a caller who takes the session for another agent's, or another tenant's."""
        if agents and self.agent not in agents:
            named = " or ".join(map(repr, agents))
            raise SessionMismatch(f"session {self.id!r} has agent {self.agent!r}, not {named}")
        if context is not None and context != self.context:
            raise SessionMismatch(f"session {self.id!r} was opened with another context")
