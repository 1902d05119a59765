"""Writes a new session's records at the times of a conversation from elsewhere."""

from collections.abc import Mapping
from typing import TypeVar, cast

from wakeline_actors.session.scribe import Scribe
from wakeline_journal.records.content import Digest
from wakeline_journal.records.record import Record

R = TypeVar("R", bound=Record)


class Pen:
    """It is also the meter's and the tracer's view of the session."""

    def __init__(self, scribe: Scribe, time: float) -> None:
        self.id, self.state, self.context = scribe.id, scribe.state, scribe.state.context
        self.time = time
        """It never goes back, whatever the conversation's own times do."""
        self._scribe = scribe

    def write(self, record: R, blobs: Mapping[Digest, bytes] | None = None) -> R:
        self._scribe.keep(blobs or {})
        written = self._scribe.write(record, self.time)
        self._scribe.remember(written)
        return cast(R, written)

    def advance(self, time: float | None) -> None:
        self.time = max(self.time, round(time or 0.0, 3))
