"""Waits for a session to come to rest, whoever runs it."""

import math
from collections.abc import Mapping
from typing import Protocol

import trio

from wakeline_actors.live.channel import Channel
from wakeline_actors.live.listener import Listener
from wakeline_actors.session.blueprint import Blueprint
from wakeline_actors.session.services import Services
from wakeline_journal.errors import MessageHeld, UnknownSession
from wakeline_journal.records import Decided, Decision, InputHeld
from wakeline_journal.records.mail import key_of
from wakeline_journal.session_info import UNFINISHED, SessionInfo, SessionRef, Status

_HELD_SECONDS = 0.1


class Waker(Protocol):
    """The part of the supervisor that `wait_for_rest` uses."""

    services: Services
    blueprints: Mapping[str, Blueprint]

    def channel(self, session: str, number: int = 0) -> Channel: ...

    def wake(self, session: str) -> None: ...


async def wait_for_rest(
    supervisor: Waker, session: SessionRef, *, through_pending: bool = False
) -> SessionInfo:
    """Resume it here if nobody runs it, and wait until it has ended or waits for a decision.

    Raises MessageHeld if all that is left to do is held by a failing hook.
    """
    id, number = (session, 0) if isinstance(session, str) else session
    journal = supervisor.services.journal
    listener, woken = Listener(journal, supervisor.channel(id, number), 0), False
    with listener.wanting():
        while (info := await journal.info(id)) and number in (0, info.number):
            listener.skip_to(info.seq)
            now, held = supervisor.services.clock(), info.overview.held
            waiting = is_waiting(info, now)
            busy = info.status in UNFINISHED and not waiting
            if held and info.due and held.retry_at > now and _is_stalled_by(held, info):
                raise MessageHeld(id, held.id, held.reason)
            due = busy or (info.due is not None and info.due <= now)
            if due and not (woken or info.owned) and info.agent in supervisor.blueprints:
                supervisor.wake(id)
                woken = True
            if not (busy or (waiting and through_pending)):
                return info
            with trio.move_on_after(_HELD_SECONDS if held else math.inf):
                # While mail is held this polls, since no record says that the owner has released
                # it.
                await listener.wait()
    raise UnknownSession(id)


def _is_stalled_by(held: InputHeld, info: SessionInfo) -> bool:
    answers = {key_of(Decided(asked.seq, Decision.ANSWERED)) for asked in info.overview.pending}
    return info.overview.status not in UNFINISHED or held.id in answers


def is_waiting(info: SessionInfo, now: float) -> bool:
    expired = any(asked.expires and asked.expires <= now for asked in info.overview.pending)
    has_held_answer = info.overview.held and _is_stalled_by(info.overview.held, info)
    is_stale = info.has_new_mail or expired or has_held_answer
    return info.overview.status is Status.WAITING and not is_stale
