"""Marks the records of a transcript that the model no longer sees."""

import bisect
import contextlib
from typing import Self

import attrs

from wakeline import records as kinds
from wakeline.cli.transcript import Line, local_time
from wakeline_journal.errors import JournalDamaged, UnsupportedFormat
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import TEXT_PAGE, scan
from wakeline_journal.records import Record
from wakeline_journal.session_info import Incarnation

MARK = "~"


@attrs.define
class ContextMarks:
    """An index of the records that compactions or `hide` took out of a session's context."""

    _cuts: list[tuple[int, str]] = attrs.field(factory=list)
    """For each compaction: the last record that left, and when and why in words."""
    _hidden: dict[int, str] = attrs.field(factory=dict)
    _inputs: dict[int, str] = attrs.field(factory=dict)
    """What became of the messages and results that were not kept whole."""
    _announced: int = -1

    @classmethod
    async def of(cls, journal: Journal, session: Incarnation, after: int) -> Self:
        found, wanted = cls(), kinds.Compacted | kinds.Hidden
        with contextlib.suppress(JournalDamaged, UnsupportedFormat):  # the transcript will say so
            async for record in scan(journal, session, wanted, after, size=TEXT_PAGE):
                found._note(record)
        return found

    def mark(self, record: Record, lines: list[Line]) -> tuple[str, list[Line], list[Line]]:
        """Give a record's label in the margin, the lines to print before it, and its own lines."""
        cut = bisect.bisect_left(self._cuts, (record.seq,))
        has_left, before = _can_leave(record) and cut < len(self._cuts), []
        if has_left and cut != self._announced:
            self._announced, before = cut, [Line("left", self._cuts[cut][1], "yellow")]
        if when := self._hidden.get(record.seq):
            lines = [*lines, Line("hidden", f"{when}: the model sees a placeholder", "yellow")]
        if fate := self._inputs.get(record.seq):
            lines = [*lines, Line("left", fate, "yellow")]
        mark = MARK if has_left or when or fate else ""
        return f"{mark}{record.seq}", before, lines

    def _note(self, record: Record) -> None:
        when = f"at record {record.seq}, {local_time(record.time)}"
        match record:
            case kinds.Hidden():
                self._hidden[record.item] = when
            case kinds.Summarized() | kinds.Dropped():
                what = f"what is marked {MARK}, up to record {record.cut.last}, left the context"
                why = f"{record.trigger}; {record.kind} by {record.author}"
                self._cuts.append((record.cut.last, f"{what} {when} ({why})"))
                for seq, size in record.cut.excerpts.items():
                    self._inputs[seq] = f"{when}: the model sees only {size:,} characters of it"
                self._inputs |= dict.fromkeys(record.cut.collapsed, f"{when}: it left the context")


def _can_leave(record: Record) -> bool:
    """Whether a compaction removes this record. Inputs and pinned results are carried over."""
    match record:
        case kinds.ModelReturned(purpose="reply") | kinds.ToolReturned(pinned=False):
            return True
    return False
