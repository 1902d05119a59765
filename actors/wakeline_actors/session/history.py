"""Reads a session's whole conversation, including the messages that have left the context."""

import bisect
import sys
from operator import attrgetter

from wakeline_actors.core.messages import AssistantMessage, ToolMessage, UserMessage
from wakeline_journal import reader
from wakeline_journal.protocol import Journal
from wakeline_journal.records import (
    AccountRecord,
    CallChecked,
    InputReceived,
    ModelCalled,
    ModelReturned,
    Prompted,
    Record,
    RunEnded,
    RunStarted,
    Steered,
    ToolReturned,
    ToolStarted,
)
from wakeline_journal.session_info import Incarnation

ChatMessage = UserMessage | AssistantMessage | ToolMessage
_BOOKKEEPING = AccountRecord | ModelCalled | CallChecked | ToolStarted | RunEnded
"""Records that hold no message, and so are skipped. They are two thirds of all records."""


class MessageReader:
    """Reads the messages that entered the conversation after the record `after`."""

    def __init__(self, journal: Journal, session: Incarnation, after: int = 0) -> None:
        self.said: list[ChatMessage] = []
        self._journal = journal
        self._session = session
        self._after = after
        self._inputs: dict[int, InputReceived] = {}
        self._tools: dict[int, str] = {}
        """The tool name of each of the last reply's calls."""
        self._results_at = 0

    async def read(self, wanted: int = sys.maxsize) -> int | None:
        """Fill `said`, in whole steps. If more is left than was wanted, give the next `after`."""
        seq = self._after
        journal, session = self._journal, self._session
        async for page in reader.pages(journal, session, seq, skip=_BOOKKEEPING, size=2 * wanted):
            for record, _, _ in page:
                if isinstance(record, RunStarted | Steered) and record.input <= self._after:
                    self._take(await reader.referenced(journal, session, record.input, Record))
                if message := self._take(record):
                    if len(self.said) >= wanted:
                        return seq
                    self.said.append(message)
                    self._results_at = len(self.said)
                seq = record.seq
        return None

    def _take(self, record: Record) -> UserMessage | AssistantMessage | None:
        """Return the message that the record begins. A result is put in its step, in call order."""
        match record:
            case ModelReturned() if record.purpose == "reply":
                reply = AssistantMessage.of(record)
                self._tools = {call.id: call.name for call in reply.calls}
                return reply
            case ToolReturned() if record.call in self._tools:
                result = ToolMessage.of(record, self._tools[record.call])
                bisect.insort(self.said, result, self._results_at, key=attrgetter("call"))
            case InputReceived():
                self._inputs[record.seq] = record
            case RunStarted() | Steered() if record.input in self._inputs:
                return UserMessage.of(self._inputs.pop(record.input))
            case Prompted():
                return UserMessage.of(record)
        return None


async def reply_text(
    journal: Journal, session: Incarnation, seq: int, known: Record | None = None
) -> str:
    """The text of the reply at `seq`, which may be the `known` record. Blank for seq 0."""
    if not seq:
        return ""
    if not (isinstance(known, ModelReturned) and known.seq == seq):
        known = await reader.referenced(journal, session, seq, ModelReturned)
    return AssistantMessage.of(known).text
