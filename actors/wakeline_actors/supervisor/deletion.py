"""Gives subscribers a bounded time to read a session's last records before it is deleted."""

import contextlib
from collections.abc import Iterable

import trio

from wakeline_actors.session.replay import EVERYONE
from wakeline_actors.supervisor.supervisor import Supervisor
from wakeline_journal import reader
from wakeline_journal.errors import UnknownSession
from wakeline_journal.protocol import Journal
from wakeline_journal.session_info import UNFINISHED, SessionInfo

CATCH_UP_SECONDS = 10
_POLL_SECONDS = 0.05


async def let_subscribers_finish(supervisor: Supervisor, sessions: Iterable[SessionInfo]) -> None:
    """Sessions that run here start nothing more meanwhile."""
    with trio.move_on_after(CATCH_UP_SECONDS):
        async with trio.open_nursery() as nursery:
            for root in sessions:
                async for info in reader.family(supervisor.journal, root):
                    if info.owned or info.due is not None:
                        nursery.start_soon(_finish, supervisor, info)


async def _finish(supervisor: Supervisor, info: SessionInfo) -> None:
    with contextlib.suppress(UnknownSession):
        if not await supervisor.drain(info):
            await _wait_for_owner(supervisor.journal, info)


async def _wait_for_owner(journal: Journal, info: SessionInfo) -> None:
    """Wait for another runtime to release the session.

    It keeps a session that is at rest only while the subscribers catch up.
    """
    while (now := await journal.info(info.id)) and now.number == info.number and now.owned:
        if now.status in UNFINISHED and not await _has_backlog(journal, info):
            return
        await trio.sleep(_POLL_SECONDS)


async def _has_backlog(journal: Journal, info: SessionInfo) -> bool:
    cursors = await journal.cursors(info.incarnation)
    return any(cursor < info.seq for name, cursor in cursors.items() if name != EVERYONE)
