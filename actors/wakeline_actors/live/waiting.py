"""Waits for a session to come to rest, whoever runs it."""

from typing import TYPE_CHECKING

from wakeline_actors.live.listener import Listener
from wakeline_actors.model.messages import AssistantMessage
from wakeline_journal.errors import UnknownSession
from wakeline_journal.protocol import Journal
from wakeline_journal.records.attempts import ModelReturned
from wakeline_journal.records.record import Record
from wakeline_journal.standing import SessionInfo, Status

if TYPE_CHECKING:
    from wakeline_actors.supervisor.supervisor import Supervisor


async def at_rest(
    supervisor: "Supervisor", session: str, *, through_pending: bool = False
) -> SessionInfo:
    """Resume it here if nobody runs it, and wait until it has ended or waits for a decision."""
    listener, woken = Listener(supervisor.journal, supervisor.channel(session), 0), False
    with listener.wanting():
        while info := await supervisor.journal.info(session):
            listener.skip_to(info.seq)
            now = supervisor.services.clock()
            waiting = is_waiting(info, now)
            busy = info.status in (Status.RUNNING, Status.WAITING) and not waiting
            due = busy or (info.due is not None and info.due <= now)
            if due and not (woken or info.owned) and info.agent in supervisor.blueprints:
                supervisor.wake(session)
                woken = True
            if not (busy or (waiting and through_pending)):
                return info
            await listener.wait()
    raise UnknownSession(session)


def is_waiting(info: SessionInfo, now: float) -> bool:
    expired = any(asked.expires and asked.expires <= now for asked in info.overview.pending)
    return info.status is Status.WAITING and not expired


async def reply_text(journal: Journal, session: str, seq: int, known: Record | None = None) -> str:
    """The text of the reply at `seq`, which may be the `known` record. Blank for seq 0."""
    if not seq:
        return ""
    if known is None or known.seq != seq:
        [(known, _, _)] = await journal.read(session, seq - 1, 1)
    assert isinstance(known, ModelReturned)
    return AssistantMessage.of(known).text
