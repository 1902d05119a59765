"""Writes a new session's records at the times of a conversation from elsewhere."""

from collections.abc import Mapping
from typing import TypeVar, cast

from wakeline_actors.session.offline_writer import OfflineWriter
from wakeline_journal.records import Digest
from wakeline_journal.records import Record

R = TypeVar("R", bound=Record)


class Pen:
    """It is also the meter's and the tracer's view of the session."""

    def __init__(self, writer: OfflineWriter, time: float) -> None:
        self.id, self.state, self.context = writer.id, writer.state, writer.state.context
        self.time = time
        """It never goes back, whatever the conversation's own times do."""
        self._writer = writer

    def write(self, record: R, blobs: Mapping[Digest, bytes] | None = None) -> R:
        self._writer.keep(blobs or {})
        written = self._writer.write(record, self.time)
        self._writer.remember(written)
        return cast(R, written)

    def advance(self, time: float | None) -> None:
        self.time = max(self.time, round(time or 0.0, 3))
