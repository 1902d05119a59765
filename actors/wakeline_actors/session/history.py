"""The whole conversation of a session, as it was said, whatever has since left the context."""

import bisect
from operator import attrgetter

from wakeline_actors.model.messages import AssistantMessage, ToolMessage, UserMessage
from wakeline_journal.protocol import Journal, read_all
from wakeline_journal.records import codec
from wakeline_journal.records.attempts import ModelReturned
from wakeline_journal.records.calls import ToolReturned
from wakeline_journal.records.record import Record
from wakeline_journal.records.session import InputReceived, Prompted, RunStarted, Steered
from wakeline_journal.standing import Incarnation

Said = UserMessage | AssistantMessage | ToolMessage
_BOOKKEEPING = "rent", "shape", "model_called", "call_checked", "tool_started", "run_ended"
"""Two thirds of all records."""


async def read_history(journal: Journal, session: Incarnation) -> list[Said]:
    history = _History()
    async for page in read_all(journal, session, skip=_BOOKKEEPING):
        for record, _, _ in page:
            try:
                history.take(record)
            except KeyError:
                raise codec.damaged(session.id, record.seq, "no call asked for it") from None
    return history.said


class _History:
    def __init__(self) -> None:
        self.said: list[Said] = []
        self._queued: dict[int, InputReceived] = {}
        self._tools: dict[int, str] = {}
        """Of the last reply's calls."""
        self._results_at = 0

    def take(self, record: Record) -> None:
        match record:
            case ModelReturned() if record.purpose == "reply":
                self.said.append(reply := AssistantMessage.of(record))
                self._tools = {call.id: call.name for call in reply.calls}
                self._results_at = len(self.said)
            case ToolReturned():
                result = ToolMessage.of(record, self._tools[record.call])
                bisect.insort(self.said, result, self._results_at, key=attrgetter("call"))
            case InputReceived():
                self._queued[record.seq] = record
            case RunStarted() | Steered() if record.input in self._queued:
                self.said.append(UserMessage.of(self._queued.pop(record.input)))
            case Prompted():
                self.said.append(UserMessage.of(record))
