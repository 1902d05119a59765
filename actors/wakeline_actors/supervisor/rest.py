"""Waits for a session to come to rest, whoever runs it."""

import math
from typing import TYPE_CHECKING

import trio

from wakeline_actors.live.listener import Listener
from wakeline_actors.core.messages import AssistantMessage
from wakeline_journal.errors import MessageHeld, UnknownSession
from wakeline_journal.protocol import Journal
from wakeline_journal.records import ModelReturned
from wakeline_journal.records import Record
from wakeline_journal.session_info import UNFINISHED
from wakeline_journal.session_info import SessionInfo
from wakeline_journal.session_info import SessionRef
from wakeline_journal.session_info import Status

if TYPE_CHECKING:
    from wakeline_actors.supervisor.supervisor import Supervisor


_HELD_SECONDS = 0.1


async def wait_for_rest(
    supervisor: "Supervisor", session: SessionRef, *, through_pending: bool = False
) -> SessionInfo:
    """Resume it here if nobody runs it, and wait until it has ended or waits for a decision.

    Raises MessageHeld if all that is left to do is held by a failing hook.
    """
    id, number = (session, 0) if isinstance(session, str) else session
    listener, woken = Listener(supervisor.journal, supervisor.channel(id, number), 0), False
    with listener.wanting():
        while (info := await supervisor.journal.info(id)) and number in (0, info.number):
            listener.skip_to(info.seq)
            now, held = supervisor.services.clock(), info.overview.held
            waiting = is_waiting(info, now)
            busy = info.status in UNFINISHED and not waiting
            is_stalled = not info.has_new_mail and info.overview.status not in UNFINISHED
            if held and is_stalled and held.retry_at > now and info.due != 0:
                raise MessageHeld(id, held.id, held.reason)
            due = busy or (info.due is not None and info.due <= now)
            if due and not (woken or info.owned) and info.agent in supervisor.blueprints:
                supervisor.wake(id)
                woken = True
            if not (busy or (waiting and through_pending)):
                return info
            with trio.move_on_after(_HELD_SECONDS if held else math.inf):
                await listener.wait()  # no record tells that its owner has let go
    raise UnknownSession(id)


def is_waiting(info: SessionInfo, now: float) -> bool:
    expired = any(asked.expires and asked.expires <= now for asked in info.overview.pending)
    return info.overview.status is Status.WAITING and not (info.has_new_mail or expired)


async def reply_text(
    journal: Journal, session: SessionRef, seq: int, known: Record | None = None
) -> str:
    """The text of the reply at `seq`, which may be the `known` record. Blank for seq 0."""
    if not seq:
        return ""
    if known is None or known.seq != seq:
        [(known, _, _)] = await journal.read(session, seq - 1, 1)
    assert isinstance(known, ModelReturned)
    return AssistantMessage.of(known).text
