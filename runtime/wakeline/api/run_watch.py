"""Follows a session's records to the result that a caller waits for."""

from typing import Any, TypeGuard

from wakeline.api.result import MessageRefused, Pending, Result, RunFailed
from wakeline_actors.live.listener import Listener
from wakeline_actors.session.history import reply_text
from wakeline_actors.supervisor.rest import is_waiting
from wakeline_actors.tools.protocol import OutputType
from wakeline_journal import reader
from wakeline_journal.errors import MessageHeld
from wakeline_journal.protocol import Journal
from wakeline_journal.records import (
    CancelRequested,
    CompactionEnded,
    CompactionRequested,
    Decided,
    InputHeld,
    InputRead,
    InputReceived,
    InputRefused,
    ModelReturned,
    Outcome,
    Record,
    RetryRequested,
    RunEnded,
    RunOpener,
    RunStarted,
    RunWaiting,
    Steered,
    Tally,
    classes_of,
)
from wakeline_journal.session_info import Incarnation, SessionInfo

_TELLING = frozenset(
    classes_of(ModelReturned | InputRead | InputHeld | RunStarted | Steered | RunEnded | RunWaiting)
)
"""The kinds that `RunWatch.see` has a case for."""


class Results:
    """Makes the results of one session."""

    def __init__(self, journal: Journal, session: Incarnation, output: OutputType | None) -> None:
        self.journal = journal
        self.session = session
        self.last_reply: Record | None = None
        self._output = output

    async def ended(self, ended: RunEnded) -> Result[Any]:
        """Raises RunFailed for a failure or a limit."""
        text = await self._text(ended.reply)
        result: Result[Any] = Result(
            self.session.id, ended.outcome, text, ended.tally, ended.reason, (), self._output
        )
        if ended.outcome in (Outcome.FAILED, Outcome.LIMIT):
            raise RunFailed(result)
        return result

    async def waiting(self, info: SessionInfo) -> Result[Any]:
        overview = info.overview
        pending = tuple(Pending.of(info.id, request) for request in overview.pending)
        text = await self._text(overview.reply)
        tally = await self._tally_so_far(info)
        return Result(self.session.id, Outcome.WAITING, text, tally, pending=pending)

    async def _tally_so_far(self, info: SessionInfo) -> Tally:
        """A subagent that waits has not been charged to its parent yet."""
        tally = info.overview.run_tally
        for request in info.overview.pending:
            if request.via and (child := await self.journal.info(request.via[0])):
                tally += await self._tally_so_far(child)
        return tally

    async def _text(self, seq: int) -> str:
        return await reply_text(self.journal, self.session, seq, self.last_reply)


class RunWatch:
    """Looks for the result of the run that takes one delivery."""

    def __init__(self, results: Results, delivery: str, now: float) -> None:
        self.admitted = False
        self.input = 0
        self._results = results
        self.delivery = delivery
        self._now = now

    @staticmethod
    def heeds(event: object) -> TypeGuard[Record]:
        """Most records say nothing of a result, and a caller may spare `see` those."""
        return type(event) in _TELLING

    async def see(self, record: Record) -> Result[Any] | None:
        match record:
            case ModelReturned():
                self._results.last_reply = record
            case InputReceived(id=self.delivery) | RetryRequested(id=self.delivery):
                self.input = record.seq
            case InputRefused(id=self.delivery):
                session = self._results.session.id
                raise MessageRefused(f"session {session!r} refused the message: {record.reason}")
            case InputHeld() if not self.input and await self._is_held_by(record):
                raise MessageHeld(self._results.session.id, record.id, record.reason)
            case InputHeld() if self.admitted and await self._is_answer(record):
                raise MessageHeld(self._results.session.id, record.id, record.reason)
            case RunStarted(input=self.input) | Steered(input=self.input):
                self.admitted = True
            case RunEnded() if self.admitted:
                return await self._results.ended(record)
            case RunWaiting() if self.input:
                return await self._still_waiting(record)
        return None

    async def result(self, listener: Listener) -> Result[Any]:
        with listener.wanting(self.delivery):
            while True:
                for record in await listener.records():
                    if result := await self.see(record):
                        return result
                await listener.wait()

    async def _is_held_by(self, held: InputHeld) -> bool:
        """The delivery may be yet to be sent, and what was held may since be read or cancelled."""
        inbox = [mail.record for mail in await self._results.journal.inbox(self._results.session)]
        unread = {each.id for each in inbox if isinstance(each, RunOpener)}
        cancelled = {each.run for each in inbox if isinstance(each, CancelRequested)}
        return {self.delivery, held.id} <= unread and held.id not in cancelled

    async def _is_answer(self, held: InputHeld) -> bool:
        inbox = await self._results.journal.inbox(self._results.session)
        return any(isinstance(mail.record, Decided) and mail.key == held.id for mail in inbox)

    async def _still_waiting(self, record: RunWaiting) -> Result[Any] | None:
        """If the session has moved on, a later record will tell where to."""
        info = await reader.find(self._results.journal, self._results.session)
        if info.overview.settled == record.seq and is_waiting(info, self._now):
            return await self._results.waiting(info)
        return None


async def opened(listener: Listener) -> None:
    """Wait until a session has its first record."""
    with listener.wanting():
        while not await listener.records():
            await listener.wait()


async def before_delivery(journal: Journal, info: SessionInfo, id: str) -> int:
    """A seq below that of a delivery's record, which may still be in the inbox."""
    async for record in reader.scan(journal, info.incarnation, InputRead):
        if record.id == id:
            return int(record.seq) - 1
    return info.seq


async def compacted(listener: Listener, id: str) -> CompactionEnded:
    """The end of the compaction that a request by hand has begun or joined."""
    asked = False
    with listener.wanting():
        while True:
            for record in await listener.records():
                asked |= isinstance(record, CompactionRequested) and record.id == id
                if asked and isinstance(record, CompactionEnded):
                    return record
            await listener.wait()
